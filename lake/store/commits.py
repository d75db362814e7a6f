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
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from deltalake.exceptions import DeltaError

from lake.errors import LakeError, one_line
from lake.store.delta_log import LostRace
from lake.store.files import DataFile, Rows, write_sorted
from lake.store.schemas import SNAPSHOTS
from lake.store.snapshots import Snapshot, Store
from lake.store.tables import Key, Table

_ATTEMPTS = 100
_OUTAGE_SECONDS = 120
_REFUSAL = re.compile(r"StorageFull|Insufficient ?Storage|Quota|Access.?Denied|Forbidden", re.I)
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
    merged: Sequence[DataFile] = ()
    """Files to remove whole, because `files` have their rows."""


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


def joined(changes: Iterable[Change]) -> list[Change]:
    """One change a table, as `commit` takes them."""
    by_table: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        by_table[change.table.name].append(change)
    return [
        Change(
            its[0].table,
            [key for change in its for key in change.remove],
            pa.concat_tables([its[0].table.schema.empty_table(), *(c.rows for c in its if c.rows)]),
            [file for change in its for file in change.files],
        )
        for its in by_table.values()
    ]


def commit(
    store: Store,
    operation: str,
    build: Callable[[Snapshot], Sequence[Change]],
    forget: Sequence[int] = (),
) -> Snapshot:
    """Apply the changes that `build` derives from the newest snapshot, all or none.

    `build` is called again whenever another writer gets in first, and gives at most one change
    for a table. `forget` lists earlier snapshots to drop. Returns the new snapshot, or the newest
    one if nothing had to change.
    """
    touched: dict[str, Change] = {}
    ours: Snapshot | None = None
    with store.lease() as lease:
        for attempt in range(_ATTEMPTS):
            try:
                # A pin can succeed although its answer is lost.
                found = store.snapshot_at(ours.number) if ours else None
                if not (ours and found and found.versions == ours.versions and not forget):
                    base = store.snapshot()
                    versions = _apply_all(base, build(base), touched)
                    if versions == base.versions and not forget:
                        return base
                    lease.check()
                    ours = Snapshot(store, base.number + 1, versions)
                    _pin(base, operation, versions, forget)
                store.commits, store.failing_since = store.commits + 1, None
                return ours
            except LostRace:
                pass
            except (OSError, DeltaError) as error:
                store.failing_since = since = store.failing_since or time.monotonic()
                if _is_final(store, error) or time.monotonic() > since + _OUTAGE_SECONDS:
                    raise LakeError(
                        f"{store.location.uri}: cannot be written, and stays as it was at its last "
                        f"commit ({one_line(error)})"
                    ) from error
            time.sleep(random.uniform(0, min(0.05 * 2**attempt, 5)))
    raise LakeError(f"{store.location.uri}: gave up after {_ATTEMPTS} conflicts with other writers")


def _is_final(store: Store, error: Exception) -> bool:
    """A server that is away may be back in a moment. One that says no will say it again."""
    return store.location.is_local or bool(_REFUSAL.search(str(error)))


def _apply_all(
    base: Snapshot, changes: Sequence[Change], touched: dict[str, Change]
) -> dict[str, int]:
    """Return the versions to pin. `touched` gathers an empty change for each table on the way.

    A lost attempt may have left its commit at the head of a table, where outside Delta readers
    would see it. An empty change reverts that.
    """
    versions = dict(base.versions)
    for name, change in sorted((touched | {its.table.name: its for its in changes}).items()):
        touched[name] = Change(change.table)
        if version := _apply(base, change):
            versions[name] = version
    return versions


def _apply(base: Snapshot, change: Change) -> int:
    """Commit a change on top of the table's pinned content, and return the new version."""
    added, removed = _rewrite(base, change)
    log = base.store.log(change.table)
    # Reverting on behalf of an outdated snapshot would hide the winner from outside readers.
    if base.store.snapshot().number != base.number:
        raise LostRace
    version = log.revert_to(base.version(change.table))
    return log.commit(version, added, removed) if added or removed else version


def _pin(base: Snapshot, operation: str, versions: dict[str, int], forget: Sequence[int]) -> None:
    row = {
        "snapshot": base.number + 1,
        "committed_at": datetime.now(UTC),
        "operation": operation,
        "versions": json.dumps(versions, sort_keys=True),
    }
    keys: list[dict[str, Any]] = [{"snapshot": number} for number in forget]
    added, removed = _rewrite(base, Change(SNAPSHOTS, keys, SNAPSHOTS.from_records([row])))
    base.store.log(SNAPSHOTS).commit(base.number, added, removed)


class _Doomed:
    """The keys that a change removes, by the columns that they name."""

    def __init__(self, table: Table, keys: Sequence[Key]) -> None:
        self._table = table
        self.keys: dict[tuple[str, ...], dict[tuple[str, ...], Key]] = defaultdict(dict)
        for key in keys:
            self.keys[tuple(key)][tuple(key.values())] = key
        self.columns = sorted({name for names in self.keys for name in names})
        self._tables = {
            names: pa.Table.from_pylist(list(its.values()), table.project(names))
            for names, its in self.keys.items()
        }

    def files_in(self, base: Snapshot) -> Iterable[DataFile]:
        found = (base.files(self._table).overlapping([*its.values()]) for its in self.keys.values())
        return {file.path: file for files in found for file in files}.values()

    def has_all_of(self, file: DataFile, names: tuple[str, ...]) -> bool | None:
        """None if only its rows can tell."""
        only = file.only_key(names)
        return only in self.keys[names] if only else None

    def survivors(self, rows: pa.Table) -> pa.ChunkedArray:
        rows = rows.append_column("row", pa.arange(0, len(rows)))
        for names, keys in self._tables.items():
            rows = rows.join(keys, list(names), join_type="left anti")
        return rows["row"]


def _rewrite(base: Snapshot, change: Change) -> tuple[list[DataFile], list[DataFile]]:
    """Write the files that a change needs. Returns the files to add and the files to remove."""
    table, location = change.table, base.store.location
    added, removed = list(change.files), list(change.merged)

    def read(files: Sequence[DataFile], columns: Sequence[str] | None = None) -> pa.Table:
        return Rows(location, table.name, tuple(files), {}).read(columns)

    doomed = _Doomed(table, change.remove)
    for file in doomed.files_in(base):
        verdicts = {doomed.has_all_of(file, names) for names in doomed.keys}
        if True in verdicts:
            removed.append(file)
        elif None in verdicts:
            kept = doomed.survivors(read([file], doomed.columns))
            if len(kept) < file.rows:
                removed.append(file)
                added += write_sorted(location, table, read([file]).take(kept))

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
