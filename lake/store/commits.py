"""Changing several tables at once.

Delta has no transaction across tables. A writer therefore commits to each table and then appends
a row to `snapshots` that pins the new versions; only that row makes them visible. Each step
needs the next free version, so of two racing writers one wins and the other starts again. A
writer that finds a table ahead of its pin first reverts the table to the pin, which discards the
work of a crashed or losing writer. No lock is needed, because a pinned version never changes.
"""

from __future__ import annotations

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from lake.errors import LakeError
from lake.store.delta_log import LostRace
from lake.store.files import DataFile, Rows, write_sorted
from lake.store.schemas import SNAPSHOTS
from lake.store.snapshots import Snapshot, Store
from lake.store.tables import Key, Table

_ATTEMPTS = 60
# A partition's small files are merged once there are this many, so that the number of files
# follows the data and not the number of commits.
_MOST_SMALL_FILES = 16
_SMALL_FILE_ROWS = 100_000


@dataclass(frozen=True)
class Change:
    """Remove the rows that have any key in `remove`, then add `rows` and `files`."""

    table: Table
    remove: Sequence[Key] = ()
    rows: pa.Table | None = None
    files: Sequence[DataFile] = ()


def update(
    table: Table,
    key: Sequence[str],
    stored: Iterable[dict[str, Any]],
    wanted: Iterable[dict[str, Any]],
) -> list[Change]:
    """Replace the rows of each `key` value in `wanted`, if they differ from the stored ones."""

    def grouped(records: Iterable[dict[str, Any]]) -> dict[tuple[str, ...], list[dict[str, Any]]]:
        groups = defaultdict(list)
        for record in records:
            groups[tuple(record[name] for name in key)].append(record)
        return groups

    before = grouped(stored)
    changed = {values: rows for values, rows in grouped(wanted).items() if before[values] != rows}
    if not changed:
        return []
    remove = [dict(zip(key, values, strict=True)) for values in changed if before[values]]
    return [Change(table, remove, table.from_records(r for rows in changed.values() for r in rows))]


def commit(store: Store, operation: str, build: Callable[[Snapshot], Sequence[Change]]) -> Snapshot:
    """Apply the changes that `build` derives from the newest snapshot, all or none.

    `build` is called again whenever another writer gets in first, and gives at most one change
    for a table. Returns the new snapshot, or the newest one if nothing had to change.
    """
    touched: dict[str, Change] = {}
    for attempt in range(_ATTEMPTS):
        base = store.snapshot()
        changes = {change.table.name: change for change in build(base)}
        try:
            versions = dict(base.versions)
            # A lost attempt may have left its commit at the head of a table, where outside Delta
            # readers would see it. An empty change reverts that.
            for name, change in sorted((touched | changes).items()):
                touched[name] = Change(change.table)
                if version := _apply(base, change):
                    versions[name] = version
            return base if versions == base.versions else _pin(base, operation, versions)
        except LostRace:
            time.sleep(random.uniform(0, min(0.05 * 2**attempt, 5)))
    raise LakeError(f"{store.location.uri}: gave up after {_ATTEMPTS} conflicts with other writers")


def _apply(base: Snapshot, change: Change) -> int:
    """Commit a change on top of the table's pinned content, and return the new version."""
    added, removed = _rewrite(base, change)
    log = base.store.log(change.table)
    # Reverting on behalf of an outdated snapshot would hide the winner from outside readers.
    if base.store.snapshot().number != base.number:
        raise LostRace
    version = log.revert_to(base.version(change.table))
    return log.commit(version, added, removed) if added or removed else version


def _pin(base: Snapshot, operation: str, versions: dict[str, int]) -> Snapshot:
    row = {
        "snapshot": base.number + 1,
        "committed_at": datetime.now(UTC),
        "operation": operation,
        "versions": json.dumps(versions, sort_keys=True),
    }
    added, removed = _rewrite(base, Change(SNAPSHOTS, rows=SNAPSHOTS.from_records([row])))
    number = base.store.log(SNAPSHOTS).commit(base.number, added, removed)
    return Snapshot(base.store, number, versions)


def _rewrite(base: Snapshot, change: Change) -> tuple[list[DataFile], list[DataFile]]:
    """Write the files that a change needs. Returns the files to add and the files to remove."""
    table, location = change.table, base.store.location
    added, removed = list(change.files), []

    def read(files: Sequence[DataFile]) -> pa.Table:
        return Rows(location, table.name, tuple(files), {}).read()

    names = list(change.remove[0]) if change.remove else []
    doomed = {tuple(key[name] for name in names) for key in change.remove}
    keys = pa.Table.from_pylist(list(change.remove), table.project(names))
    for file in base.files(table).overlapping(change.remove):
        if only := file.only_key(names):
            if only in doomed:
                removed.append(file)
            continue
        rows = read([file])
        numbered = rows.select(names).append_column("row", pa.arange(0, len(rows)))
        kept = numbered.join(keys, names, join_type="left anti")["row"]
        if len(kept) < len(rows):
            removed.append(file)
            added += write_sorted(location, table, rows.take(kept))

    if change.rows is not None:
        added += write_sorted(location, table, change.rows)

    if added and not table.bulk:
        gone = {file.path for file in removed}
        small = defaultdict(list)
        for file in base.files(table).overlapping([{}]):
            if file.rows < _SMALL_FILE_ROWS and file.path not in gone:
                small[tuple(file.partition(table).values())].append(file)
        for files in small.values():
            if len(files) >= _MOST_SMALL_FILES:
                removed += files
                added += write_sorted(location, table, read(files))
    return added, removed
