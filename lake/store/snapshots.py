"""Reading the lake as of one commit, with all tables consistent with each other."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from lake.store.datasets import PrunedDataset
from lake.store.delta_log import DeltaLog, FileIndex
from lake.store.files import Rows
from lake.store.leases import Lease
from lake.store.location import Location
from lake.store.schemas import SNAPSHOTS
from lake.store.tables import Key, Table

Result = TypeVar("Result")


class Store:
    """A lake's tables. It keeps their logs open, so each commit reads only what is new."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._logs: dict[str, DeltaLog] = {}
        self._newest = Snapshot(self, 0, {})
        self._lease: Lease | None = None
        self.commits = 0
        """How many snapshots were made through this object."""
        self.failing_since: float | None = None
        """When commits began to fail, so that one outage is waited for once."""

    @contextmanager
    def lease(self) -> Iterator[Lease]:
        """Hold it from before reading the snapshot that a write rests on, until the commit."""
        if self._lease:
            yield self._lease
            return
        try:
            with Lease(self.location, self.snapshot().number) as self._lease:
                yield self._lease
        finally:
            self._lease = None

    def log(self, table: Table) -> DeltaLog:
        if table.name not in self._logs:
            self._logs[table.name] = DeltaLog(self.location, table)
        return self._logs[table.name]

    def snapshot(self) -> Snapshot:
        """The newest snapshot. Its number is the Delta version of the `snapshots` table."""
        number = self.log(SNAPSHOTS).latest_version()
        if number != self._newest.number:
            newest = self._find(number, among=number)
            assert newest
            self._newest = newest
        return self._newest

    def snapshot_at(self, number: int) -> Snapshot | None:
        """An earlier snapshot, unless `compact` has let it go."""
        return self._find(number, among=self.snapshot().number)

    def _find(self, number: int, among: int) -> Snapshot | None:
        key: dict[str, Any] = {"snapshot": number}
        rows = Snapshot(self, among, {}).rows(SNAPSHOTS, key).read().to_pylist()
        return Snapshot(self, number, json.loads(rows[0]["versions"])) if rows else None


@dataclass(frozen=True)
class Snapshot:
    store: Store
    number: int
    versions: Mapping[str, int]
    _indexes: dict[str, FileIndex] = field(default_factory=dict)

    def version(self, table: Table) -> int:
        return self.number if table.name == SNAPSHOTS.name else self.versions.get(table.name, 0)

    def files(self, table: Table) -> FileIndex:
        if table.name not in self._indexes:
            self._indexes[table.name] = self.store.log(table).files(self.version(table))
        return self._indexes[table.name]

    def untouched(self) -> Snapshot:
        """The same, with no table read yet."""
        return Snapshot(self.store, self.number, self.versions)

    def versions_read(self) -> dict[str, int]:
        return {name: self.versions.get(name, 0) for name in sorted(self._indexes)}

    def dataset(self, table: Table) -> ds.Dataset:
        return PrunedDataset(self.store.location, table, self.files(table))

    def rows(self, table: Table, key: Key) -> Rows:
        files = tuple(self.files(table).holding(key))
        return Rows(self.store.location, table.name, files, key)

    def read(self, table: Table, **key: str) -> pa.Table:
        """The rows that have `key`, sorted by the table's key."""
        condition = pc.scalar(True)
        for name, value in key.items():
            condition &= pc.field(name) == value
        rows = self.dataset(table).scanner(filter=condition).to_table()
        return rows.sort_by([(name, "ascending") for name in table.key])

    def records(self, table: Table, **key: str) -> list[dict[str, Any]]:
        return list(self.read(table, **key).to_pylist())


class Derived(Generic[Result]):
    """A function of a snapshot, which runs again only if a table that it read has changed.

    A writer that took longer than the gaps between a refresh's commits would never win otherwise.
    """

    def __init__(self, derive: Callable[[Snapshot], Result]) -> None:
        self._derive = derive
        self._last: tuple[Snapshot, Result] | None = None

    def __call__(self, snapshot: Snapshot) -> Result:
        if self._last:
            earlier, result = self._last
            if all(snapshot.versions.get(n, 0) == v for n, v in earlier.versions_read().items()):
                return result
        own = snapshot.untouched()
        self._last = own, self._derive(own)
        return self._last[1]
