"""Levels, labels and forced clades; imported databases; settings; exports and figures."""

import csv
import gzip
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import lake
from lake.jobs.demo.study import write_genome
from lake.jobs.settings import DEFAULTS
from lake.kernels.simulation import mutate
from tests.small_species import clade_members, rows

MAJOR = {"LGV": "C.2", "T1": "C.1.1", "T2": "C.1.2.2", "ocular": "C.1.2.1"}


@pytest.fixture(scope="module")
def imported(data, scheduler, tmp_path_factory):
    strains, opened = data / "strains", lake.open(tmp_path_factory.mktemp("imported"))
    classifier = strains / "phlame/Ct.classifier"
    opened.add_reference("ct", strains / "reference.fasta.gz", classifier=classifier)
    opened.add_level("major", strains / "phlame/Ct_level_major.txt")
    opened.add_samples("c", [strains / f"mixtures/mg_{depth}x.bam" for depth in (0.5, 2, 10, 20)])
    assert not opened.refresh(scheduler=scheduler).failed
    return opened


def truth_table(data):
    with (data / "strains/mixtures/truth_vs_phlame.tsv").open() as file:
        return {(r["sample"], r["clade"]): r for r in csv.DictReader(file, delimiter="\t")}


def level(opened, name):
    return dict(rows(opened, f"select label, clade from levels where level = '{name}'"))


def composition(opened, name, sample):
    where = f"level = '{name}' and sample_id = '{sample}'"
    return dict(rows(opened, f"select label, abundance from clade_composition where {where}"))


def test_an_imported_database_keeps_its_names_and_markers(imported, data):
    with gzip.open(data / "strains/phlame/markers.tsv.gz", "rt") as file:
        markers = {
            (m["clade"], int(m["pos1"]), m["allele"]) for m in csv.DictReader(file, delimiter="\t")
        }
    assert set(rows(imported, "select clade, pos, allele from barcodes")) == markers
    for clade, parent in rows(imported, "select clade, parent from clades"):
        assert (parent or "C") == clade.rpartition(".")[0]
    found = rows(imported, "select sample_id, clade, abundance from clade_calls")
    truth = {key: float(row["truth"]) for key, row in truth_table(data).items()}
    assert {(s, c): share for s, c, share in found} == pytest.approx(truth, abs=0.03)


def test_a_phlame_level_gives_compositions_with_the_novel_lineage_unclassified(imported):
    assert level(imported, "major") == level(imported, "default") == MAJOR
    expected = {"LGV": 0.3, "ocular": 0.2, "T1": 0, "T2": 0, "unclassified": 0.5}
    assert composition(imported, "major", "mg_10x") == pytest.approx(expected, abs=0.03)
    totals = rows(
        imported, "select sum(abundance) from clade_composition group by sample_id, level"
    )
    assert [total for (total,) in totals] == pytest.approx([1] * 8)


def test_a_database_is_refused_on_another_reference_or_beside_isolates(imported, data, tmp_path):
    classifier, other = data / "strains/phlame/Ct.classifier", next(data.glob("strains/genomes/*"))
    with pytest.raises(lake.InputError, match="was built on another reference"):
        imported.add_reference("other", other, classifier=classifier)
    with pytest.raises(lake.InputError, match="but not both"):
        imported.add_reference("ct", assemblies=other)
    with pytest.raises(lake.InputError, match="has another database"):
        imported.add_reference("ct", classifier=classifier.with_name("Ct_manualclades.classifier"))

    class Harmful:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "bad.classifier").write_bytes(gzip.compress(pickle.dumps(Harmful(), 4)))
    with pytest.raises(lake.InputError, match=r"bad\.classifier"):
        imported.add_reference("ct", classifier=tmp_path / "bad.classifier", replace=True)
    assert not (tmp_path / "ran").exists()


def test_frequencies_are_exported_as_phlame_writes_them(imported, strainlake, tmp_path):
    process = strainlake(
        "--lake", imported.uri, "export", "frequencies", "-o", tmp_path, "--level", "major"
    )
    assert process.returncode == 0, process.stderr
    header, *lines = (tmp_path / "c/mg_10x_frequencies.csv").read_text().splitlines()
    assert header == ",Relative abundance,DVb,Probability score"
    found = {name: list(map(float, cells)) for name, *cells in csv.reader(lines)}
    assert found.keys() == MAJOR.keys()
    assert found["T1"] == [0, -1, -1]
    assert found["T2"] == pytest.approx([0, 0.445, 0], abs=0.05)
    assert found["ocular"][1] < 0.03
    assert found["LGV"] == pytest.approx([0.3, 0, 1], abs=0.03)
    assert len(imported.export_frequencies(tmp_path)[0].read_text().splitlines()) == 8


@pytest.mark.parametrize("model", ["zinb_mle", "zinb_bayesian"])
def test_the_published_model_is_a_setting(imported, data, scheduler, model):
    before = rows(imported, "from clade_calls order by all")
    imported.config("calls.model", model)
    try:
        assert imported.refresh(scheduler=scheduler).done == {"call": 4}
        found = rows(imported, "select sample_id, clade, abundance from clade_calls")
        theirs = {key: float(row["mle_minimap2"]) for key, row in truth_table(data).items()}
        deep = {(s, c): share for s, c, share in found if s in ("mg_10x", "mg_20x")}
        assert deep == pytest.approx({key: theirs[key] for key in deep}, abs=0.02)
        assert imported.plot_clade("T2", "mg_10x").axes[-1].patches
    finally:
        imported.config("calls.model", reset=True)
        imported.refresh(scheduler=scheduler)
    assert rows(imported, "from clade_calls order by all") == before


@pytest.mark.parametrize(
    ("arguments", "texts"),
    [
        (["tree"], {"LGV", "C.1.1.1", "E_150"}),
        (["composition", "--level", "major"], {"LGV", "unclassified", "mg_0.5x", "c (4)"}),
        (["clade", "T2", "mg_10x"], {"a novel relative: 100%", "the clade: 0%"}),
    ],
)
def test_figures(imported, strainlake, tmp_path, arguments, texts):
    process = strainlake("--lake", imported.uri, "plot", *arguments, "-o", tmp_path / "f.svg")
    assert (process.returncode, process.stderr) == (0, "")
    ElementTree.parse(tmp_path / "f.svg")
    assert set(re.findall("<!-- (.*) -->", (tmp_path / "f.svg").read_text())) >= texts


def test_a_clade_can_be_forced_in_and_named(species, scheduler, tmp_path):
    rng = np.random.default_rng(1)
    twig = mutate(rng, species.lineages["c"], 60)
    pair = [write_genome(tmp_path / f"t{n}.fa", mutate(rng, twig, 3)) for n in (1, 2)]
    opened = species.lake(tmp_path / "lake", "abc")
    opened.add_reference("sp", assemblies=pair)
    (tmp_path / "empty.fq").touch()
    opened.add_samples("c", [*species.reads(tmp_path / "s", a=6, c=14), tmp_path / "empty.fq"])
    opened.refresh(scheduler=scheduler)
    before = clade_members(opened)
    assert {"t1", "t2"} not in before.values()

    # Naming clades that exist recalls no sample.
    (a,) = [name for name, members in before.items() if members == {"a1", "a2", "a3"}]
    opened.add_clades(clades={"$a_{1$": a})
    (tmp_path / "b.txt").write_text("b1\tB\nb2.fna\tB\na1\t-1\n")
    opened.add_level("only b", tmp_path / "b.txt")
    assert "call" not in opened.refresh(scheduler=scheduler).done
    assert before[level(opened, "only b")["B"]] == {"b1", "b2", "b3"}
    labelled = "select abundance from clade_calls where label = '$a_{1$' and sample_id = 's'"
    assert rows(opened, labelled)[0][0] == pytest.approx(0.3, abs=0.04)
    assert composition(opened, "only b", "s") == {"B": 0, "unclassified": 1}
    assert composition(opened, "only b", "empty") == {"B": None, "unclassified": None}

    (tmp_path / "twig.csv").write_text("t1,twig\nt2,twig\n")
    opened.add_clades(tmp_path / "twig.csv")
    assert opened.refresh(scheduler=scheduler).done["call"] == 2
    after = clade_members(opened)
    assert before.items() < after.items()
    labels = dict(rows(opened, "select label, clade from clades"))
    assert (after[labels["twig"]], labels["$a_{1$"]) == ({"t1", "t2"}, a)
    for figure in (opened.plot_tree(), opened.plot_composition(), opened.plot_clade(a, "s")):
        figure.savefig(tmp_path / "figure.png")

    for text, message in [
        (
            "a1,x\nc1,x\nb1,y\nc2,y\n",
            "'x' are not a clade: the smallest that holds them also holds",
        ),
        ("a1,x\nnobody,x\n", "no genome named 'nobody'"),
        ("a1,-1\n", "no genome has a label"),
        ("a1,x,y\n", "line 1 must have two cells"),
        ("t1,x\nt2,x\nt1,y\nt2,y\nc1,y\n", "overlap"),
    ]:
        (tmp_path / "bad.csv").write_text(text)
        with pytest.raises(lake.InputError, match=message):
            opened.add_level("bad", tmp_path / "bad.csv")
    with pytest.raises(lake.InputError, match=r"no clade is named 'C\.99'"):
        opened.add_level("bad", clades=["C.99"])

    # Only a refresh shows that a genome has too few alleles of its own.
    (tmp_path / "few.csv").write_text("t1,few\n")
    opened.add_level("few", tmp_path / "few.csv")
    ((unit, error),) = opened.refresh(scheduler=scheduler).failed.items()
    assert unit == ("level", "sp/few")
    assert "too few alleles" in error
    opened.add_level("few", clades=["twig"])
    assert not opened.refresh(scheduler=scheduler).failed
    assert level(opened, "few") == {"twig": labels["twig"]}

    opened.add_clades(clades={"sprig": "twig"})
    assert not opened.refresh(scheduler=scheduler).failed
    assert dict(rows(opened, "select label, clade from clades"))["sprig"] == labels["twig"]


def test_labels_stay_distinct_and_a_level_that_lost_a_clade_is_stale(
    species, scheduler, tmp_path, caplog
):
    opened = species.lake(tmp_path / "lake", "abc")
    opened.add_samples("c", species.reads(tmp_path / "s", a=3, c=3))
    opened.refresh(scheduler=scheduler)
    clade = {
        min(members)[0]: name for name, members in clade_members(opened).items() if len(members) < 5
    }
    opened.add_level("one/1%", clades={"1": clade["a"], "2": clade["c"]})
    opened.add_level("two", clades={"1": clade["c"]})
    opened.add_clades(clades={"first": clade["b"], clade["b"]: clade["a"], "third": clade["c"]})
    opened.refresh(scheduler=scheduler)
    labels = dict(rows(opened, "select clade, label from clades"))
    assert [labels[clade[name]] for name in "abc"] == [clade["a"], "first", "third"]
    assert "the name of another clade" in caplog.text

    opened.config("clades.min_genomes", 4)
    assert list(opened.refresh(scheduler=scheduler).failed) == [("level", "sp/one%2F1%25")]
    stale = dict(rows(opened, "select distinct level, stale from clade_composition"))
    assert stale == {"default": False, "one/1%": True, "two": False}
    assert "no use for the label 'first'" in caplog.text
    assert dict(rows(opened, "select clade, label from clades"))[clade["c"]] == "third"
    caplog.clear()
    opened.export_frequencies(tmp_path / "all")
    assert "stale" not in caplog.text
    opened.plot_composition(level="one/1%")
    assert "The results of 's' are stale" in caplog.text

    with pytest.raises(lake.InputError, match="no label named 'two'"):
        opened.remove("label", "two")
    opened.remove("level", "one/1%")
    opened.remove("label", ["first", "third"])
    assert not opened.refresh(scheduler=scheduler).failed
    assert set(rows(opened, "select level from levels")) == {("default",), ("two",)}
    assert dict(rows(opened, "select clade, label from clades"))[clade["c"]] == "1"


def test_settings(species, strainlake, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake")
    opened.add_samples("c", species.reads(tmp_path / "s", a=2))
    opened.refresh(scheduler=scheduler)

    def pending():
        return {stage.stage for stage in opened.refresh(dry_run=True) if stage.pending}

    opened.config("clades.min_branch_snvs", "100.0")
    opened.config("zinb.max_divergence", 0.2)
    opened.config("isolate_reads.min_frequency", 0.9)
    assert pending() == set()
    opened.config("reads.min_mapq", 20)
    assert pending() == {"pileup", "call"}
    opened.config("reads.min_mapq", reset=True)
    opened.config("calls.min_probability", 0.9)
    assert pending() == {"call"}
    opened.config("calls.min_probability", DEFAULTS["calls.min_probability"], reference="sp")
    assert pending() == set()

    process = strainlake("--lake", opened.uri, "config", "calls.min_probability")
    meaning = "Probability that a status needs"
    assert [line.split()[1:] for line in process.stdout.splitlines()[1:]] == [
        f"0.9 0.6 {meaning}".split(),
        f"sp 0.6 0.6 {meaning}".split(),
    ]
    for name, value, message in [
        ("clades.min_genome", 1, r"is it clades\.min_genomes\?"),
        ("clades.min_genomes", 2.5, "must be a whole number from 1"),
        ("clades.min_support", 75, "from 0 to 1, not 75"),
        ("core.min_depth", "nan", "must be a number"),
        ("calls.model", "zinb", "must be one of tree, zinb_bayesian, zinb_mle"),
    ]:
        with pytest.raises(lake.InputError, match=message):
            opened.config(name, value)
