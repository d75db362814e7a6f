"""The run log, earlier states, settings, `remove`, `verify` and `compact`."""

import json
import os
import time
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pytest

import lake
from lake.jobs.settings import DEFAULTS, LAKE_WIDE
from lake.store import commits, leases
from lake.store.commits import Change, commit
from lake.store.files import write_file
from lake.store.location import Location
from lake.store.schemas import CLADE_CALLS, COVERAGE, PILEUPS, SAMPLES, UNITS
from lake.store.snapshots import Store
from tests.small_species import LENGTH, rows
from tests.whole_lakes import assert_same, contents, copy_lake, data_files

ODD = '../it\'s "湖"; %41/ x'
TAXA = "Lactobacillus_iners,Gardnerella_vaginalis"
CALLS = "select cohort, sample_id, clade, abundance from clade_calls order by all"


class Inputs:
    def __init__(self, species, folder):
        self.species, self.folder = species, folder
        self.reads = {n: species.reads(folder / n, i, a=2 + i, b=2) for i, n in enumerate("xyz")}
        (folder / "centroids.csv").write_text(f"sub_CST,{TAXA}\nI,0.9,0.1\nII,0.1,0.9\n")
        (folder / "bad.fq").write_text("not reads")

    def lake(self, uri, scheduler, without=()):
        """Two cohorts and two references, with profiles and a failure."""
        opened = lake.open(uri)
        for name, lineages in (("sp", "ab"), (ODD, "")):
            if ("reference", name) not in without:
                opened.add_reference(name, self.species.fasta, self.species.assemblies(lineages))
        if ("reference", "sp") not in without:
            opened.config("clades.min_genomes", 2, reference="sp")
        opened.add_centroids("two", self.folder / "centroids.csv")
        files = {"x": self.reads["x"][0], ODD: self.reads["y"][0], "bad": "bad.fq"}
        for cohort in ("c", ODD):
            names = [n for n in files if not {("cohort", cohort), (cohort, n)} & set(without)]
            if not names:
                continue
            quoted = {name: '"' + name.replace('"', '""') + '"' for name in names}
            lines = [f"{quoted[name]},{files[name]},gut" for name in names]
            (self.folder / "s.csv").write_text("\n".join(["sample_id,fastq_1,site", *lines]))
            opened.add_samples(cohort, self.folder / "s.csv", once=True)
            for name in set(names) - {"bad"}:
                (self.folder / "p.csv").write_text(
                    f"sampleID,read_count,{TAXA}\n{quoted[name]},9,8,1\n"
                )
                opened.add_profiles(cohort, self.folder / "p.csv")
        opened.refresh(scheduler=scheduler)
        return opened


@pytest.fixture(scope="module")
def inputs(species, tmp_path_factory):
    return Inputs(species, tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def whole(inputs, scheduler):
    return inputs.lake(inputs.folder / "lake", scheduler).uri


@pytest.fixture
def opened(whole, tmp_path):
    return copy_lake(whole, tmp_path / "lake")


def test_each_refresh_is_logged_and_can_be_returned_to(
    whole, lake_uri, inputs, scheduler, strainlake, monkeypatch
):
    opened = copy_lake(whole, lake_uri)
    first = rows(opened, CALLS)
    opened.add_samples("c", inputs.reads["z"])
    opened.config("reads.min_mapq", 20)
    opened.remove("cohort", ODD)
    assert opened.refresh(scheduler=scheduler).run == 2
    opened.remove("sample", "bad")
    opened.refresh()
    columns = "run, status, units_done, units_failed, done_by_stage"
    assert rows(opened, f"select {columns} from runs where run > 1 order by run") == [
        (2, "failures", 9, 2, {"pileup": 6, "call": 3}),
        (3, "done", 0, 0, {}),
    ]
    logged = rows(opened, "select version, settings, cpu_seconds from runs order by run")
    settings = [json.loads(row[1]) for row in logged]
    assert [its["reads.min_mapq"] for its in settings] == [30, 20, 20]
    assert settings[0]["references"] == {"sp": {"clades.min_genomes": 2}}
    assert all(row[0].startswith(version("strainlake")) for row in logged)
    assert logged[0][2] > logged[2][2] > 0

    assert opened.sql(CALLS, as_of=1).fetchall() == first != rows(opened, CALLS)
    assert opened.sql("select max(run) from runs", as_of="2").fetchall() == [(2,)]
    finished = (
        opened.sql("select finished_at from runs order by run").to_arrow_table()[0][1].as_py()
    )
    assert opened.sql(
        "select max(run) from runs", as_of=finished - timedelta(microseconds=1)
    ).fetchall() == [(1,)]
    assert opened.sql(
        "select max(run) from runs", as_of=finished.astimezone().date()
    ).fetchall() >= [(2,)]
    for given, message in ((9, "no run 9"), ("2001-01-01", "no refresh"), ("soon", "takes a run")):
        with pytest.raises(lake.InputError, match=message):
            opened.sql("from runs", as_of=given)

    opened.compact()
    query = "select count(distinct cohort) from pileups"
    process = strainlake("--lake", opened.uri, "sql", "--as-of", "1", "--format", "csv", query)
    assert process.stdout.split()[-1] == "2"
    assert strainlake("--lake", opened.uri, "sql", "from runs").returncode == 0


def test_a_setting_makes_stale_exactly_what_depends_on_it(species, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake")
    opened.add_reference("sp", assemblies=species.reads(tmp_path / "c9", c=30))
    opened.add_reference("other", species.fasta, species.assemblies("ab"))
    (tmp_path / "aligned.sam").write_text(f"@SQ\tSN:chromosome\tLN:{LENGTH}\n")
    opened.add_samples("c", [*species.reads(tmp_path / "s", a=1), tmp_path / "aligned.sam"])
    opened.refresh(scheduler=scheduler)
    database = {"tree": 1, "barcode": 1, "level": 1, "call": 2}
    fastq = {"isolate": 1} | database | {"pileup": 2, "call": 3}
    expected = {
        "reads": fastq,
        "reads.min_mapq": fastq | {"pileup": 4, "call": 4},
        "reads.min_base_quality": fastq | {"pileup": 4, "call": 4},
        "assemblies": {"isolate": 6} | database,
        "isolate_reads": {"isolate": 1} | database,
        "core": database,
        "clades": {"barcode": 1, "level": 1, "call": 2},
        "calls": {"call": 2},
        "zinb": {},
        "profiles": {},
        "profiles.kraken2_database": {"profile": 1},
        "types": {},
        "gain_loss": {},
        "features": {},
    }
    words = {
        "reads.duplicates": "keep",
        "calls.model": "zinb_mle",
        "gain_loss.method": "likelihood",
        "gain_loss.family": "gaussian",
        "profiles.kraken2_database": "/db",
    }
    for name, default in DEFAULTS.items():
        section = name.partition(".")[0]
        value = words.get(name) or (
            default + 1 if isinstance(default, int) else default * 0.9 or 0.01
        )
        scope = {} if name.startswith(LAKE_WIDE) else {"reference": "sp"}
        opened.config(name, value, **scope)
        pending = {s.stage: s.pending for s in opened.refresh(dry_run=True) if s.pending}
        assert pending == expected.get(name, expected[section]), name
        opened.config(name, reset=True, **scope)
    assert not opened.refresh().done


@pytest.mark.parametrize(
    ("kind", "names", "cohort", "without"),
    [
        ("sample", [ODD, "bad"], "c", [("c", ODD), ("c", "bad")]),
        ("cohort", [ODD], None, [("cohort", ODD)]),
        ("reference", ["sp"], None, [("reference", "sp")]),
        ("reference", [ODD], None, [("reference", ODD)]),
    ],
)
def test_a_removal_leaves_the_lake_that_never_had_it(
    opened, inputs, scheduler, tmp_path, kind, names, cohort, without
):
    opened.remove(kind, names, cohort=cohort)
    expected = contents(inputs.lake(tmp_path / "never", scheduler, without).uri)
    assert len(expected.pop("removed_samples")) == 0
    assert_same(opened.uri, expected)
    assert not opened.refresh().done


def test_a_sample_is_removed_from_among_the_profiles_of_its_batch(inputs, scheduler, tmp_path):
    opened = lake.open(tmp_path / "lake")
    (tmp_path / "p.csv").write_text(f"sampleID,read_count,{TAXA}\na,9,8,1\nb,9,1,8\n")
    opened.add_profiles("c", tmp_path / "p.csv")
    opened.add_centroids("two", inputs.folder / "centroids.csv")
    types = "select sample_id, sub_cst from community_types order by all"
    for name, left in (("a", [("b", "II")]), ("b", [("a", "I")])):
        opened.refresh(scheduler=scheduler)
        opened.remove("sample", name)
        assert rows(opened, types) == left
        assert rows(opened, "select distinct sample_id from taxa_profiles") == [left[0][:1]]
        opened.add_profiles("c", tmp_path / "p.csv")
    opened.refresh(scheduler=scheduler)
    assert rows(opened, types) == [("a", "I"), ("b", "II")]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("sample", "x"), {}, "give --cohort"),
        (("sample", ["x", "nobody"]), {"cohort": "c"}, "no sample 'nobody'"),
        (("sample", "x"), {"cohort": "c", "reference": "sp"}, "leave out --reference"),
        (("reference", "sp"), {"cohort": "c"}, "leave out --cohort"),
        (("cohort", "C"), {}, "no cohort 'C'"),
        (("reference", "%"), {}, "no reference"),
        (("source", "PRJNA1"), {}, "no source 'PRJNA1'"),
        (("cohort", []), {}, "name the cohort"),
    ],
)
def test_a_doubtful_removal_removes_nothing(whole, arguments, options, message):
    before = Store(Location.parse(whole)).snapshot().number
    with pytest.raises(lake.InputError, match=message):
        lake.open(whole).remove(*arguments, **options)
    assert Store(Location.parse(whole)).snapshot().number == before


def a_file(opened, table):
    return Path(min(path for path in data_files(opened.uri)[1] if f"/{table}/" in path))


def change(opened, *changes):
    commit(Store(Location.parse(opened.uri)), "test", lambda _: changes)


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0x55
    path.write_bytes(content)


def double(opened, table):
    snapshot = Store(Location.parse(opened.uri)).snapshot()
    found = snapshot.read(table, reference="sp", cohort="c", sample_id="x")
    change(opened, Change(table, files=[write_file(snapshot.store.location, table, [found])]))


X = {"reference": "sp", "cohort": "c", "sample_id": "x"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda o: a_file(o, "pileups").unlink(), "is missing (rows of cohort"),
        (lambda o: os.truncate(a_file(o, "clade_calls"), 100), "has 100 bytes"),
        (lambda o: flip(a_file(o, "pileups")), "is damaged"),
        (lambda o: min(Path(o.uri).glob("objects/*/*")).unlink(), "is missing, and"),
        (lambda o: flip(min(Path(o.uri).glob("objects/*/*"))), "is damaged, and"),
        (
            lambda o: min(Path(o.uri).glob("tables/coverage/_delta_log/*1.json")).write_text("{"),
            "log",
        ),
        (lambda o: double(o, CLADE_CALLS), "repeated keys in `clade_calls`: 'c/x/sp/"),
        (lambda o: double(o, PILEUPS), "units with two files in `pileups`: 'sp/c/x'"),
        (lambda o: change(o, Change(PILEUPS, [X])), "without their pileup: 'sp/c/x'"),
        (lambda o: change(o, Change(COVERAGE, [X])), "without their row in `coverage`"),
        (lambda o: change(o, Change(CLADE_CALLS, [X | {"clade": "C.1"}])), "only some"),
        (lambda o: change(o, Change(CLADE_CALLS, [X])), "only some"),
        (lambda o: change(o, Change(UNITS, [{"stage": "call"}])), "of no finished unit"),
        (lambda o: change(o, Change(SAMPLES, [{"sample_id": "x"}])), "no row in `samples`"),
    ],
)
def test_verify_names_each_kind_of_damage(opened, damage, message):
    damage(opened)
    assert any(message in fault for fault in lake.open(opened.uri).verify().faults)


def test_verify_and_compact_as_commands(opened, strainlake):
    assert strainlake("--lake", opened.uri, "compact").returncode == 0
    flip(a_file(opened, "pileups"))
    assert strainlake("--lake", opened.uri, "verify", "--quick").returncode == 0
    process = strainlake("--lake", opened.uri, "verify")
    assert (process.returncode, len(process.stdout.splitlines())) == (1, 1)


def orphan(location):
    row = {"cohort": "c", "sample_id": "orphan"}
    return write_file(location, SAMPLES, [SAMPLES.from_records([row])])


def test_compact_merges_and_clears_and_changes_no_row(whole, lake_uri, scheduler):
    opened, location = copy_lake(whole, lake_uri), Location.parse(lake_uri)
    opened.remove("sample", "x", cohort="c")
    expected, (_, used) = contents(lake_uri), data_files(lake_uri)
    stray = location.path("tables", "samples", orphan(location).path)
    saved, deleted, _ = opened.compact()
    assert (saved > 0, deleted, location.has(stray)) == (True, 0, True)
    assert len(opened.sql("from coverage", as_of=1).fetchall()) == 8

    time.sleep(0 if location.is_local else 1)  # S3's times are in whole seconds.
    assert opened.compact(keep_days=0).files_deleted > saved
    stored, now_used = data_files(lake_uri)
    assert all("/snapshots/" in path for path in stored - now_used)
    assert {p for p in used if "/pileups/" in p} == {p for p in stored if "/pileups/" in p}
    assert sum("/profile_taxa/" in path for path in stored) == 2
    assert_same(lake_uri, expected)
    assert not opened.refresh().done
    with pytest.raises(lake.InputError, match="has cleared the lake as run 1"):
        opened.sql("from coverage", as_of=1)
    # Types are still made from profiles whose files have been merged.
    opened.config("types.min_score", 0.01)
    assert opened.refresh(scheduler=scheduler).done == {"type": 3}
    assert contents(lake_uri)["community_types"].equals(expected["community_types"])


def test_an_old_orphan_goes_and_every_state_within_the_days_stays(opened):
    location = Location.parse(opened.uri)
    stray = location.path("tables", "samples", orphan(location).path)
    opened.remove("cohort", "c")
    for path in data_files(opened.uri)[0]:
        os.utime(path, (0, 0))
    assert opened.compact().files_deleted == 1
    assert not location.has(stray)
    assert opened.sql("select count(distinct cohort) from pileups", as_of=1).fetchall() == [(2,)]


def test_compact_spares_what_a_live_writer_reads_and_writes(opened, monkeypatch):
    writer = Store(Location.parse(opened.uri))
    with writer.lease() as lease:
        planned, unsaved = writer.snapshot(), orphan(writer.location)
        before = planned.read(COVERAGE)
        opened.remove("cohort", "c")
        opened.compact(keep_days=0)
        assert planned.read(COVERAGE).equals(before)
        commit(writer, "test", lambda _: [Change(SAMPLES, files=[unsaved])])
        assert rows(opened, "select cohort from samples where sample_id = 'orphan'") == [("c",)]

        # A writer that has slept past its lease finds its files gone, and must not commit them.
        unsaved = orphan(writer.location)
        (path,) = Path(opened.uri, "leases").iterdir()
        os.utime(path, (0, 0))
        monkeypatch.setattr(lease, "_touched", time.time() - leases.LIFE_SECONDS)
        time.sleep(0.02)
        opened.compact(keep_days=0)
        assert not Path(opened.uri, "tables/samples", unsaved.path).exists()
        with pytest.raises(lake.LakeError, match="out of touch"):
            commit(writer, "test", lambda _: [Change(SAMPLES, files=[unsaved])])
    assert opened.verify().faults == []


def test_compact_trims_logs_and_an_idle_handle_catches_up(tmp_path):
    idle, busy = (Store(Location.parse(tmp_path)) for _ in range(2))
    idle.location.create()

    def put(store, name):
        row = SAMPLES.from_records([{"cohort": "c", "sample_id": name}])
        return commit(store, "test", lambda _: [Change(SAMPLES, rows=row)])

    put(idle, "first")
    for number in range(105):
        put(busy, str(number))
    lake.open(tmp_path).compact(keep_days=0)
    assert len(list(tmp_path.glob("tables/*/_delta_log/*.json"))) < 30
    assert len(put(idle, "last").read(SAMPLES)) == 107
    assert len(Store(idle.location).snapshot().read(SAMPLES)) == 107


def test_a_commit_whose_answer_is_lost_is_not_made_twice(bucket, monkeypatch):
    store = Store(Location.parse(f"{bucket}/lost-answer"))
    store.location.create()
    pin = commits._pin

    def unanswered(*arguments):
        pin(*arguments)
        raise ConnectionResetError

    monkeypatch.setattr(commits, "_pin", unanswered)
    row = SAMPLES.conform(pa.table({"cohort": ["c"], "sample_id": ["a"], "subject": ["p"]}))
    snapshot = commit(store, "test", lambda _: [Change(SAMPLES, rows=row)])
    assert (snapshot.number, len(snapshot.read(SAMPLES))) == (1, 1)
