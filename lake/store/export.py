"""Writing a query's result as a table for people, or as a file for programs."""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb

from lake.errors import InputError
from lake.store.connection import explain, identifier

_COPY_OPTIONS = {
    "csv": "FORMAT csv, HEADER",
    "tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    "json": "FORMAT json, ARRAY",
    "parquet": "FORMAT parquet, COMPRESSION zstd",
}
_ROWS_ON_A_TERMINAL = 100
_ROWS_IN_A_PIPE = 100_000


def export(relation: duckdb.DuckDBPyRelation, file_format: str, target: Path | None) -> None:
    """Write to `target`, which is replaced only by a whole result, or to standard output."""
    if target is not None and not target.parent.is_dir():
        raise InputError(f"{target}: its folder does not exist")
    # A device or a pipe can only be written to, not replaced.
    replaceable = target is not None and (target.is_file() or not target.exists())
    with tempfile.TemporaryDirectory(dir=target.parent if target and replaceable else None) as work:
        scratch = Path(work, "result")
        try:
            _write(relation, file_format, scratch, target is None and sys.stdout.isatty())
        except duckdb.Error as error:
            raise InputError(explain(error)) from error
        if target is not None and replaceable:
            scratch.replace(target)
            return
        sink = target.open("wb") if target else contextlib.nullcontext(sys.stdout.buffer)
        with scratch.open("rb") as source, sink as stream:
            shutil.copyfileobj(source, stream)
            stream.flush()


def _write(relation: duckdb.DuckDBPyRelation, file_format: str, path: Path, terminal: bool) -> None:
    if file_format == "table":
        with path.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            relation.show(
                max_rows=_ROWS_ON_A_TERMINAL if terminal else _ROWS_IN_A_PIPE,
                max_width=shutil.get_terminal_size().columns if terminal else 100_000,
                max_col_width=100_000,
            )
        return
    columns = _inert_columns(relation) if file_format in ("csv", "tsv") else "*"
    address = duckdb.ConstantExpression(str(path))
    relation.query(
        "_result",
        f"COPY (SELECT {columns} FROM _result) TO {address} ({_COPY_OPTIONS[file_format]})",
    )


def _inert_columns(relation: duckdb.DuckDBPyRelation) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    columns = []
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        cell = f"#{place}"
        if str(kind) == "VARCHAR":
            risky = (
                rf"regexp_matches({cell}, '^[=+\-@\t\r].') AND try_cast({cell} AS DOUBLE) IS NULL"
            )
            cell = f"if({risky}, '''' || {cell}, {cell})"
        heading = "'" + name if name.startswith(("=", "+", "-", "@")) else name
        columns.append(f"{cell} AS {identifier(heading)}")
    return ", ".join(columns)
