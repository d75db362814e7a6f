"""Checking a snapshot's files against what its logs say of them, and its tables' keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import one_line
from lake.store.files import DataFile, Rows
from lake.store.location import Location, object_digest
from lake.store.snapshots import Snapshot
from lake.store.tables import Table

Item = TypeVar("Item")

_THREADS = 4


def file_faults(snapshot: Snapshot, table: Table, quick: bool) -> list[str]:
    """A `quick` check of a bulk table lists its folder and opens no file."""
    location = snapshot.store.location
    folder = location.path("tables", table.name)
    sizes = {file.path: file.size for file in location.files_under("tables", table.name)}

    def fault(file: DataFile) -> str | None:
        size, why = sizes.get(f"{folder}/{file.path}"), None
        if size != file.size:
            why = "is missing" if size is None else f"has {size:,} bytes, not {file.size:,}"
        elif not (quick and table.bulk):
            why = _content_fault(location, table, file)
        if not why:
            return None
        shared = (f"{n} {file.lowest[n]!r}" for n in table.key if file.only_key([n]))
        return f"{folder}/{file.path}: {why} (rows of {', '.join(shared) or 'many keys'})"

    return _each(fault, snapshot.files(table).overlapping([{}]))


def object_faults(snapshot: Snapshot, table: Table, quick: bool) -> Iterator[str]:
    def fault(location: Location, digest: str) -> str | None:
        try:
            if not location.has_object(digest):
                return f"{location.object_path(digest)}: is missing, and {table.name} names it"
            if quick or object_digest(location.get_object(digest)) == digest:
                return None
            why = "it has other content"
        except (OSError, pa.ArrowException) as error:
            why = one_line(error)
        return f"{location.object_path(digest)}: is damaged, and {table.name} names it ({why})"

    for name in (column.name for column in table.columns if column.names_object):
        digests = snapshot.dataset(table).scanner(columns=[name]).to_table()[name]
        yield from _each(
            partial(fault, snapshot.store.location), digests.drop_null().unique().to_pylist()
        )


def _each(check: Callable[[Item], str | None], items: Iterable[Item]) -> list[str]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return [fault for fault in pool.map(check, items) if fault]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _content_fault(location: Location, table: Table, file: DataFile) -> str | None:
    varying = [name for name in table.key if not file.only_key([name])]
    keys = [table.project(varying).empty_table()]
    rows = 0
    try:
        for chunk in Rows(location, table.name, (file,), {}).chunks():
            rows += len(chunk)
            keys.append(chunk.select(varying))
            for name in table.key if len(chunk) else ():
                low, high = pc.min_max(chunk[name]).as_py().values()
                if low < file.lowest[name] or high > file.highest[name]:
                    return f"has a {name} outside the range that the log gives"
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        return f"is damaged: {one_line(error)}"
    if rows != file.rows:
        return f"has {rows:,} rows, not {file.rows:,}"
    distinct = len(pa.concat_tables(keys).group_by(varying).aggregate([])) if varying else 1
    return f"has {rows - distinct:,} rows that repeat a key" if distinct < rows else None
