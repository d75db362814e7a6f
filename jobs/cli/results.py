"""Writing a query's result as a table for people, or as a file for programs."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from lake.errors import InputError
from lake.jobs.cli.display import aligned
from lake.jobs.outputs.files import replacing
from lake.store.connection import explain, identifier

logger = logging.getLogger(__name__)

_COPY_OPTIONS = {
    "csv": "FORMAT csv, HEADER",
    "tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    "json": "FORMAT json, ARRAY",
    "parquet": "FORMAT parquet, COMPRESSION zstd",
}
_ROWS_ON_A_TERMINAL, _ROWS_ELSEWHERE = 100, 100_000
_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "FLOAT", "DOUBLE")


def write_result(
    relation: duckdb.DuckDBPyRelation, file_format: str | None, target: Path | None
) -> bool:
    """Write to `target`, which is replaced only by a whole result, or to standard output.

    Returns whether it was a table for people, and had no rows.
    """
    file_format = file_format or _format_of(target)
    gzipped = target is not None and target.suffix == ".gz"
    if gzipped and file_format in ("table", "parquet"):
        raise InputError(f"{target}: only csv, tsv and json can be gzipped")
    most_rows = _ROWS_ON_A_TERMINAL if target is None and sys.stdout.isatty() else _ROWS_ELSEWHERE
    with replacing(target) if target else _standard_output() as scratch:
        # DuckDB can ignore Ctrl-C for minutes, so it runs beside a thread that does not.
        writing = ThreadPoolExecutor(1).submit(_write, relation, file_format, scratch, most_rows)
        try:
            writing.result()
        except duckdb.Error as error:
            raise InputError(explain(error)) from error
        except KeyboardInterrupt:
            shutil.rmtree(scratch.parent, ignore_errors=True)
            os._exit(130)
        return file_format == "table" and scratch.read_bytes().count(b"\n") == 1


@contextmanager
def _standard_output() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder, "result"))
        # A reader such as `head` closes the pipe when it has seen enough.
        with scratch.open("rb") as source, suppress(BrokenPipeError):
            shutil.copyfileobj(source, sys.stdout.buffer)


def _format_of(target: Path | None) -> str:
    ending = Path(target.name.removesuffix(".gz")).suffix[1:].lower() if target else ""
    if ending not in (*_COPY_OPTIONS, "txt", ""):
        raise InputError(f"{target}: end it in .{', .'.join(_COPY_OPTIONS)}, or give --format")
    return ending if ending in _COPY_OPTIONS else "table"


def _write(relation: duckdb.DuckDBPyRelation, file_format: str, path: Path, most_rows: int) -> None:
    if file_format == "table":
        path.write_text(_table(relation, most_rows) + "\n", encoding="utf-8")
        return
    columns = _inert_columns(relation) if file_format in ("csv", "tsv") else "*"
    address, options = duckdb.ConstantExpression(str(path)), _COPY_OPTIONS[file_format]
    relation.query("_result", f"COPY (SELECT {columns} FROM _result) TO {address} ({options})")


def _table(relation: duckdb.DuckDBPyRelation, most_rows: int) -> str:
    """Every column is shown, however narrow the terminal, with reals to six figures."""
    kinds = [str(kind) for kind in relation.types]
    cells = (
        f"printf('%.6g', #{place})" if kind in ("FLOAT", "DOUBLE") else f"#{place}::VARCHAR"
        for place, kind in enumerate(kinds, 1)
    )
    rows = relation.limit(most_rows + 1).project(", ".join(cells)).fetchall()
    if len(rows) > most_rows:
        logger.warning("Only the first %s rows are shown; --format csv has all.", f"{most_rows:,}")
    shown = [["NULL" if cell is None else cell for cell in row] for row in rows[:most_rows]]
    to_the_right = [kind.removeprefix("U").startswith(_NUMBERS) for kind in kinds]
    return aligned([relation.columns, *shown], to_the_right)


def _inert_columns(relation: duckdb.DuckDBPyRelation) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    columns = []
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        cell = f"#{place}"
        if kind.id in ("varchar", "enum"):
            cell += "::VARCHAR"
            risky = (
                rf"regexp_matches({cell}, '^[=+\-@\t\r].') AND try_cast({cell} AS DOUBLE) IS NULL"
            )
            cell = f"if({risky}, '''' || {cell}, {cell})"
        heading = "'" + name if name.startswith(("=", "+", "-", "@")) else name
        columns.append(f"{cell} AS {identifier(heading)}")
    return ", ".join(columns)
