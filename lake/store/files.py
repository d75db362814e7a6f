"""Writing and reading a table's Parquet files."""

from __future__ import annotations

import itertools
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lake.store.location import Location
from lake.store.schemas import TABLES
from lake.store.tables import Key, Table

_SHARED_GROUP_ROWS = 1 << 15
"""In a file of many units, finding one unit's rows costs a row group."""


@dataclass(frozen=True)
class DataFile:
    """A Parquet file, as the Delta log describes it."""

    path: str
    """Relative to the table's folder."""
    size: int
    rows: int
    lowest: dict[str, Any]
    """The least value of each key column. A partition column has only one value."""
    highest: dict[str, Any]

    def only_key(self, names: Sequence[str]) -> tuple[Any, ...] | None:
        """The values of these key columns, if every row has the same."""
        lowest = tuple(self.lowest[name] for name in names)
        return lowest if lowest == tuple(self.highest[name] for name in names) else None

    def partition(self, table: Table) -> dict[str, Any]:
        return {name: self.lowest[name] for name in table.partition_by}


def write_file(location: Location, table: Table, chunks: Iterable[pa.Table]) -> DataFile | None:
    """Stream conforming rows of one partition to a new file, or return None if there are none.

    The file is no part of the table until it is committed.
    """
    filled = (chunk for chunk in chunks if len(chunk))
    first = next(filled, None)
    if first is None:
        return None
    # Folder names only help people browsing. The log has the true partition values, so no
    # character of a user's name needs to be safe in a path.
    folders = [
        f"{name}={re.sub(r'[^A-Za-z0-9_.-]', '_', first[name][0].as_py())[:64]}"
        for name in table.partition_by
    ]
    path = "/".join([*folders, f"{uuid.uuid4().hex}.parquet"])
    location.make_folder(location.path("tables", table.name, *folders))
    target = location.path("tables", table.name, path)
    try:
        size, rows, extremes = _write(location, target, table, first, filled)
    except BaseException:
        with suppress(OSError):  # On a full disk, this makes room to record the failure.
            location.discard(target)
        raise
    lowest = {name: min(seen) for name, seen in extremes.items()}
    highest = {name: max(seen) for name, seen in extremes.items()}
    return DataFile(path, size, rows, lowest, highest)


def _write(
    location: Location, path: str, table: Table, first: pa.Table, rest: Iterable[pa.Table]
) -> tuple[int, int, dict[str, list[Any]]]:
    encodings = {column.name: column.encoding for column in table.columns if column.encoding}
    group_rows = None if table.bulk and not table.mergeable else _SHARED_GROUP_ROWS
    rows = 0
    extremes: dict[str, list[Any]] = {name: [] for name in table.key}
    with location.filesystem.open_output_stream(path) as sink:
        with pq.ParquetWriter(
            sink,
            first.select(table.file_schema.names).schema,
            compression="zstd",
            use_dictionary=[name for name in table.file_schema.names if name not in encodings],
            column_encoding=encodings,
            store_schema=False,
            write_page_checksum=True,
            # A mostly-zero column compresses to less than the headers of many small pages.
            max_rows_per_page=1 << 20,
        ) as writer:
            for chunk in itertools.chain([first], rest):
                writer.write_table(chunk.select(table.file_schema.names), group_rows)
                rows += len(chunk)
                for name, seen in extremes.items():
                    seen.extend(_extremes(chunk[name]))
        size = sink.tell()
    location.make_durable(path)
    return size, rows, extremes


def _extremes(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        values = pa.concat_arrays([part.dictionary for part in column.chunks])
        column = values if len(values) == 1 else column.unique().dictionary_decode()
    return list(pc.min_max(column).as_py().values())


def write_sorted(location: Location, table: Table, rows: pa.Table) -> list[DataFile]:
    """Write conforming rows, sorted by key, to one new file for each partition."""
    table.check_key(rows)
    rows = rows.sort_by([(name, "ascending") for name in table.key])
    partitions: list[Key] = [{}]
    if table.partition_by:
        partitions = rows.group_by(table.partition_by).aggregate([]).to_pylist()
    files = (write_file(location, table, [select(rows, key)]) for key in partitions)
    return [file for file in files if file]


def select(rows: pa.Table, key: Key) -> pa.Table:
    for name, value in key.items():
        rows = rows.filter(pc.equal(rows[name], value))
    return rows


def _groups_with(metadata: pq.FileMetaData, key: Key) -> Iterator[int]:
    places = {name: metadata.schema.names.index(name) for name in key}
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        ranges = {name: group.column(place).statistics for name, place in places.items()}
        if all(r.min <= key[name] <= r.max for name, r in ranges.items() if r and r.has_min_max):
            yield number


@dataclass(frozen=True)
class Rows:
    """The rows of a table that have a key, as a handle small enough to send to a worker."""

    location: Location
    table: str
    files: tuple[DataFile, ...]
    key: Key

    def __hash__(self) -> int:
        # Files never change, so workers can cache what they derive from a handle.
        return hash(tuple(file.path for file in self.files))

    def chunks(
        self, columns: Sequence[str] | None = None, encoded: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Yield the rows a row group at a time. The `encoded` text stays in its dictionary."""
        table = TABLES[self.table]
        wanted = list(columns or table.schema.names)
        coded = pa.dictionary(pa.int32(), pa.string())
        fields = table.project(wanted)
        schema = pa.schema(its.with_type(coded) if its.name in encoded else its for its in fields)
        for file in self.files:
            mixed = {n: v for n, v in self.key.items() if file.lowest[n] != file.highest[n]}
            stored = [n for n in table.file_schema.names if n in wanted or n in mixed]
            path = self.location.path("tables", table.name, file.path)
            with pq.ParquetFile(
                path,
                filesystem=self.location.filesystem,
                page_checksum_verification=True,
                read_dictionary=encoded,
            ) as parquet:
                for group in _groups_with(parquet.metadata, mixed):
                    chunk = select(parquet.read_row_group(group, stored), mixed)
                    for name, value in file.partition(table).items():
                        chunk = chunk.append_column(name, pa.repeat(value, len(chunk)))
                    yield chunk.select(wanted).cast(schema)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        table = TABLES[self.table]
        empty = table.project(columns or table.schema.names).empty_table()
        return pa.concat_tables([empty, *self.chunks(columns)])
