"""Cohorts that follow an archive or a sheet."""

import gzip
import hashlib

import pytest

import lake
from tests.small_species import rows

READS = "select sample_id, reads_total from coverage order by all"


@pytest.fixture
def opened(species, tmp_path):
    return species.lake(tmp_path / "lake", "")


@pytest.fixture
def pair(species, tmp_path):
    """A run's two files, of 400 pairs at a depth of 3."""

    def make(seed=0, depth=3):
        files = species.reads(tmp_path / f"r{seed}", seed, a=depth)
        return dict(zip(("_1", "_2"), files, strict=True))

    return make


def sheet(path, *lines, header="sample_id,fastq_1,site"):
    path.write_text("\n".join([header, *lines]))
    return path


def test_a_study_is_merged_by_sample_with_its_metadata_and_its_skipped_runs(
    archive, pair, opened, scheduler, strainlake
):
    facts = {"host_subject_id": "P1", "collection_date": "2020-03-01", "read_count": "400"}
    archive.publish("SRR1", "SAMN1", pair(1), first_public="2021-01-01", **facts)
    archive.publish(
        "SRR2", "SAMN1", pair(2) | {"": pair(3)["_1"]}, first_public="2022-01-01", **facts
    )
    archive.publish("SRR3", "SAMN1", pair(4), library_strategy="AMPLICON", read_count="9")
    archive.publish("SRR4", "SAMN2", {"": pair(5)["_1"]})
    archive.publish("SRR5", "SAMN3", pair(6), library_layout="SINGLE")
    archive.publish("SRR6", "SAMN4", {})
    archive.publish("SRR7", "SAMN5", pair(7), library_source="METATRANSCRIPTOMIC")
    archive.publish("ERR8", "SAMEA6", pair(8), study="PRJEB2")
    process = strainlake(
        "--lake", opened.uri, *["add", "samples", "--cohort", "skin", "PRJNA1", "err8", "SAMN1"]
    )
    assert process.returncode == 0, process.stderr
    assert "Skipped 3 run(s)" in process.stderr
    assert not archive.asked("fastq")
    assert not archive.asked("fastq", "HEAD")

    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, READS) == [("SAMEA6", 800), ("SAMN1", 2000), ("SAMN2", 400), ("SAMN3", 800)]
    assert rows(opened, "select run_accession, reason from skipped_runs order by all") == [
        ("SRR3", "amplicons (library strategy AMPLICON)"),
        ("SRR6", "the archive has no FASTQ for it"),
        ("SRR7", "RNA (library source METATRANSCRIPTOMIC)"),
    ]
    columns = "subject, run_accession, read_count, year(collection_date), year(first_public)"
    assert rows(opened, f"select {columns} from samples where sample_id = 'SAMN1'") == [
        ("P1", "SRR1;SRR2", 800, 2020, 2021)
    ]
    assert opened.status().cohorts == [
        {"cohort": "skin", "samples": 4, "sources": 3, "skipped runs": 3}
    ]

    opened.add_samples("skin", "SRR7", all_runs=True)
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 1}
    assert len(rows(opened, "from skipped_runs")) == 2


def test_streamed_reads_give_the_pileup_of_the_same_files_on_disk(archive, pair, opened, scheduler):
    archive.publish("SRR1", "SAMN1", files := pair())
    archive.faults["SRR1_2.fastq.gz"] = ["cut", "no ranges"]
    opened.add_samples("far", "SRR1")
    opened.add_samples("near", files.values())
    assert not opened.refresh(scheduler=scheduler).failed
    query = "select * exclude (cohort, sample_id) from pileups where cohort = '{}' order by pos"
    assert rows(opened, query.format("far")) == rows(opened, query.format("near")) != []


def test_a_refresh_follows_the_archive_and_never_deletes(archive, pair, opened, scheduler, caplog):
    archive.publish("SRR1", "SAMN1", pair(1), age="30")
    archive.publish("SRR2", "SAMN2", pair(2))
    archive.publish("SRR3", "SAMN3", {})
    opened.add_samples("c", "PRJNA1")
    opened.refresh(scheduler=scheduler)
    archive.requests.clear()
    assert not opened.refresh(scheduler=scheduler).done
    assert [request[1] for request in archive.requests] == ["PRJNA1"]

    archive.runs["SRR1"]["age"] = "31"
    archive.publish("SRR2", "SAMN2", pair(2, depth=6))
    archive.publish("SRR3", "SAMN3", pair(3))
    archive.publish("SRR4", "SAMN3", pair(4))
    fetched = sum(len(its) for name, its in archive.files.items() if "SRR1" not in name)
    number = rows(opened, "select max(snapshot) from snapshots")
    plan = {s.stage: (s.pending, s.read_bytes) for s in opened.refresh(dry_run=True) if s.pending}
    assert plan == {"pileup": (2, fetched)}
    assert rows(opened, "select max(snapshot) from snapshots") == number
    result = opened.refresh(scheduler=scheduler)
    assert (result.done, result.new_samples) == ({"pileup": 2}, 1)
    assert rows(opened, READS) == [("SAMN1", 800), ("SAMN2", 1600), ("SAMN3", 1600)]
    assert rows(opened, "select age from samples where age is not null") == [(31,)]

    def state():
        return [rows(opened, f"from {view} order by all") for view in ("samples", "read_files")]

    before = state()
    del archive.runs["SRR4"]
    archive.runs["SRR1"] |= {"fastq_ftp": "", "fastq_md5": "", "age": ""}
    for name in ("fastq_ftp", "fastq_md5", "fastq_bytes"):
        archive.runs["SRR2"][name] = archive.runs["SRR2"][name].split(";")[0]
    archive.runs["SRR3"] |= {"fastq_md5": "", "fastq_bytes": ""}
    for faults in ([], ["empty"], [204], [503] * 2, []):
        archive.faults["PRJNA1"] = list(faults)
        result = opened.refresh(scheduler=scheduler)
        assert (result.done, state()) == ({}, before)
        assert len(result.failed) == len(rows(opened, "from failures")) == (503 in faults)
    assert "PRJNA1 no longer lists 'SRR4'" in caplog.text
    assert not rows(opened, "from skipped_runs")


def test_a_run_is_never_counted_twice(archive, pair, opened, tmp_path, caplog):
    archive.publish("SRR1", "SAMN1", pair(1))
    archive.publish("SRR2", "SAMN2", files := pair(2))
    opened.add_samples(
        "c", [path.rename(tmp_path / f"SRR2{end}.fq.gz") for end, path in files.items()]
    )
    opened.add_samples("c", ["PRJNA1", "SRR1"])
    archive.runs["SRR1"]["sample_accession"] = "SAMN9"
    opened.refresh(dry_run=True)
    opened.add_samples("c", "SAMN9")
    assert rows(opened, "select sample_id, count(*) from read_files group by 1 order by 1") == [
        ("SAMN1", 2),
        ("SRR2", 2),
    ]
    assert rows(opened, "select reason from skipped_runs order by 1") == [
        ("the cohort has it in sample 'SAMN1'",),
        ("the cohort has it in sample 'SRR2'",),
    ]
    header = "sample,fastq_1,run_accession,library_strategy"
    own = sheet(tmp_path / "s.csv", f"SAMN1,{pair(1)['_1']},SRR1,WGS", header=header)
    opened.add_samples("c", own)
    assert "other files for 'SRR1'" in caplog.text
    opened.add_samples("c", own, replace=True)
    assert rows(opened, "select uri from read_files where sample_id = 'SAMN1'") == [
        (str(pair(1)["_1"]),)
    ]


@pytest.mark.parametrize(("fault", "message"), [([], "lists no runs"), ([503] * 2, "HTTP 503")])
def test_an_accession_that_cannot_be_resolved_adds_nothing(archive, pair, tmp_path, fault, message):
    archive.publish("SRR1", "SAMN1", pair())
    archive.faults["PRJNA404"] = fault
    with pytest.raises(lake.InputError, match=f"PRJNA404.*{message}"):
        lake.open(tmp_path / "lake").add_samples("c", ["SRR1", "PRJNA404"])
    assert not (tmp_path / "lake").exists()


def test_a_refresh_follows_a_sheet(pair, opened, scheduler, tmp_path, monkeypatch):
    for seed in range(5):
        pair(seed)
    a, b, c, d, e = (pair(seed)["_1"].name for seed in range(5))
    (tmp_path / "sheets").mkdir()
    path = sheet(tmp_path / "sheets/s.csv", f"a,{a},gut", f"b,{b},gut")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)  # Its paths start here, and refreshes run elsewhere.
        opened.add_samples("c", path)
        opened.add_samples("c", sheet(tmp_path / "fix.csv", f"b,{e},skin"), replace=True, once=True)
    opened.refresh(scheduler=scheduler)

    sheet(path, f"a,{a},gut", f"a,{c},gut", f"b,{b},gut", f"d,{d},nose", "late,late.fq,gut")
    result = opened.refresh(scheduler=scheduler)
    assert result.done == {"pileup": 2}
    assert "late.fq: no such file" in result.failed["source", f"c/{path}"]
    sites = "select sample_id, site from samples order by all"
    assert rows(opened, sites) == [("a", "gut"), ("b", "skin"), ("d", "nose")]
    (tmp_path / "late.fq").touch()
    result = opened.refresh(scheduler=scheduler)
    assert (result.done, result.failed) == ({"pileup": 1}, {})

    # Fewer rows delete nothing, and other reads under a known name are not taken unasked.
    before = rows(opened, READS)
    sheet(path, f"a,{c},ear", f"d,{b},nose")
    result = opened.refresh(scheduler=scheduler)
    assert "--replace" in result.failed["source", f"c/{path}"]
    assert rows(opened, sites)[0] == ("a", "ear")
    sheet(path)
    assert "no rows" in opened.refresh(scheduler=scheduler).failed["source", f"c/{path}"]
    path.unlink()
    assert not opened.refresh(scheduler=scheduler).failed
    assert rows(opened, READS) == before
    opened.remove("source", str(path))
    assert rows(opened, "from sources") == rows(opened, "from sheet_entries") == []


def test_a_sheet_that_is_rewritten_for_another_cohort_feeds_only_that_one(pair, tmp_path):
    opened = lake.open(tmp_path / "lake")
    for cohort in "xy":
        opened.add_samples(cohort, sheet(tmp_path / "s.csv", f"{cohort}1,{pair()['_1']},gut"))
    opened.refresh()
    assert rows(opened, "select cohort, sample_id from samples order by 1") == [
        ("x", "x1"),
        ("y", "y1"),
    ]


def test_a_removed_sample_stays_out_until_it_is_added_again(archive, pair, tmp_path):
    opened = lake.open(tmp_path / "lake")
    archive.publish("SRR1", "SAMN1", pair())
    opened.add_samples("c", ["PRJNA1", sheet(tmp_path / "s.csv", f"s,{pair()['_1']},gut")])
    opened.remove("sample", ["SAMN1", "s"])
    archive.publish("SRR2", "SAMN1", pair())
    sheet(tmp_path / "s.csv", f"s,{pair()['_1']},skin")
    opened.refresh()
    assert rows(opened, "from samples") == []
    opened.add_samples("c", "SAMN1")
    assert rows(opened, "select run_accession from samples") == [("SRR1;SRR2",)]


def test_recheck_looks_at_remote_files(archive, pair, opened, scheduler, tmp_path, caplog):
    archive.publish("SRR1", "SAMN1", pair(1))
    archive.files["x.fq.gz"] = pair(2)["_1"].read_bytes()
    opened.add_samples("c", [f"{archive.url}/x.fq.gz", "SRR1"])
    opened.refresh(scheduler=scheduler)
    archive.files["x.fq.gz"] = archive.files["SRR1_1.fastq.gz"] = pair(2, depth=6)[
        "_1"
    ].read_bytes()
    archive.requests.clear()
    assert not opened.refresh(scheduler=scheduler).done
    assert not archive.asked("", "HEAD")
    assert opened.refresh(scheduler=scheduler, recheck=True).done == {"pileup": 1}
    assert rows(opened, READS) == [("SAMN1", 800), ("x", 800)]
    assert "SRR1_1.fastq.gz: has" in caplog.text


def test_passing_failures_are_retried_and_permanent_ones_wait(
    archive, pair, opened, scheduler, strainlake
):
    archive.publish("SRR1", "malformed", {"": gzip.compress(b"@r\nACGT\n+\nII\n" * 99)})
    archive.publish("SRR2", "absent", {"": pair(2)["_1"]})
    archive.publish("SRR3", "misdescribed", {"": pair(3)["_1"]}, fastq_md5="0" * 32)
    late = archive.files.pop("SRR2.fastq.gz")
    opened.add_samples("c", "PRJNA1")

    def tried(**options):
        archive.requests.clear()
        result = opened.refresh(scheduler=scheduler, **options)
        assert len(result.failed) == len(rows(opened, "from failures"))
        return sorted({request[1][3] for request in archive.asked("fastq")})

    assert [tried() for _ in range(4)] == [["1", "2", "3"], ["2", "3"], ["2", "3"], ["2"]]
    assert rows(opened, "select sample_id, permanent, attempts from failures order by 1") == [
        ("absent", False, 4),
        ("malformed", True, 1),
        ("misdescribed", True, 3),
    ]
    archive.files["SRR2.fastq.gz"] = late
    assert tried(retry_failed=True) == ["1", "2", "3"]
    # No cluster is started for what waits.
    process = strainlake("--lake", opened.uri, "refresh", "--scheduler", "tcp://127.0.0.1:1")
    assert process.returncode == 1
    assert "2 had failed for good" in process.stderr
    assert [(s.pending, s.held) for s in opened.status().stages if s.stage == "pileup"] == [(0, 2)]

    archive.publish("SRR1", "malformed", {"": pair(1)["_1"]})
    archive.runs["SRR3"]["fastq_md5"] = hashlib.md5(archive.files["SRR3.fastq.gz"]).hexdigest()
    assert tried() == ["1", "3"]
    assert (len(rows(opened, READS)), rows(opened, "from failures")) == (3, [])


def test_a_local_file_is_held_to_the_checksum_in_its_sheet(pair, opened, scheduler, tmp_path):
    file, header = pair()["_1"], "sample_id,fastq_1,md5_1"
    opened.add_samples("c", sheet(tmp_path / "s.csv", f"s,{file},{'0' * 32}", header=header))
    assert "wrong checksum" in opened.refresh(scheduler=scheduler).failed["pileup", "sp/c/s"]
    sheet(
        tmp_path / "s.csv", f"s,{file},{hashlib.md5(file.read_bytes()).hexdigest()}", header=header
    )
    assert opened.refresh(scheduler=scheduler).done == {"pileup": 1}


def runs_of(opened):
    query = "select sample_id, list(distinct run_accession order by run_accession) from read_files"
    return dict(rows(opened, f"{query} group by all"))


def test_a_withdrawn_or_bad_run_can_be_taken_out(archive, tmp_path, caplog):
    for n in (1, 2, 3):
        archive.publish(f"SRR{n}", "SAMN1", {"": b"x" * n}, site=f"site{n}")
    archive.publish("SRR4", "SAMN2", {"": b"y"})
    (opened := lake.open(tmp_path / "lake")).add_samples("c", "PRJNA1")
    del archive.runs["SRR1"]
    archive.runs["SRR2"]["library_strategy"] = "AMPLICON"
    opened.refresh()
    assert runs_of(opened)["SAMN1"] == ["SRR1", "SRR2", "SRR3"]
    assert "'SRR2' would now be skipped" in caplog.text

    opened.add_samples("c", "PRJNA1", replace=True)
    opened.remove("run", "srr2")
    archive.runs["SRR2"]["library_strategy"] = "WGS"
    opened.refresh()
    assert runs_of(opened) == {"SAMN1": ["SRR3"], "SAMN2": ["SRR4"]}
    assert rows(opened, "select site from samples where sample_id = 'SAMN1'") == [("site3",)]
    with pytest.raises(lake.InputError, match="no reads but SRR4"):
        opened.remove("run", "SRR4")
    opened.add_samples("c", "SRR2")
    assert runs_of(opened)["SAMN1"] == ["SRR2", "SRR3"]


def test_adding_a_study_again_undoes_no_removal_and_no_option(archive, tmp_path):
    for n in (1, 2):
        archive.publish(f"SRR{n}", f"SAMN{n}", {"": b"x" * n})
    (opened := lake.open(tmp_path / "lake")).add_samples("c", "PRJNA1", all_runs=True)
    opened.remove("sample", "SAMN1")
    opened.add_samples("c", "PRJNA1")
    assert list(runs_of(opened)) == ["SAMN2"]
    assert rows(opened, "select all_runs from sources") == [(True,)]
    opened.add_samples("c", ["PRJNA1", "SAMN1"], once=True)
    assert sorted(runs_of(opened)) == ["SAMN1", "SAMN2"]
    assert not rows(opened, "from sources")


def test_an_archives_odd_rows_hold_up_nothing_and_leak_nothing(archive, tmp_path, caplog):
    archive.publish("SRR1", "SAMN1", {"_1": b"x", "_2": b"y"}, fastq_md5="a" * 32)
    archive.publish("SRR2", "SAMN2", {"": b"z"}, link="https://me:hunter2pw@127.0.0.1/a")
    (listed := tmp_path / "list.txt").write_text("PRJNA1\nSRR999\n")
    (opened := lake.open(tmp_path / "lake")).add_samples("c", listed)
    assert list(runs_of(opened)) == ["SAMN2"]
    assert "lists its files wrongly" in rows(opened, "select reason from skipped_runs")[0][0]
    assert "no runs for 'SRR999'" in caplog.text
    assert "hunter2pw" not in str(rows(opened, "from archive_runs"))
    listed.write_text("SRR1\nSRR2x\n")
    with pytest.raises(lake.InputError, match="'SRR2x' is not an accession"):
        opened.add_samples("c", listed)


def test_a_bare_report_is_completed_by_the_archive(archive, tmp_path):
    lines = []
    for n, strategy in enumerate(("WGS", "WGS", "AMPLICON"), 1):
        address = f"ftp.sra.ebi.ac.uk/SRR{n}.fastq.gz"
        archive.publish(
            f"SRR{n}", "SAMN1", {"": b"x"}, library_strategy=strategy, fastq_ftp=address
        )
        lines.append(f"SRR{n},{address}")
    opened = lake.open(tmp_path / "lake")
    opened.add_samples("c", sheet(tmp_path / "r.csv", *lines, header="run_accession,fastq_ftp"))
    assert runs_of(opened) == {"SAMN1": ["SRR1", "SRR2"]}
    assert rows(opened, "select count(md5) from read_files") == [(2,)]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (["A,a.fq,", "C,c.fq,"], ["B,b.fq,", "C,d.fq,"], "'C' is repeated"),
        (["C,c.fq,"], ["B,b.fq,"], "none of the samples that it had"),
        (["A,a.fq,", "B2,b.fq,"], ["B,b.fq,"], "has the reads of 'B'"),
    ],
)
def test_a_doubtful_change_to_a_followed_sheet_adds_nothing(tmp_path, first, second, cause):
    for name in "abcd":
        (tmp_path / f"{name}.fq").write_text("@r\nA\n+\nI\n")
    sheets = [sheet(tmp_path / "1.csv", "A,a.fq,"), sheet(tmp_path / "2.csv", "B,b.fq,")]
    (opened := lake.open(tmp_path / "lake")).add_samples("c", sheets)
    sheet(sheets[0], *first), sheet(sheets[1], *second)
    for _ in range(2):
        assert cause in str(opened.refresh().failed)
        assert rows(opened, "select sample_id from samples order by 1") == [("A",), ("B",)]


def test_a_bad_heading_fails_only_its_source(tmp_path):
    (tmp_path / "a.fq").write_text("@r\nA\n+\nI\n")
    (opened := lake.open(tmp_path / "lake")).add_samples("c", sheet(tmp_path / "1.csv", "A,a.fq,"))
    sheet(tmp_path / "1.csv", "A,a.fq,1", header=f"sample_id,fastq_1,{'x' * 300}")
    assert "1.csv: column name" in str(opened.refresh().failed)


def test_a_correction_outlasts_a_change_to_another_cell_of_its_row(tmp_path):
    (tmp_path / "a.fq").write_text("@r\nA\n+\nI\n")
    header, opened = "sample_id,fastq_1,site,subject,age", lake.open(tmp_path / "lake")
    opened.add_samples("c", sheet(tmp_path / "1.csv", "A,a.fq,amr,P1,30", header=header))
    opened.add_samples("c", sheet(tmp_path / "2.csv", "A,a.fq,arm,P2,30", header=header), once=True)
    sheet(tmp_path / "1.csv", "A,a.fq,amr,P1,31", header=header)
    opened.refresh()
    assert rows(opened, "select site, subject, age from samples") == [("arm", "P2", 31)]


def test_a_slow_add_asks_once_however_often_others_commit(archive, tmp_path, monkeypatch):
    from lake.store import commits

    archive.publish("SRR1", "SAMN1", {"": b"x"})
    (opened := lake.open(tmp_path / "lake")).add_samples("other", "SRR1")
    rival, rounds, apply = lake.open(opened.uri), [3, 4, 5], commits._apply_all

    def lose(base, changes, touched):
        if rounds and any(change.table.name == "samples" for change in changes):
            rival.config("clades.min_genomes", rounds.pop())
        return apply(base, changes, touched)

    monkeypatch.setattr(commits, "_apply_all", lose)
    opened.add_samples("c", f"{archive.url}/vol1/fastq/SRR1.fastq.gz")
    assert not rounds
    assert len(archive.asked("SRR1.fastq", "HEAD")) == 1
    assert rows(opened, "select count(*) from samples") == [(2,)]
