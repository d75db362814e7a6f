"""Writes the reference pages from the code: `make docs`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import typer

from lake.jobs.cli.commands import app
from lake.jobs.settings import DEFAULTS, LAKE_WIDE, descriptions
from lake.store.location import FORMAT_VERSION
from lake.store.schemas import TABLES
from lake.store.tables import Table

_ESCAPES = str.maketrans({"|": r"\|"})
_COMMANDS = """\
# Commands

`make docs` generates this page. `--help` after any command says the same, and
[Python](queries.md#python) has the same verbs."""

_SETTINGS = """\
# Settings

```sh
strainlake config                                       # list them
strainlake config clades.min_genomes 4                  # for the whole lake
strainlake config clades.min_genomes 2 --reference ct   # for one reference
strainlake config clades.min_genomes --reset
```

The lake keeps its settings. A reference's own value comes first, then the lake's, then the default.
The next refresh redoes the stage in the last column, and whatever rests on it. `make docs`
generates this page.

| Setting | Default | Meaning | Stage |
|---|---|---|---|"""

_TABLES = f"""\
# Tables

These are the Delta tables of format version {FORMAT_VERSION}, each under `tables/NAME` in the lake.
In SQL a table goes by its name, unless a [view](queries.md#views) has taken that name; then it is
`stored_NAME`. A column is never null unless its type says so.

`make docs` generates this page from the declarations in `lake/store/`."""


def pages() -> dict[str, str]:
    commands = _commands(typer.main.get_command(app), "strainlake")
    return {
        "commands.md": "\n\n".join([_COMMANDS, *commands]) + "\n",
        "settings.md": "\n".join([_SETTINGS, *_settings()]) + "\n",
        "tables.md": "\n\n".join([_TABLES, *map(_table, TABLES.values())]) + "\n",
    }


def _commands(command: Any, name: str) -> Iterator[str]:
    if command.params or not hasattr(command, "commands"):
        context = typer.Context(command)
        usage = " ".join([name, *command.collect_usage_pieces(context)])
        yield f"## {name.removeprefix('strainlake ')}\n\n```sh\n{usage}\n```"
        yield inspect.cleandoc(command.help)
        records = (parameter.get_help_record(context) for parameter in command.params)
        rows = [
            _row(f"`{re.sub(r' <(int|str|list.*)>$', '', spelt)}`", meaning)
            for spelt, meaning in records
            if meaning not in ("", "[required]") or spelt.startswith("-")
        ]
        if rows:
            yield "\n".join(["| | Meaning |", "|---|---|", *rows])
    for verb, own in getattr(command, "commands", {}).items():
        yield from _commands(own, f"{name} {verb}")


def _row(*cells: object) -> str:
    return f"| {' | '.join(' '.join(str(cell).split()).translate(_ESCAPES) for cell in cells)} |"


def _settings() -> Iterator[str]:
    described = descriptions()
    for name, default in DEFAULTS.items():
        meaning = described[name]["meaning"] + ". For the whole lake only" * name.startswith(
            LAKE_WIDE
        )
        stages = ", ".join(f"`{stage}`" for stage in described[name]["stages"])
        yield _row(f"`{name}`", default, meaning, stages)


def _table(table: Table) -> str:
    facts = f"{table.meaning} Key: {', '.join(table.key)}."
    if table.partition_by:
        facts += f" Partitioned by {' and '.join(table.partition_by)}."
    lines = [f"## {table.name}", "", facts, "", "| Column | Type | Meaning |", "|---|---|---|"]
    for column in table.columns:
        kind = f"list of {column.type.value_type}" if pa.types.is_list(column.type) else column.type
        if pa.types.is_map(column.type):
            kind = f"map of string to {column.type.item_type}"
        nullable = " or null" if column.nullable else ""
        lines.append(f"| `{column.name}` | {kind}{nullable} | {column.meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
