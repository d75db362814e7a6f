import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable

import lake
from lake.store import commits
from lake.store.commits import Change, commit
from lake.store.location import FORMAT_VERSION, Location
from lake.store.schemas import SAMPLES, SNAPSHOTS, UNITS
from lake.store.snapshots import Store


def open_store(uri):
    store = Store(Location.parse(uri))
    store.location.create()
    return store


def put(store, *names, subject=None):
    """Insert or replace samples, and a row for each in a second, partitioned table."""
    samples = [{"cohort": "c", "sample_id": name} for name in names]
    units = [{"stage": "s", "unit": name} for name in names]
    changes = [
        Change(SAMPLES, samples, SAMPLES.from_records(k | {"subject": subject} for k in samples)),
        Change(UNITS, units, UNITS.from_records(k | {"fingerprint": "f"} for k in units)),
    ]
    return commit(store, "test", lambda _: changes)


def names_in(snapshot):
    names = snapshot.read(SAMPLES)["sample_id"].to_pylist()
    assert snapshot.read(UNITS)["unit"].to_pylist() == names
    return names


def seen_from_outside(store):
    uri, options = store.location.delta_address("tables", "samples")
    table = DeltaTable(uri, storage_options=options)
    return sorted(pa.table(table.scan())["sample_id"].to_pylist())


def test_rows_are_replaced_by_key_and_old_snapshots_stay(lake_uri):
    store = open_store(lake_uri)
    before = put(store, "a", "b", "c", subject="old")
    put(store, "b", "d", subject="new")
    after = open_store(lake_uri).snapshot()
    assert after.read(SAMPLES)["subject"].to_pylist() == ["old", "new", "old", "new"]
    assert names_in(after) == seen_from_outside(store) == ["a", "b", "c", "d"]
    assert names_in(before) == ["a", "b", "c"]


@pytest.mark.parametrize("earlier", [[], ["a", "b"]])
def test_a_crash_before_the_snapshot_changes_nothing(lake_uri, monkeypatch, earlier):
    put(open_store(lake_uri), *earlier)

    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(commits, "_pin", crash)
        put(open_store(lake_uri), "b", "lost", subject="lost")

    store = open_store(lake_uri)
    assert names_in(store.snapshot()) == earlier
    after = put(store, "z")
    assert names_in(after) == seen_from_outside(store) == [*earlier, "z"]
    assert "lost" not in after.read(SAMPLES)["subject"].to_pylist()


def write_and_watch(uri, writer):
    store = open_store(uri)
    for number in range(6):
        put(store, f"{writer}{number}", "shared")
        names_in(store.snapshot())


def test_racing_writers_lose_and_double_nothing(lake_uri):
    with ProcessPoolExecutor(3, mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(write_and_watch, [lake_uri] * 3, "abc"))
    store = open_store(lake_uri)
    expected = [f"{writer}{number}" for writer in "abc" for number in range(6)] + ["shared"]
    assert names_in(store.snapshot()) == seen_from_outside(store) == expected


def test_many_commits_leave_few_files_and_pass_a_checkpoint(tmp_path):
    store = open_store(tmp_path)
    names = [f"{number:03}" for number in range(105)]
    for name in names:
        put(store, name)
    snapshot = open_store(tmp_path).snapshot()
    assert names_in(snapshot) == names
    assert snapshot.read(SNAPSHOTS)["snapshot"].to_pylist() == list(range(1, 106))
    assert all(len(snapshot.files(t).overlapping([{}])) <= 17 for t in (SAMPLES, UNITS, SNAPSHOTS))


def test_rows_that_break_their_declaration_are_refused(tmp_path):
    with pytest.raises(ValueError, match="repeat the key"):
        put(open_store(tmp_path), "a", "a")
    with pytest.raises(ValueError, match="null"):
        SAMPLES.from_records([{"cohort": "c"}])
    with pytest.raises(ValueError, match="subject"):
        SAMPLES.conform(pa.table({"cohort": ["c"], "sample_id": ["a"]}))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "strainlake.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(lake.InputError, match="upgrade strainlake"):
        lake.open(tmp_path)


@pytest.mark.parametrize("name", ["my lake", "läke 湖", "it's", "a=b&c+d", "100%", "a:b*{c}"])
def test_a_lake_can_have_an_awkward_path(lake_uri, name):
    store = open_store(f"{lake_uri}/{name}")
    put(store, "a")
    assert names_in(open_store(f"{lake_uri}/{name}").snapshot()) == ["a"]


@pytest.mark.parametrize(
    "uri", ["a%41", "gs://bucket/lake", "s3://", "s3://b/a#1", "s3://b/a/../c", ""]
)
def test_an_address_that_cannot_hold_a_lake_is_refused(uri):
    with pytest.raises(lake.InputError):
        lake.open(uri)
