"""Merging a table's small files, without changing its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lake.store.commits import Change, commit
from lake.store.files import DataFile, Rows, write_sorted
from lake.store.schemas import SNAPSHOTS, TABLES
from lake.store.snapshots import Snapshot, Store
from lake.store.tables import Table

_MOST_ROWS = 1_000_000


def merge_small_files(store: Store) -> int:
    """Return how many files fewer the lake has."""
    tables = (t for t in TABLES.values() if t is not SNAPSHOTS and (t.mergeable or not t.bulk))
    return sum(_merge(store, table) for table in tables)


def _merge(store: Store, table: Table) -> int:
    """The writing comes before the commit, so that a busy refresh cannot make it start again."""
    location, saved = store.location, 0
    with store.lease():
        swaps = [
            (files, write_sorted(location, table, Rows(location, table.name, files, {}).read()))
            for files in _neighbours(table, store.snapshot().files(table).overlapping([{}]))
        ]

        def build(snapshot: Snapshot) -> list[Change]:
            nonlocal saved
            live = set(snapshot.files(table).ranges["path"].to_pylist())
            valid = [swap for swap in swaps if all(file.path in live for file in swap[0])]
            old, new = ([file for swap in valid for file in swap[side]] for side in range(2))
            saved = len(old) - len(new)
            return [Change(table, files=new, merged=old)] if valid else []

        if swaps:
            commit(store, "compact", build)
    return saved


def _neighbours(table: Table, files: Sequence[DataFile]) -> Iterator[tuple[DataFile, ...]]:
    partitions: dict[tuple[str, ...], list[list[DataFile]]] = defaultdict(list)
    rows: dict[tuple[str, ...], int] = {}
    for file in sorted(files, key=lambda file: [file.lowest[name] for name in table.key]):
        if file.rows <= _MOST_ROWS // 2:
            partition = tuple(file.partition(table).values())
            if rows.get(partition, _MOST_ROWS) + file.rows > _MOST_ROWS:
                partitions[partition].append([])
                rows[partition] = 0
            partitions[partition][-1].append(file)
            rows[partition] += file.rows
    return (tuple(group) for groups in partitions.values() for group in groups if len(group) > 1)
