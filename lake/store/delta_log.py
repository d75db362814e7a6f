"""One Delta table's transaction log: its files at a version, and commits that never merge."""

from __future__ import annotations

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from lake.store.files import DataFile
from lake.store.location import Location
from lake.store.tables import Key, Table

_LOG = "_delta_log"
# By default Delta retries a lost race by appending on top of the winner, which doubles rows.
_ONE_TRY = CommitProperties(max_commit_retries=0)
# Snapshots pin old versions, so Delta must not expire their log entries.
_KEEP_LOGS = PostCommitHookProperties(cleanup_expired_logs=False)


class LostRace(Exception):
    """Another writer took the version that this commit needed."""


class FileIndex:
    """A table's files at one version, searchable by their key ranges."""

    def __init__(self, table: Table, actions: pa.Table | None = None) -> None:
        self._table = table
        self._lookups: dict[tuple[str, ...], dict[tuple[str, ...] | None, list[DataFile]]] = {}
        columns = {"path": "path", "size": "size_bytes", "rows": "num_records"} | {
            f"{side}.{name}": f"{'partition' if name in table.partition_by else side}.{name}"
            for name in table.key
            for side in ("min", "max")
        }
        self.ranges = pa.table(
            {new: actions[old] if actions else pa.nulls(0) for new, old in columns.items()}
        )
        """One row a file: its path, size and rows, and `min.NAME` and `max.NAME` of the key."""

    def holding(self, key: Key) -> list[DataFile]:
        """The files that may hold rows with `key`. Asking for every unit in turn is linear."""
        names = tuple(key)
        if names not in self._lookups:
            self._lookups[names] = defaultdict(list)
            for file in self.overlapping([{}]):
                self._lookups[names][file.only_key(names)].append(file)
        lookup = self._lookups[names]
        return lookup.get(tuple(key.values()), []) + [
            file
            for file in lookup.get(None, [])
            if all(file.lowest[name] <= value <= file.highest[name] for name, value in key.items())
        ]

    def overlapping(self, keys: Sequence[Key]) -> list[DataFile]:
        """The files that may hold rows with any of `keys`, which all name the same columns."""
        if not len(self.ranges) or not keys:
            return []
        ranges = self.ranges
        for name in keys[0]:
            values = [key[name] for key in keys]
            ranges = ranges.filter(
                pc.and_(
                    pc.less_equal(ranges[f"min.{name}"], max(values)),
                    pc.greater_equal(ranges[f"max.{name}"], min(values)),
                )
            )
        return [
            DataFile(
                file["path"],
                file["size"],
                file["rows"],
                {name: file[f"min.{name}"] for name in self._table.key},
                {name: file[f"max.{name}"] for name in self._table.key},
            )
            for file in ranges.to_pylist()
        ]


class DeltaLog:
    """Version 0 is always the empty table, whether or not it has been created yet."""

    def __init__(self, location: Location, table: Table) -> None:
        self._location = location
        self._table = table
        self._folder = location.path("tables", table.name)
        self._uri, self._options = location.delta_address("tables", table.name)
        self._handle: DeltaTable | None = None
        self._ranged = [name for name in table.key if name not in table.partition_by]

    def latest_version(self) -> int:
        if self._handle is not None:
            self._handle.update_incremental()
        elif self._location.has(f"{self._folder}/{_LOG}"):
            try:
                self._handle = DeltaTable(self._uri, storage_options=self._options)
            except TableNotFoundError:  # Its creator has made the folder and nothing else yet.
                return 0
        return self._handle.version() if self._handle else 0

    def _at(self, version: int) -> DeltaTable:
        if self._handle is None:
            self._handle = DeltaTable(self._uri, version, self._options)
        elif self._handle.version() != version:
            self._handle.load_as_version(version)
        return self._handle

    def files(self, version: int) -> FileIndex:
        if version == 0:
            return FileIndex(self._table)
        return FileIndex(self._table, pa.table(self._at(version).get_add_actions(flatten=True)))

    def added_after(self, version: int) -> Iterator[str]:
        """The path of every file that a later commit added, even if another has removed it."""

        def read(number: int) -> list[str]:
            with self._location.filesystem.open_input_stream(self._entry(number)) as stream:
                actions = map(json.loads, stream.read().splitlines())
            return [unquote(action["add"]["path"]) for action in actions if "add" in action]

        with ThreadPoolExecutor(16) as pool:
            for paths in pool.map(read, range(version + 1, self.latest_version() + 1)):
                yield from paths

    @staticmethod
    def holds(path: str) -> bool:
        """Whether a path, relative to the table's folder, is part of the log."""
        return path.startswith(f"{_LOG}/")

    @staticmethod
    def entries_before(version: int, paths: Iterable[str]) -> list[str]:
        """The log entries among `paths` that `version` and later ones do without."""
        named = (re.match(rf"{_LOG}/(\d{{20}})\.", path) for path in paths)
        numbers = {match.string: int(match[1]) for match in named if match}
        checkpoints = (n for path, n in numbers.items() if path.endswith(".checkpoint.parquet"))
        first = max((number for number in checkpoints if number <= version), default=0)
        return [path for path, number in numbers.items() if number < first]

    def _entry(self, version: int) -> str:
        return f"{self._folder}/{_LOG}/{version:020}.json"

    def revert_to(self, version: int) -> int:
        """Undo any commits after `version`, and return the newest version, which now equals it."""
        latest = self.latest_version()
        if latest == version:
            return version
        with self._racing_for(latest + 1):
            self._at(latest).restore(
                version, commit_properties=_ONE_TRY, post_commithook_properties=_KEEP_LOGS
            )
        self._location.make_durable(self._entry(latest + 1))
        return latest + 1

    def commit(self, version: int, added: Sequence[DataFile], removed: Sequence[DataFile]) -> int:
        """Write the version after `version`, or raise LostRace if it is taken."""
        if self._handle is None and version == 0:
            self._create()
        now = int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [
            RemoveAction(file.path, True, now, file.size, file.partition(self._table))
            for file in removed
        ]
        actions += [
            AddAction(
                file.path, file.size, file.partition(self._table), now, True, self._statistics(file)
            )
            for file in added
        ]
        with self._racing_for(version + 1):
            self._at(version).create_write_transaction(
                actions,
                "append",
                self._table.schema,
                list(self._table.partition_by),
                commit_properties=_ONE_TRY,
                post_commithook_properties=_KEEP_LOGS,
            )
        self._location.make_durable(self._entry(version + 1))
        return version + 1

    @contextmanager
    def _racing_for(self, version: int) -> Iterator[None]:
        """Delta reports a lost race and a full disk as the same kind of error."""
        try:
            yield
        except CommitFailedError as error:
            if self.latest_version() >= version:
                raise LostRace from error
            raise

    def _create(self) -> None:
        self._location.make_folder(self._folder)
        try:
            self._handle = DeltaTable.create(
                self._uri,
                self._table.schema,
                partition_by=list(self._table.partition_by),
                name=self._table.name,
                description=self._table.meaning,
                # Otherwise the log holds empty statistics for every other column of every file.
                configuration={"delta.dataSkippingStatsColumns": ",".join(self._ranged)},
                storage_options=self._options,
                commit_properties=_ONE_TRY,
            )
        except DeltaError as error:
            if DeltaTable.is_deltatable(self._uri, self._options):
                raise LostRace from error
            raise
        self._location.make_durable(self._entry(0))

    def _statistics(self, file: DataFile) -> str:
        names = self._ranged
        return json.dumps(
            {
                "numRecords": file.rows,
                "minValues": {name: file.lowest[name] for name in names},
                "maxValues": {name: file.highest[name] for name in names},
                "nullCount": dict.fromkeys(names, 0),
            }
        )
