"""Protein domains from annotations and from sequence, to fits, distances and clusters."""

import gzip
import io
from collections import Counter

import matplotlib
import numpy as np
import pyhmmer
import pyrodigal
import pytest
from scipy.spatial.distance import pdist, squareform

import lake
from lake import InputError
from lake.formats.fasta import read_fasta
from lake.formats.trees import parse_tree
from tests.pangenomes import records
from tests.small_species import rows

ODD = "=it's a/b ..; 菌"
COUNTS = "select genome, domain, count from domain_counts where library = '{}' order by all"


@pytest.fixture(scope="module")
def real(data, scheduler, tmp_path_factory):
    folder, opened = data / "domains", lake.open(tmp_path_factory.mktemp("domains") / "lake")
    opened.add_genomes([*(folder / "annotations").iterdir(), folder / "published.genomes.tsv"])
    opened.add_genomes(
        [folder / "panel.counts.tsv.gz", folder / "panel.genomes.tsv"], library="panel"
    )
    assert opened.refresh(scheduler=scheduler).done == {"fit": 73}
    return opened


def test_annotations_give_the_published_counts_and_fits(real, data):
    expected = sorted(tuple(r.values()) for r in records(data / "domains/published.counts.tsv.gz"))
    assert rows(real, COUNTS.format("Pfam")) == expected
    query = "select genome, mu, sigma from domain_fits where chosen and model = 'poisson_lognormal'"
    found = {genome: values for genome, *values in rows(real, query)}
    assert len(found) == 73
    for row in records(data / "domains/expected/published.sads.tsv"):
        assert found[row["genome"]] == pytest.approx([row["tight_mu"], row["tight_sig"]], abs=0.01)
    assert rows(real, "select left_out, count(*) from domain_points group by all order by 2") == [
        ("it has no length", 4),
        (None, 69),
    ]
    assert real.verify().faults == []


@pytest.mark.parametrize("condition", ["true", "species = 'Chlamydia trachomatis'"])
def test_distances_are_standardised_among_the_chosen_within_a_library(real, condition):
    chosen = f"with chosen as (from genomes where {condition})"
    points = rows(
        real,
        (
            f"{chosen} select genome, mu, sigma, density from domain_points semi "
            "join chosen using (genome) where library = 'panel' order by 1"
        ),
    )
    names, expected = (
        [p[0] for p in points],
        squareform(pdist([p[1:] for p in points], "seuclidean")),
    )
    found = rows(
        real,
        (
            f"{chosen} select genome, other, distance from domain_distances(among := "
            "'chosen') where library = 'panel'"
        ),
    )
    assert len(found) == len(names) * (len(names) - 1)
    assert [d for *_, d in found] == pytest.approx(
        [expected[names.index(a), names.index(b)] for a, b, _ in found], abs=1e-9
    )
    nearest = rows(
        real,
        (
            f"{chosen} select distance from domain_neighbours(k := 2, among := "
            "'chosen') where library = 'panel' order by genome, rank"
        ),
    )
    assert np.ravel(nearest) == pytest.approx(np.sort(expected)[:, 1:3].ravel(), abs=1e-9)


def test_libraries_are_never_mixed(real):
    assert not rows(
        real, "from domain_distances() where (genome like 'MGY%') and other like 'Ecoli%'"
    )
    with pytest.raises(InputError, match="give --library, of 'Pfam', 'panel'"):
        real.domain_tree()


def test_the_panel_is_clustered_and_evaluated(real, strainlake, tmp_path):
    species = dict(rows(real, "select genome, species from domain_points where library = 'panel'"))
    process = strainlake("--lake", real.uri, "domains", "tree", "--library", "panel")
    assert sorted(parse_tree(process.stdout, "").tip_names) == sorted(species)
    (own := tmp_path / "own.nwk").write_text(process.stdout)
    pairs = Counter(
        (r["cluster"], species[r["genome"]]) for r in real.domain_clusters(5, library="panel")
    )
    purest = sum(
        max(n for (its, _), n in pairs.items() if its == cluster) for cluster in range(1, 6)
    )

    ours, theirs, both, free = real.evaluate_domains(library="panel", distances=own, clusters=3)
    assert (ours["grouping"], ours["genomes"], ours["clusters"], ours["purity"]) == (
        "species",
        64,
        5,
        purest / 64,
    )
    assert ours["baseline"] < ours["baseline_95"] < ours["nmi"] == theirs["nmi"]
    assert (both["nmi"], free["nmi"], free["clusters"]) == pytest.approx((1, 1, 3))
    assert real.evaluate_domains(library="panel", min_group=5)[0]["genomes"] == 58

    few = "species != 'Chlamydia trachomatis'"
    least, *_, most = real.domain_robustness(library="panel", where=few, repeats=2)
    assert (least["share"], most["share"], most["genomes"]) == (0.1, 0.9, 16)
    assert 0.5 < least["common_nodes"] <= most["common_nodes"] <= 1
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        for figure, text in (
            (real.plot_preston("E_coli_K12"), "Poisson lognormal: AIC 7,280"),
            (real.plot_domain_parameters(library="panel"), "Vibrio cholerae"),
            (real.plot_dendrogram(library="panel", where=few), "Ecoli_DH1"),
            (real.plot_dendrogram(own, library="panel"), "own.nwk"),
        ):
            figure.savefig(image := io.StringIO(), format="svg")
            assert text in image.getvalue()


def test_counts_can_be_corrected_and_removed_and_an_outlier_shows(lake_uri, scheduler, tmp_path):
    def write(name, sigmas):
        rng = np.random.default_rng(0)
        lines = [
            f"{g},PF{n:05},{c}"
            for g, s in sigmas.items()
            for n, c in enumerate(rng.poisson(rng.lognormal(0, s, 1500)))
        ]
        (tmp_path / name).write_text("\n".join(["genome,pfam,count", *lines]))
        return tmp_path / name

    sigmas, opened = (
        dict.fromkeys(["001", "b", "c", "d", "e", "f"], 1.2) | {ODD: 2.5, "flat": 0},
        lake.open(lake_uri),
    )
    (sheet := tmp_path / "s.tsv").write_text(
        "genome\tlength\tspecies\n" + "".join(f"{g}\t2,000,000\tx\n" for g in sigmas if g != "flat")
    )
    opened.add_genomes(write("a.csv", sigmas))
    assert opened.refresh(scheduler=scheduler).done == {"fit": 8}
    opened.add_genomes([sheet, tmp_path / "a.csv"])
    assert not opened.refresh().done
    assert rows(opened, "select genome from domain_outliers() where outlier") == [(ODD,)]
    with pytest.raises(InputError, match="other domains for 'b'; --replace"):
        opened.add_genomes(write("b.csv", {"b": 1.0}))
    opened.add_genomes(tmp_path / "b.csv", replace=True)
    assert rows(opened, "select left_out from domain_points where genome = 'b'") == [
        ("it is not fitted yet",)
    ]
    opened.remove("genome", ODD)
    assert opened.refresh(scheduler=scheduler).done == {"fit": 1}
    assert rows(opened, "select count(distinct genome) from domain_counts") == [(7,)]
    assert opened.verify().faults == []
    opened.remove("library", "Pfam")
    assert not rows(opened, "from domain_fits")


def proteins_of(path):
    contigs, finder = [letters for _, letters in read_fasta(str(path))], pyrodigal.GeneFinder()
    finder.train(*contigs, translation_table=11)
    return [gene.translate().rstrip("*") for its in contigs for gene in finder.find_genes(its)]


def digital(sequences):
    alphabet = pyhmmer.easel.Alphabet.amino()
    return [
        pyhmmer.easel.TextSequence(name=f"p{n}", sequence=s).digitize(alphabet)
        for n, s in enumerate(sequences)
    ]


def write_profiles(path, proteins, threshold=22.0):
    """Of stretches of real proteins. Those of ABC transporters have many relatives."""
    alphabet = pyhmmer.easel.Alphabet.amino()
    builder, background = pyhmmer.plan7.Builder(alphabet), pyhmmer.plan7.Background(alphabet)
    seeds = [p[20:140] for p in proteins if "LSGGQ" in p or "GGAI" in p][:6] + [
        p[:60] for p in proteins[:6]
    ]
    profiles = [builder.build(seed, background)[0] for seed in digital(seeds)]
    with gzip.open(path, "wb") as file:
        for profile in profiles:
            profile.cutoffs.gathering = threshold and (threshold, threshold)
            profile.write(file)
    return profiles


def test_real_genomes_are_searched_once_for_each_distinct_protein(data, scheduler, tmp_path):
    paths = sorted((data / "strains/genomes").iterdir())[:3]
    proteins = {path.name.partition(".")[0]: proteins_of(path) for path in paths}
    first, second, third = proteins
    profiles = write_profiles(library := tmp_path / "small.hmm.gz", proteins[first])
    # Each genome by itself, through HMMER's own table.
    for name, its in proteins.items():
        with (tmp_path / f"{name}.domtblout").open("wb") as table:
            for hits in pyhmmer.hmmsearch(profiles, digital(its), cpus=1, bit_cutoffs="gathering"):
                hits.write(table, "domains", header=False)
            table.write(b"# Program: hmmsearch\n# [ok]\n")
    opened = lake.open(tmp_path / "lake")
    opened.add_genomes(tmp_path.glob("*.domtblout"), library="plain")
    expected = rows(opened, COUNTS.format("plain"))
    assert max(count for *_, count in expected) > 5

    opened.add_genomes(paths[:2], hmms=library)
    assert not opened.refresh(scheduler=scheduler).failed
    (tmp_path / f"{third}.faa").write_text("".join(f">x\n{its}*\n" for its in proteins[third]))
    (copy := tmp_path / "copy.faa").write_text(
        "".join(f">x\n{its.lower()}\n" for its in proteins[first])
    )
    opened.add_genomes([tmp_path / f"{third}.faa", copy])
    done = opened.refresh(scheduler=scheduler).done
    assert done == {"gene": 2, "protein": 1, "search": 1, "domain": 2, "fit": 2}
    distinct = len(set().union(*proteins.values()))
    assert rows(opened, "select sum(n_proteins) from protein_shares") == [(distinct,)]
    assert distinct < 0.8 * sum(map(len, proteins.values()))
    copied = [("copy", *row[1:]) for row in expected if row[0] == first]
    assert rows(opened, COUNTS.format("small")) == expected + copied
    length = sum(len(letters) for _, letters in read_fasta(str(paths[1])))
    assert rows(opened, f"select length from genomes where genome = '{second}'") == [(length,)]

    opened.remove("genome", first)
    assert "domain" not in opened.refresh(scheduler=scheduler).done
    opened.add_genomes(paths[0])
    assert "search" not in opened.refresh(scheduler=scheduler).done
    assert rows(opened, COUNTS.format("small")) == expected + copied
    assert opened.verify().faults == []

    write_profiles(library, proteins[first], 50.0)
    opened.add_genomes(hmms=library, replace=True)
    assert rows(opened, "select distinct library from domain_points") == [("plain",)]
    assert opened.verify().faults == []
    with pytest.raises(InputError, match="both given and searched"):
        opened.add_genomes(hmms=library, library="plain")
    write_profiles(library, proteins[first], None)
    with pytest.raises(InputError, match="no gathering threshold"):
        opened.add_genomes(hmms=library)
    with pytest.raises(InputError, match="not a library of HMMER 3"):
        opened.add_genomes(hmms=copy)


def test_a_references_isolates_are_used_as_they_are_and_their_clades_are_a_grouping(
    species, scheduler, tmp_path
):
    opened, rng = species.lake(tmp_path / "lake", "abc"), np.random.default_rng(0)
    kept = set((tmp_path / "lake/objects").rglob("*.zst"))
    opened.add_genomes(reference="sp")
    assert set((tmp_path / "lake/objects").rglob("*.zst")) == kept
    lines = ["genome,domain,count"]
    for name, sigma in zip("abc", (1, 1.5, 2), strict=True):
        counts = rng.poisson(rng.lognormal(0, sigma, 1000))
        for path in species.isolates[name]:
            lines += [
                f"{path.stem},d{n},{c}" for n, c in enumerate(counts * (rng.random(1000) < 0.99))
            ]
    (tmp_path / "counts.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="name their --library"):
        opened.add_genomes(tmp_path / "counts.csv")
    opened.add_genomes(tmp_path / "counts.csv", library="made up")
    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, "select count(*), min(length) from genomes") == [(10, 40_000)]
    (found,) = opened.evaluate_domains()
    assert (found["grouping"], found["clusters"], found["purity"]) == ("clades of sp", 3, 1)
    opened.remove("genome", "a1")
    assert rows(opened, "select count(*) from isolates") == [(10,)]
