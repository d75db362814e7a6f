"""A DuckDB connection that holds just the tables and views that one query names."""

from __future__ import annotations

import re
import tempfile
import uuid
from collections.abc import Iterable
from functools import cache
from importlib import resources
from pathlib import Path

import duckdb

from lake.errors import InputError
from lake.store.schemas import METADATA, TABLES
from lake.store.snapshots import Snapshot

_STORED = "stored_"
_WIDE_METADATA = "metadata_by_column"
_CATALOGUE = re.compile(r"\bshow\s+(all|tables)\b|information_schema|duckdb_(views|columns)", re.I)


def connect(snapshot: Snapshot, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
    """A connection with those of `names` that are tables or views."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(Path(tempfile.gettempdir(), f"strainlake-{uuid.uuid4().hex}")),
        }
    )
    loaded: set[str] = set()
    for name in names:
        _load(connection, snapshot, name, loaded)
    return connection


def query(snapshot: Snapshot, text: str) -> duckdb.DuckDBPyRelation:
    """Bind SQL to a snapshot. Of several statements, the last gives the result."""
    connection = connect(snapshot, view_names() if _CATALOGUE.search(text) else _words(text))
    try:
        relation = connection.sql(text)
    except duckdb.CatalogException as error:
        raise InputError(f"{explain(error)} `SHOW TABLES` lists the views.") from error
    except duckdb.Error as error:
        raise InputError(explain(error)) from error
    if relation is None:
        raise InputError("the SQL gives no rows; end it with a query")
    return relation


def explain(error: duckdb.Error) -> str:
    """DuckDB's message, less its drawing of the query and its guesses at unloaded tables."""
    message = str(error).split("\n\nLINE ")[0]
    return re.sub(r"\nDid you mean .*", "", message) if "Table with name" in message else message


def view_names() -> list[str]:
    return sorted({*TABLES, *_definitions()})


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _words(text: str) -> list[str]:
    """Every word that could name a view. A false match only opens a table in vain."""
    return sorted(set(re.findall(r"\w+", text.lower())))


@cache
def _definitions() -> dict[str, str]:
    """The script in sql/ that defines each view or macro."""
    files = (resources.files("lake") / "sql").iterdir()
    scripts = [file.read_text("utf-8") for file in files if file.name.endswith(".sql")]
    return {
        name: script
        for script in scripts
        for name in re.findall(r"^CREATE (?:VIEW|MACRO) (\w+)", script, re.M)
    }


def _load(
    connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, name: str, loaded: set[str]
) -> None:
    """Define `name` after whatever it uses, since DuckDB binds a view when it is created."""
    if name in loaded:
        return
    loaded.add(name)
    if script := _definitions().get(name):
        loaded.update(other for other, text in _definitions().items() if text is script)
        for needed in _words(re.sub(r"--.*", "", script)):
            _load(connection, snapshot, needed, loaded)
        connection.execute(script)
    elif name == _WIDE_METADATA:
        _load(connection, snapshot, METADATA.name, loaded)
        _pivot_metadata(connection)
    elif table := TABLES.get(name.removeprefix(_STORED)):
        connection.register(name, snapshot.dataset(table))


def _pivot_metadata(connection: duckdb.DuckDBPyConnection) -> None:
    """Give each metadata name a typed column. Sheets that disagree on the type make it text."""
    found = connection.sql(
        "SELECT name, list(DISTINCT type) FILTER (type IS NOT NULL) FROM metadata "
        "GROUP BY name ORDER BY name"
    ).fetchall()
    columns = ["cohort", "sample_id"]
    for name, types in found:
        kinds = set(types or ())
        if kinds == {"BIGINT", "DOUBLE"}:
            kinds = {"DOUBLE"}
        cell, kind = ("value", kinds.pop()) if len(kinds) == 1 else ("text", "VARCHAR")
        wanted = f"metadata.name = {duckdb.ConstantExpression(name)} AND metadata.value IS NOT NULL"
        columns.append(
            f"any_value(metadata.{cell}) FILTER ({wanted})::{kind} AS {identifier(name)}"
        )
    connection.execute(
        f"CREATE VIEW {_WIDE_METADATA} AS "
        f"SELECT {', '.join(columns)} FROM metadata GROUP BY cohort, sample_id"
    )
