"""Pangenomes from the files that users have to the views that they query."""

import gzip
import io

import numpy as np
import pytest
from scipy import stats

import lake
from benchmarks.pangenome_trials import simulated
from lake import InputError
from lake.formats.trees import format_newick
from lake.jobs import stored_pangenomes
from lake.jobs.demo.pangenome import write_rtab
from lake.kernels.pangenome_simulation import Exchange
from tests.pangenomes import key_of, ladder_newick, matrix_path, records
from tests.small_species import rows

ODD = "it's a/b:c ..; 菌"
EFAECALIS = ["efaecalis_pp18", "efaecalis_pp2", "efaecalis_pp6"]
GPSCS = [f"spneumoniae_GPSC{n}" for n in (15, 31, 48, 51, 54, 70, 93, 97)]


def files(folder, seed=0, genomes=40, **exchange):
    tree, presence = simulated(
        np.random.default_rng(seed), genomes, Exchange(core_genes=5, sets=2000, **exchange)
    )
    (newick := folder / f"{seed}.nwk").write_text(format_newick(tree))
    return write_rtab(folder / f"{seed}.Rtab", tree.tip_names, presence), newick


@pytest.fixture(scope="module")
def real(data, scheduler, tmp_path_factory):
    folder, opened = data / "pangenomes", lake.open(tmp_path_factory.mktemp("real") / "lake")
    for name in ["example", *EFAECALIS, *GPSCS]:
        units = None if name == "example" else "Years"
        opened.add_pangenome(
            name, matrix_path(folder, name), folder / name / "tree.nwk.gz", units=units
        )
    opened.add_comparison("clades", EFAECALIS)
    opened.add_comparison("invasive", covariates=folder / "comparisons/gpsc_covariates.tsv")
    opened.config("gain_loss.replicates", 200)
    assert not opened.refresh(scheduler=scheduler).failed
    return opened


@pytest.mark.parametrize("name", ["example", "efaecalis_pp2"])
def test_the_views_have_panstripes_answers(real, data, name):
    folder = data / "pangenomes" / name
    found = {
        key_of(r): r for r in real.sql(f"from branch_events where pangenome = '{name}'").to_dicts()
    }
    expected = records(folder / "branches.tsv")
    assert len(found) == len(expected)
    for row in expected:
        ours = [found[key_of(row)][column] for column in ("core", "depth", "is_tip", "events")]
        assert np.array(ours) == pytest.approx(
            [row[c] for c in ("core", "depth", "istip", "events")], abs=1e-9
        )
    query = f"select model, term, estimate from gain_loss_rates where pangenome = '{name}'"
    estimates = {(model, term): estimate for model, term, estimate in rows(real, query)}
    for model, ending in (("published", ""), ("intercept", "_intercept")):
        for row in records(folder / f"coefficients{ending}.tsv")[:-2]:
            assert abs(estimates.pop((model, row["term"])) - row["estimate"]) < 0.02 * row["se"]
    assert not estimates
    inner = [row for row in expected if not row["istip"]]
    ((rate, low, high),) = rows(
        real, f"select rate, rate_low, rate_high from gain_loss where pangenome = '{name}'"
    )
    assert low < rate < high
    assert rate == pytest.approx(sum(r["events"] for r in inner) / sum(r["core"] for r in inner))


def test_genes_presence_and_events_add_up(real, data):
    matrix = records(data / "pangenomes/example/matrix.Rtab.gz")
    expected = {(genome, row["Gene"]) for row in matrix for genome, n in row.items() if n == 1}
    assert (
        set(rows(real, "select genome, gene from gene_presence where pangenome = 'example'"))
        == expected
    )
    query = "select n_tips, first_tip, last_tip, gene, events from gene_events"
    query += " where pangenome = 'example'"
    theirs = records(data / "pangenomes/example/gene_events_parsimony.tsv.gz")
    assert sorted(rows(real, query)) == sorted(tuple(row.values()) for row in theirs)
    assert rows(real, "select pangenome from gain_loss where few_genomes") == [(GPSCS[-1],)]
    assert real.verify().faults == []


def test_comparisons_are_tables(real):
    found = real.sql("from rate_comparisons where term = 'rate' order by all").to_dicts()
    pairs = [(row["pangenome_a"], row["pangenome_b"]) for row in found]
    assert pairs == [(EFAECALIS[a], EFAECALIS[b]) for a, b in ((0, 1), (0, 2), (1, 2))]
    assert all(r["ratio_low"] < r["ratio"] == pytest.approx(np.exp(r["estimate"])) for r in found)
    p_values, q_values = ([row[name] for row in found] for name in ("p_value", "q_value"))
    assert q_values == pytest.approx(stats.false_discovery_control(p_values))
    query = "select covariate, level, baseline, status, n_pangenomes from rate_associations"
    assert rows(real, f"{query} where term = 'rate'") == [("invasive", "true", "false", "ok", 8)]


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("fit", 3),
        ("cumulative", 3),
        ("coefficients", 3),
        ("residuals", 3),
        ("accumulation", 3),
        ("tree", 1),
        ("matrix", 1),
        ("ordination", 1),
    ],
)
def test_each_figure_shows_its_pangenomes(real, kind, count):
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        real.plot_gain_loss(kind, EFAECALIS[:count]).savefig(image := io.StringIO(), format="svg")
    assert [name in image.getvalue() for name in EFAECALIS] == [n < count for n in range(3)]


def test_units_must_be_known_and_the_same(real):
    with pytest.raises(InputError, match="units of the tree of 'example' are unknown"):
        real.add_comparison("x", ["example", EFAECALIS[0]])
    with pytest.raises(InputError, match="one axis cannot show"):
        real.plot_gain_loss("fit")


def test_a_beast_tree_gives_the_same_branches(real, data, scheduler, tmp_path):
    folder = data / "pangenomes/efaecalis_pp2"
    original, matrix = folder / "tree.original.nexus.gz", matrix_path(folder.parent, folder.name)
    opened, names = lake.open(tmp_path / "lake"), records(folder / "tip_map.tsv")
    with pytest.raises(InputError, match="lacks 188 of the tree's 188 tips") as refusal:
        opened.add_pangenome("p", matrix, original)
    first = min(names, key=lambda row: row["original_tip"])
    assert f"{first['original_tip']!r} (nearest: " in str(refusal.value)
    assert not opened.exists()
    header, _, body = gzip.decompress(matrix.read_bytes()).decode().partition("\n")
    renamed = {row["matrix_column"]: row["original_tip"] for row in names}
    (tmp_path / "m.Rtab").write_text(
        "\t".join(renamed.get(n, n) for n in header.split("\t")) + "\n" + body
    )
    opened.add_pangenome(folder.name, tmp_path / "m.Rtab", original)
    opened.config("gain_loss.replicates", 100)
    opened.refresh(scheduler=scheduler)
    query = "select n_tips, round(core, 6), round(events, 6) from branch_events"
    query += f" where pangenome = '{folder.name}' order by all"
    assert rows(opened, query) == rows(real, query)


def test_only_what_changes_is_redone_and_blocks_change_nothing(
    lake_uri, scheduler, tmp_path, monkeypatch
):
    opened = lake.open(lake_uri)
    opened.add_pangenome("whole", *files(tmp_path), units="SNPs")
    monkeypatch.setattr(stored_pangenomes, "_CELLS_PER_BLOCK", 100_000)
    opened.add_pangenome(ODD, *files(tmp_path), units="snv")
    opened.add_comparison(ODD, ["whole", ODD])
    opened.config("gain_loss.replicates", 100)
    everything = {"ancestry": 4, "branch": 2, "rate": 2, "pair": 1}
    assert {s.stage: s.pending for s in opened.refresh(dry_run=True) if s.pending} == everything
    assert opened.refresh(scheduler=scheduler).done == everything
    assert rows(opened, "select count(distinct round(rate, 9)), count(*) from gain_loss") == [
        (1, 2)
    ]
    assert rows(opened, "select round(ratio, 6) from rate_comparisons where term = 'rate'") == [
        (1,)
    ]
    opened.add_pangenome(ODD, *files(tmp_path))
    assert not opened.refresh().done

    opened.config("gain_loss.family", "Quasi-Poisson")
    assert opened.refresh(scheduler=scheduler).done == {"rate": 2}
    assert rows(opened, "select distinct power from gain_loss_rates") == [(1,)]
    opened.config("gain_loss.method", "stochastic")
    assert opened.refresh(scheduler=scheduler).done == everything

    with pytest.raises(InputError, match="has another matrix; --replace"):
        opened.add_pangenome(ODD, *files(tmp_path, 1))
    opened.add_pangenome(ODD, *files(tmp_path, 1), units="years", replace=True)
    assert "different units" in str(opened.refresh(scheduler=scheduler).failed)
    assert not rows(opened, "from rate_comparisons where not stale")
    with pytest.raises(InputError, match="uses it; remove that first"):
        opened.remove("pangenome", ODD)
    opened.remove("comparison", ODD)
    opened.remove("pangenome", ODD)
    assert opened.verify().faults == []
    for view in ("gene_presence", "gene_events", "branch_events", "gain_loss_rates"):
        assert rows(opened, f"select distinct pangenome from {view}") == [("whole",)]
    assert not (result := opened.refresh()).done
    assert not result.failed


def test_a_references_tree_gives_its_large_clades_too(species, scheduler, tmp_path, caplog):
    opened, names = (
        species.lake(tmp_path / "lake", "abc"),
        [p.stem for p in species.assemblies("abc")],
    )
    presence = np.random.default_rng(0).random((300, 10)) < 0.5
    opened.add_pangenome(
        "p", write_rtab(tmp_path / "m.Rtab", names[1:], presence[:, 1:]), reference="sp"
    )
    assert "lacks 1 of the tree's 10 tips: 'a1'" in caplog.text
    opened.config("gain_loss.min_clade_genomes", 3)
    assert not opened.refresh(scheduler=scheduler).failed
    clade = dict(
        rows(
            opened,
            "select left(min(genome), 1), clade from clade_members "
            "group by clade having count(*) < 5",
        )
    )
    found = dict(rows(opened, "select clade, n_genomes from gain_loss where units = 'snvs'"))
    assert (found[None], found[clade["b"]], found[clade["c"]]) == (9, 3, 4)
    assert clade["a"] not in found
    ((expected,),) = rows(
        opened,
        "select sum(events) / sum(core) from branch_events "
        "where first_tip >= 'c' and n_tips in (2, 3)",
    )
    assert rows(opened, f"select rate from gain_loss where clade = '{clade['c']}'") == [
        (pytest.approx(expected),)
    ]

    opened.add_comparison("nested", ["p", f"p:{clade['c']}"])
    opened.add_comparison("apart", [f"p:{clade['b']}", f"p:{clade['c']}"])
    ((unit, error),) = opened.refresh(scheduler=scheduler).failed.items()
    assert unit[1].startswith("nested")
    assert "share branches" in error
    assert rows(opened, "select distinct clade_a, few_genomes from rate_comparisons") == [
        (clade["b"], True)
    ]
    assert len(opened.plot_gain_loss("tree", f"p:{clade['c']}").axes[0].texts) == 4
    with pytest.raises(InputError, match="pangenome 'p' uses that tree"):
        opened.remove("reference", "sp")


def test_odd_trees_are_fitted_or_refused_with_the_cause(strainlake, scheduler, tmp_path):
    (matrix := tmp_path / "m.csv").write_text("Gene,a b,it's,c,d,e\ng1,1,1,0,0,0\ng2,1,0,0,0,1\n")

    def add(newick, *more):
        (tmp_path / "t.nwk").write_text(newick)
        return strainlake(
            "--lake",
            tmp_path / "lake",
            "add",
            "pangenome",
            "p",
            "--matrix",
            matrix,
            "--tree",
            tmp_path / "t.nwk",
            *more,
        )

    tree = "((('a b':1,'it''s':0):1):2,c:-1,d:1,(e:1,ee:1):1):7;"
    for newick, cause in (
        ("((c,d),e);", "4 of its 4 branches have no length"),
        (tree, "'ee'. Mend"),
    ):
        assert (process := add(newick)).returncode == 2
        assert cause in process.stderr
    assert "1 negative branch" in add(tree, "--prune").stderr
    assert not (opened := lake.open(tmp_path / "lake")).refresh(scheduler=scheduler).failed
    assert rows(
        opened, "select first_tip, n_tips, core, gains from branch_events order by all"
    ) == [
        ("a b", 1, 1, 1),
        ("a b", 2, 3, 1),
        ("c", 1, 0, 0),
        ("d", 1, 1, 0),
        ("e", 1, 2, 1),
        ("it's", 1, 0, 0),
    ]
    assert rows(opened, "select count(p_value), count(*) from gain_loss_rates") == [(0, 9)]
    assert "few_events" in strainlake("--lake", opened.uri, "status").stdout


def test_a_ladder_of_20000_tips_has_a_row_for_each_branch(scheduler, tmp_path):
    tips, sizes = 20_000, [5000, 12_000]
    (newick := tmp_path / "ladder.nwk").write_text(ladder_newick(tips))
    presence = np.arange(tips) < np.array(sizes)[:, None]
    matrix = write_rtab(tmp_path / "ladder.Rtab", [f"t{tip}" for tip in range(tips)], presence)
    opened = lake.open(tmp_path / "lake")
    opened.add_pangenome("ladder", matrix, newick)
    opened.config("gain_loss.replicates", 100)
    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, "select count(*), max(depth) from branch_events") == [
        (2 * tips - 2, tips - 2)
    ]
    changed = "select n_tips, gains, losses from branch_events where events > 0 order by n_tips"
    assert rows(opened, changed) == [(size, 1, 0) for size in sizes]


def test_removing_a_model_spares_the_regression_of_the_same_name(scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    opened.add_pangenome("p", *files(tmp_path))
    opened.config("gain_loss.replicates", 100)
    assert not opened.refresh(scheduler=scheduler).failed
    (sheet := tmp_path / "sheet.csv").write_text("sample_id,ph,age\na,4,20\nb,5,30\nc,7,35\n")
    opened.add_metadata("study", sheet)
    opened.add_model("published", "linear", "age", outcome="ph")
    opened.remove("model", "published")
    assert rows(opened, "select count(*) from gain_loss_rates where model = 'published'") == [(4,)]
