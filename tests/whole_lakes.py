"""Copying a lake, and reading all that it holds."""

from pyarrow import fs

import lake
from lake.store.location import Location
from lake.store.schemas import TABLES
from lake.store.snapshots import Store

HISTORY = ("runs", "snapshots")


def contents(uri):
    """Every table but the lake's own history, sorted by key."""
    snapshot = Store(Location.parse(uri)).snapshot()
    return {name: snapshot.read(table) for name, table in TABLES.items() if name not in HISTORY}


def assert_same(uri, expected):
    found = contents(uri)
    assert [name for name in expected if not found[name].equals(expected[name])] == []
    assert lake.open(uri).verify().faults == []


def copy_lake(folder, uri):
    target = Location.parse(uri)
    target.make_folder(target.path())
    fs.copy_files(
        str(folder),
        target.path(),
        source_filesystem=fs.LocalFileSystem(),
        destination_filesystem=target.filesystem,
        use_threads=False,
    )
    return lake.open(uri)


def data_files(uri):
    """The Parquet files that are stored, and those of them that the lake uses."""
    location = Location.parse(uri)
    snapshot = Store(location).snapshot()
    stored = {f.path for f in location.files_under("tables") if "/_delta_log/" not in f.path}
    used = {
        location.path("tables", name, path)
        for name, table in TABLES.items()
        for path in snapshot.files(table).ranges["path"].to_pylist()
    }
    return stored, used
