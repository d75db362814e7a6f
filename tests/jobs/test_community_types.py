"""Community types on real studies, against Valencia.py's answers and published calls."""

import csv
import functools
import gzip
import http.server
import threading

import numpy as np
import pytest

import lake
from lake.jobs.inputs import centroids as published
from lake.jobs.inputs import profiles as adding
from tests.small_species import rows

STUDIES = ("isala", "ravel2011", "vmet2", "training_first3")
RAW = {
    "isala": ["isala_asv_counts.tsv.gz", "isala_asv_taxonomy.tsv.gz"],
    "vmet2": ["vmet2_species_counts.csv.gz"],
    "ravel2011": ["ravel2011_refseq_taxatable.tsv.gz"],
    "greengenes": ["ravel2011_greengenes_taxatable.tsv.gz"],
}
CENTROIDS = "CST_centroids_012920.csv"
TABLE = "sample,Lactobacillus_iners,Lactobacillus_crispatus,Novus_rarus\n"


def records(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file, delimiter="\t" if ".tsv" in path.name else ","))


@pytest.fixture(scope="module")
def folder(data):
    return data / "communities"


@pytest.fixture(scope="module")
def real(folder, scheduler, tmp_path_factory):
    opened = lake.open(tmp_path_factory.mktemp("lake"))
    opened.add_centroids("valencia", folder / CENTROIDS)
    for study in STUDIES:
        files = list(folder.glob(f"valencia_format/{study}.csv*"))
        opened.add_profiles(study, files, source="as written", rename=False)
        opened.add_profiles(study, files, source="renamed")
    for study, names in RAW.items():
        opened.add_profiles(study, [folder / "raw" / name for name in names], source="raw")
    for path in folder.glob("edge_cases/*"):
        opened.add_profiles("edge", path, source=path.name.split(".")[0])
    assert not opened.refresh(scheduler=scheduler).failed
    return opened


def types(opened, cohort, source, centroids="valencia"):
    where = f"(cohort, source, centroids) = ('{cohort}', '{source}', '{centroids}')"
    return {r["sample_id"]: r for r in opened.sql(f"from community_types where {where}").to_dicts()}


def warnings(opened, cohort, source):
    where = f"cohort = '{cohort}' and source = '{source}'"
    return " ".join(
        text for (text,) in rows(opened, f"select warning from type_warnings where {where}")
    )


def valencias(folder, study):
    return {r["sampleID"]: r for r in records(next(folder.glob(f"expected/{study}.valencia*")))}


@pytest.mark.parametrize("study", STUDIES)
def test_calls_and_similarities_are_valencias(real, folder, study):
    expected, found = valencias(folder, study), types(real, study, "as written")
    renamed = types(real, study, "renamed")
    assert found.keys() == expected.keys()
    for sample, theirs in expected.items():
        ours = found[sample]
        assert (ours["sub_cst"], ours["cst"]) == (theirs["subCST"], theirs["CST"])
        assert renamed[sample]["sub_cst"] == theirs["subCST"]
        similarities = {n[:-4]: float(v) for n, v in theirs.items() if n.endswith("_sim")}
        assert ours["similarities"] == pytest.approx(similarities, abs=1e-9, rel=0)
        second, first = sorted(similarities.values())[-2:]
        assert (ours["score"], ours["margin"]) == pytest.approx((first, first - second), abs=1e-9)


def test_isalas_published_types_come_from_its_raw_files(real, folder):
    found, published = types(real, "isala", "raw"), records(folder / "raw/isala_published_cst.tsv")
    agreeing = sum(found[r["bioSampleId"]]["sub_cst"] == r["valencia_subcst"] for r in published)
    print(agreeing, "of", len(published))
    assert agreeing >= 0.99 * 3043


@pytest.mark.parametrize("study", ["vmet2", "ravel2011"])
def test_raw_tables_give_the_expected_calls(real, folder, study):
    found, expected = types(real, study, "raw"), valencias(folder, study)
    agreeing = sum(found[sample]["sub_cst"] == r["subCST"] for sample, r in expected.items())
    print(agreeing, "of", len(expected))
    assert agreeing >= 0.97 * len(expected)


def test_the_user_is_told_what_a_table_cannot_show(real):
    assert "29% of the reads are Lactobacillus of no species" in warnings(real, "greengenes", "raw")
    for words in ("Lactobacillus_gasseri, so II", "Lactobacillus_jensenii, so V"):
        assert words in warnings(real, "ravel2011", "raw")
    assert not warnings(real, "vmet2", "raw")
    doubted = [
        r for r in types(real, "greengenes", "raw").values() if r["unresolved_fraction"] > 0.5
    ]
    assert len(doubted) > 100
    assert {r["warning"] for r in doubted} == {"species are unresolved"}


def test_each_edge_case_gives_the_baselines_calls_or_its_cause(real, folder):
    def calls(case):
        return {
            sample: r["sub_cst"] or r["reason"] for sample, r in types(real, "edge", case).items()
        }

    cases = {path.name.split(".")[0] for path in folder.glob("edge_cases/*")}
    baseline, lost = calls("baseline"), "gardnerella_summed_into_g_Bifidobacterium"
    assert len(set(baseline.values())) == 11
    assert {case for case in cases if calls(case) != baseline} == {
        lost,
        "all_counts_zero",
        "mixed_zero_rows",
    }
    assert "no sample has Gardnerella_vaginalis" in warnings(real, "edge", lost)
    assert "Gardnerella" not in warnings(real, "edge", "baseline")
    assert set(calls("all_counts_zero").values()) == {"no reads"}
    assert calls("mixed_zero_rows") == {
        "001": "I-A",
        "002": "no reads",
        "003": "IV-B",
        "1e3": "I-A",
    }


def test_the_export_is_valencias_and_can_be_read_again(real, folder, tmp_path):
    real.export_types(tmp_path / "a.csv", cohort="vmet2", source="as written")
    found, expected = records(tmp_path / "a.csv"), valencias(folder, "vmet2")
    given = {r["sampleID"]: r for r in records(folder / "valencia_format/vmet2.csv.gz")}
    layout = list(expected["G001"])
    assert [*list(found[0])[:2], *list(found[0])[-16:]] == layout
    assert len(found) == len(expected)
    for record in found:
        for name, cell in (given[record["sampleID"]] | expected[record["sampleID"]]).items():
            ours = record.get(name, "0")
            assert ours == cell or float(ours) == pytest.approx(float(cell), abs=1e-9)
    again = lake.open(tmp_path / "lake")
    again.add_profiles("c", tmp_path / "a.csv", rename=False)
    assert rows(again, "select sum(reads) from profiles") == [
        (sum(int(r["read_count"]) for r in found),)
    ]
    with pytest.raises(lake.InputError, match="give --source"):
        real.export_types(tmp_path / "a.csv", cohort="vmet2")


def test_the_figures_show_each_types_samples(real, folder):
    expected = [r for r in valencias(folder, "vmet2").values() if r["subCST"] == "I-A"]
    scores = real.plot_scores(cohort="vmet2", source="as written").axes[0]
    assert scores.get_xticklabels()[0].get_text() == f"I-A\n({len(expected)})"
    median = np.median([float(r["score"]) for r in expected])
    assert any(line.get_ydata() == pytest.approx([median] * 2) for line in scores.lines[:5])
    figure = real.plot_types(cohort="vmet2", source="as written")
    assert figure.legends[0].get_texts()[-1].get_text() == "Lactobacillus_crispatus"
    heights = np.array([[bar.get_height() for bar in bars] for bars in figure.axes[0].containers])
    assert heights.sum(axis=0) == pytest.approx(1)
    assert heights[0, 0] > 0.95


def test_training_on_a_real_cohort(folder, scheduler, tmp_path):
    opened, labels = lake.open(tmp_path / "lake"), folder / "raw/vmet2_published_cst.csv"
    opened.add_profiles("c", folder / "raw/vmet2_species_counts.csv.gz")
    whole = opened.train("six", clusters=6)
    split = opened.train("split", clusters=6, split={"1": 2, "2": None})
    assert [r for r in split if "." not in r["type"]] == whole[2:]
    assert sum(r["samples"] for r in split if r["type"].startswith("1.")) == whole[0]["samples"]
    dominant = {r["largest taxa"].split()[0].removeprefix("Lactobacillus_") for r in whole}
    assert dominant >= {"crispatus", "iners", "gasseri", "jensenii"}
    best = opened.train("best")
    query = "select arg_min(clusters, davies_bouldin), max(clusters) filter (chosen), count(*)"
    assert rows(opened, f"{query} from training_scores where centroids = 'best'") == [
        (len(best), len(best), 19)
    ]

    opened.train("labelled", labels=labels, by="cst")
    table = {r.pop("Seq_ID"): r for r in records(folder / "raw/vmet2_species_counts.csv.gz")}
    members = [table[r["Seq_ID"]] for r in records(labels) if r["CST"] == "III"]
    mean = np.mean([int(r["Lactobacillus_iners"]) / sum(map(int, r.values())) for r in members])
    where = "centroids = 'labelled' and sub_cst = 'III' and taxon = 'Lactobacillus_iners'"
    assert rows(opened, f"select abundance from centroids where {where}") == [
        (pytest.approx(mean),)
    ]

    opened.export_centroids(tmp_path / "split.csv", centroids="split")
    opened.add_centroids("copy", tmp_path / "split.csv")
    opened.refresh(scheduler=scheduler)
    found = types(opened, "c", "table", "labelled")
    assert np.mean([found[r["Seq_ID"]]["cst"] == r["CST"] for r in records(labels)]) > 0.9
    own, copy = (types(opened, "c", "table", name) for name in ("split", "copy"))
    assert {r["cst"] for r in own.values()} == set("123456")
    assert {r["matched_fraction"] for r in own.values()} == {1}
    assert [own[sample]["score"] for sample in own] == [copy[sample]["score"] for sample in own]


@pytest.fixture
def small(folder, lake_uri, tmp_path):
    opened = lake.open(lake_uri)

    def add(lines, **options):
        (tmp_path / "t.csv").write_text(TABLE + lines)
        opened.add_profiles("c", tmp_path / "t.csv", **options)

    return opened, add


def test_only_what_has_changed_is_classified_again(
    small, folder, scheduler, monkeypatch, caplog, tmp_path
):
    def done():
        return opened.refresh(scheduler=scheduler).done["type"]

    def calls():
        return dict(
            rows(opened, "select sample_id, coalesce(sub_cst, reason) from community_types")
        )

    opened, add = small
    monkeypatch.setattr(adding, "_BATCH_SAMPLES", 2)
    study = "a,90,1,0\nb,1,99,0\nc,0,0,70\nd,0,0,0\n"
    add(study)
    assert done() == 0
    assert caplog.text.count("`strainlake add centroids valencia`") == 2
    opened.add_centroids("v", folder / CENTROIDS)
    assert (done(), done()) == (2, 0)
    assert calls() == {"a": "III-A", "b": "I-A", "c": "resembles no centroid", "d": "no reads"}
    assert rows(opened, "select sample_id, taxon from unmatched_taxa") == [("c", "Novus rarus")]
    assert "The largest others are Novus rarus" in caplog.text

    snapshots = rows(opened, "select count(*) from snapshots")
    add(study)
    with pytest.raises(lake.InputError, match=r"other profiles of 'a'.*--replace"):
        add("a,0,5,0\n")
    assert rows(opened, "select count(*) from snapshots") == snapshots
    add("a,0,5,0\nb,1,99,0\ne,5,0,0\n", replace=True)
    assert calls().keys() == set("bcd")
    assert done() == 3
    assert calls() == {
        "a": "I-A",
        "b": "I-A",
        "c": "resembles no centroid",
        "d": "no reads",
        "e": "III-A",
    }
    assert rows(opened, "select count(*), sum(abundance) from taxa_profiles") == [(5, 4)]
    assert rows(opened, "select count(*) from samples") == [(5,)]

    (tmp_path / "s.tsv").write_text("Novus_rarus\tGardnerella vaginalis\n")
    opened.add_synonyms(tmp_path / "s.tsv")
    with pytest.raises(lake.InputError, match="not up to date"):
        opened.export_types(tmp_path / "types.csv")
    assert done() == 4
    assert calls()["c"] == "IV-B"
    query = "select originals, counted_as, rule, mean_abundance from taxon_mapping"
    query += " where taxon like 'N%'"
    assert rows(opened, query) == [(["Novus_rarus"], "Gardnerella_vaginalis", "synonym", 0.25)]
    opened.remove("synonym", "Novus_rarus")
    opened.config("types.min_score", 0.995)
    done()
    assert calls()["c"] == calls()["e"] == "resembles no centroid"
    opened.add_centroids("v", folder / "VALENCIA2_CST_centroids_19Aug2024.csv", replace=True)
    assert calls() == {"d": "no reads"}
    opened.remove("profiles", "table")
    assert not rows(opened, "from samples")
    assert not calls()
    done()
    for table in (
        "stored_community_types",
        "taxon_matches",
        "profile_taxa",
        "profile_names",
        "units",
    ):
        assert not rows(opened, f"from {table}")


def test_a_cohort_from_another_body_site_is_told_so(folder, scheduler, caplog, tmp_path):
    lines = (f"s{n},{50 + n},30,20" for n in range(12))
    (tmp_path / "t.csv").write_text("\n".join(["sample,Bacteroides,Blautia,Alistipes", *lines]))
    opened = lake.open(tmp_path / "lake")
    opened.add_centroids("v", folder / CENTROIDS)
    opened.add_profiles("c", tmp_path / "t.csv")
    opened.refresh(scheduler=scheduler)
    (warning,) = (record.message for record in caplog.records if "by 'v'" in record.message)
    assert "hardly resemble these centroids" in warning
    assert rows(opened, "select distinct warning from community_types") == [
        ("hardly resembles its centroid",)
    ]


def test_the_newer_centroids_take_old_names_and_new(folder, scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    opened.add_centroids("2024", folder / "VALENCIA2_CST_centroids_19Aug2024.csv")
    opened.add_profiles("c", folder / "raw/vmet2_species_counts.csv.gz")
    opened.refresh(scheduler=scheduler)
    found, old = types(opened, "c", "table", "2024"), valencias(folder, "vmet2")
    # Their type V is mostly L. mulieris, which this study's database did not yet have.
    assert "Lactobacillus_mulieris, so V" in warnings(opened, "c", "table")
    assert np.mean([found[s]["cst"] == r["CST"] for s, r in old.items() if r["CST"] != "V"]) > 0.95


def test_the_published_centroids_are_downloaded_and_checked(folder, monkeypatch, tmp_path):
    opened, (_, digest) = lake.open(tmp_path / "lake"), published.PUBLISHED["valencia"]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def add(name):
            address = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(published.PUBLISHED, "valencia", (address, digest))
            opened.add_centroids("valencia")

        try:
            for name, cause in (("gone.csv", "give it as FILE"), ("synonyms.tsv", "SHA-256")):
                with pytest.raises(lake.InputError, match=cause):
                    add(name)
            assert not opened.exists()
            add(CENTROIDS)
        finally:
            server.shutdown()
    assert rows(opened, "select count(distinct sub_cst), count(distinct taxon) from centroids") == [
        (13, 199)
    ]
    with pytest.raises(lake.InputError, match="--replace"):
        opened.add_centroids("valencia", folder / "VALENCIA2_CST_centroids_19Aug2024.csv")
    with pytest.raises(lake.InputError, match="has samples"):
        opened.add_centroids("other", folder / "edge_cases/baseline.csv.gz")


def test_the_command_line_and_hostile_names(strainlake, scheduler, tmp_path):
    def run(*arguments, status=0):
        process = strainlake("--lake", "lake", *arguments, cwd=tmp_path)
        assert process.returncode == status, process.stderr
        return process

    cohort = "../it's $x"
    (tmp_path / "t.csv").write_text(TABLE + "=1+1,9,1,0\n'); drop,8,1,0\n$a$,0,9,1\n試料,0,7,1\n")
    assert "add centroids valencia" in run("add", "profiles", "--cohort", cohort, "t.csv").stderr
    assert "Lactobacillus_iners 89%" in run("train", cohort).stdout
    assert "cannot make 9" in run("train", "x", "--clusters", 9, status=2).stderr
    assert "run `refresh`" in run("export", "types", "-o", "a.csv", status=2).stderr
    run("refresh", "--scheduler", scheduler)
    run("export", "types", "-o", "a.csv.gz")
    assert [r["sampleID"] for r in records(tmp_path / "a.csv.gz")] == [
        "'=1+1",
        "'); drop",
        "$a$",
        "試料",
    ]
    for figure in ("scores", "types"):
        run("plot", figure, "-o", f"{figure}.svg")
    assert cohort in run("status").stdout
