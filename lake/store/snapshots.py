"""Reading the lake as of one commit, with all tables consistent with each other."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from lake.store.delta_log import DeltaLog, FileIndex
from lake.store.files import Rows
from lake.store.location import Location
from lake.store.schemas import SNAPSHOTS
from lake.store.tables import Key, Table


class Store:
    """A lake's tables. It keeps their logs open, so each commit reads only what is new."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._logs: dict[str, DeltaLog] = {}
        self._newest = Snapshot(self, 0, {})

    def log(self, table: Table) -> DeltaLog:
        if table.name not in self._logs:
            self._logs[table.name] = DeltaLog(self.location, table)
        return self._logs[table.name]

    def snapshot(self) -> Snapshot:
        """The newest snapshot. Its number is the Delta version of the `snapshots` table."""
        number = self.log(SNAPSHOTS).latest_version()
        if number != self._newest.number:
            key: dict[str, Any] = {"snapshot": number}
            (row,) = Snapshot(self, number, {}).rows(SNAPSHOTS, key).read().to_pylist()
            self._newest = Snapshot(self, number, json.loads(row["versions"]))
        return self._newest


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

    def dataset(self, table: Table) -> ds.Dataset:
        return self.store.log(table).dataset(self.version(table))

    def rows(self, table: Table, key: Key) -> Rows:
        files = tuple(self.files(table).holding(key))
        return Rows(self.store.location, table.name, files, key)

    def read(self, table: Table, **key: str) -> pa.Table:
        """The rows that have `key`, sorted by the table's key."""
        condition = pc.scalar(True)
        for name, value in key.items():
            condition &= pc.field(name) == value
        rows = self.dataset(table).to_table(filter=condition)
        return rows.sort_by([(name, "ascending") for name in table.key])

    def records(self, table: Table, **key: str) -> list[dict[str, Any]]:
        return list(self.read(table, **key).to_pylist())
