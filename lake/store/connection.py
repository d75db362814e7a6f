"""A DuckDB connection that holds just the tables and views that one query names."""

from __future__ import annotations

import difflib
import re
import tempfile
import uuid
from collections.abc import Iterable
from functools import cache
from importlib import resources
from pathlib import Path

import duckdb

from lake.errors import InputError
from lake.store import sql_functions
from lake.store.schemas import METADATA, TABLES
from lake.store.snapshots import Snapshot

_STORED = "stored_"
_WIDE_METADATA = "metadata_by_column"
_DESCRIBED = re.compile(r"((?:^-- .*\n)*)^CREATE (VIEW|MACRO) (\w+)", re.M)
_SILENT = ("CREATE", "DROP", "SET", "ALTER")
_CATALOGUE = re.compile(r"\bshow\s+(all|tables)\b|information_schema|duckdb_(views|columns)", re.I)


class Session:
    """A connection to one snapshot, which opens each table or view when SQL first names it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._loaded = snapshot, set[str]()
        scratch = Path(tempfile.gettempdir(), f"strainlake-{uuid.uuid4().hex}")
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(scratch),
            }
        )

    def load(self, names: Iterable[str]) -> None:
        for name in names:
            _load(self.connection, self._snapshot, name, self._loaded)

    def run(self, text: str) -> duckdb.DuckDBPyRelation | None:
        """Of several statements, the last gives the result, if it is a query."""
        try:
            self.load(view_names() if _CATALOGUE.search(text) else _words(text))
            statements, relation = (
                self.connection.extract_statements(text),
                self.connection.sql(text),
            )
            return relation if statements and statements[-1].type.name not in _SILENT else None
        except duckdb.CatalogException as error:
            raise InputError(f"{explain(error)} `sql --list` shows the views.") from error
        except duckdb.Error as error:
            raise InputError(explain(error)) from error


def connect(snapshot: Snapshot, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
    """A connection with those of `names` that are tables or views."""
    (session := Session(snapshot)).load(names)
    return session.connection


def query(snapshot: Snapshot, text: str) -> duckdb.DuckDBPyRelation:
    if (relation := Session(snapshot).run(text)) is None:
        raise InputError("the SQL gives no rows; end it with a query")
    return relation


def catalogue() -> list[dict[str, str]]:
    """Each table, view and macro that is meant for users, with the first sentence about it."""
    found = {name: ("table", table.meaning) for name, table in TABLES.items()}
    for script in set(_definitions().values()):
        for comment, kind, name in _DESCRIBED.findall(script):
            meaning = (
                found[name][1] if name in found else " ".join(comment.replace("-- ", "").split())
            )
            found[name] = kind.lower(), meaning
    return [
        {"name": name, "kind": kind, "meaning": meaning.partition(". ")[0].rstrip(".")}
        for name, (kind, meaning) in sorted(
            found.items(), key=lambda its: (its[1][0] == "macro", its)
        )
        if not meaning.startswith("Internal")
    ]


def explain(error: duckdb.Error) -> str:
    """DuckDB's message, less its drawing of the query, its overloads and its misleading guesses."""
    message = re.split(r"\n\nLINE |\s+Candidate functions:", str(error))[0]
    if missing := re.search(r'Could not find key (".*") in struct', message):
        return f"there is no column or key {missing[1]}; `DESCRIBE samples` lists the variables"
    if '"array_extract" must be a constant' in message:
        return "a macro takes its variable's name in quotes, as in rank_test('clade', 'age')"
    if missing := re.search(r"Table (?:Function )?with name (\w+) does not exist!", message):
        near = difflib.get_close_matches(missing[1].lower(), view_names(), 1, 0.75)
        return message[: missing.end()] + "".join(f" Is it {name}?" for name in near)
    return message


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
        # A string of one word can name a table. Longer ones are messages.
        code = re.sub(r"--.*|'(\w*)'|'[^']*'", r" \1 ", script)
        for needed in _words(code):
            _load(connection, snapshot, needed, loaded)
        connection.execute(script)
    elif name in sql_functions.FUNCTIONS:
        sql_functions.register(connection, name)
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
