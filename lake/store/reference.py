"""Prints docs/tables.md from the tables' declarations: `make docs`."""

import pyarrow as pa

from lake.store.location import FORMAT_VERSION
from lake.store.schemas import TABLES
from lake.store.tables import Table

_INTRODUCTION = f"""\
# Tables

These are the Delta tables of format version {FORMAT_VERSION}, each under `tables/NAME` in the lake.
In SQL a table goes by its name, unless a [view](queries.md#views) has taken that name; then it is
`stored_NAME`. A column is never null unless its type says so.

`make docs` generates this page from the declarations in `lake/store/`."""


def table_reference() -> str:
    return "\n\n".join([_INTRODUCTION, *map(_section, TABLES.values())])


def _section(table: Table) -> str:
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
    print(table_reference())
