"""Deleting the files that neither a kept snapshot nor a live writer has a use for."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow.compute as pc
from pyarrow import fs

from lake.errors import LakeError
from lake.store.commits import Change, commit
from lake.store.leases import LIFE_SECONDS
from lake.store.location import Location
from lake.store.schemas import SNAPSHOTS, TABLES
from lake.store.snapshots import Snapshot, Store
from lake.store.tables import Table

_ORPHAN_SECONDS = 24 * 3600
_THREADS = 16


def sweep(store: Store, keep_seconds: float) -> tuple[int, int]:
    """Keep the lake as it was at any time in the last `keep_seconds`. Returns (files, bytes) gone.

    A writer takes its lease before it reads a snapshot or writes a file. So one that the list of
    leases misses has either finished, and is in the snapshots that are read afterwards, or has
    not begun, and will use only newer files and snapshots than those that are swept.
    """
    location = store.location
    with store.lease() as lease:
        now, writers = lease.others()
        cutoff = min(
            # The margin is for a writer whose clock is ahead of the store's.
            [now - min(keep_seconds, _ORPHAN_SECONDS), *(w.since - LIFE_SECONDS for w in writers)]
        )
        rows = store.snapshot().read(SNAPSHOTS)
        numbers = rows["snapshot"].to_pylist()
        if not numbers:
            return 0, 0
        horizon = datetime.fromtimestamp(max(now - keep_seconds, 0), UTC)
        past = rows.filter(pc.field("committed_at") <= horizon)["snapshot"].to_pylist()
        first = min(max(past, default=0), lease.snapshot, *(w.snapshot for w in writers))
        oldest = store.snapshot_at(max(first, numbers[0]))
        if oldest is None:  # Another sweep has got further.
            return 0, 0

        def tidy() -> None:
            # An empty change reverts what a crashed writer left at the head of its table.
            empty = [Change(table) for table in TABLES.values() if table is not SNAPSHOTS]
            commit(store, "compact", lambda _: empty)
            if forgotten := [number for number in numbers if number < oldest.number]:
                commit(store, "compact", lambda _: [], forget=forgotten)

        tidied = False
        with suppress(LakeError):  # A full disk has room for these commits only afterwards.
            tidy()
            tidied = True
        sizes = _delete(location, (f for f in _partial_objects(location) if _before(f, cutoff)))
        for table in TABLES.values():
            unused = _unused(oldest, table, cutoff)
            lease.check()
            sizes += _delete(location, unused)
        if not tidied:
            tidy()
    return len(sizes), sum(sizes)


def _unused(oldest: Snapshot, table: Table, cutoff: float) -> list[fs.FileInfo]:
    store, version = oldest.store, oldest.version(table)
    log, start = store.log(table), len(store.location.path("tables", table.name)) + 1
    files = {file.path[start:]: file for file in store.location.files_under("tables", table.name)}
    data = {
        path: file
        for path, file in files.items()
        if path.endswith(".parquet") and not log.holds(path) and _before(file, cutoff)
    }
    for snapshot in (oldest, store.snapshot()) if data else ():
        for path in snapshot.files(table).ranges["path"].to_pylist():
            data.pop(path, None)
    for path in log.added_after(version) if data else ():
        data.pop(path, None)
    return [*data.values(), *(files[path] for path in log.entries_before(version, files))]


def _partial_objects(location: Location) -> list[fs.FileInfo]:
    return [file for file in location.files_under("objects") if file.extension == "partial"]


def _before(file: fs.FileInfo, cutoff: float) -> bool:
    return bool(file.mtime.timestamp() < cutoff)


def _delete(location: Location, files: Iterable[fs.FileInfo]) -> list[int]:
    sizes = {file.path: file.size for file in files}
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(location.discard, sizes))
    return list(sizes.values())
