"""Checking the level, cohort, sample or clade that a figure or an export is asked for."""

from __future__ import annotations

import duckdb

from lake.errors import InputError, first_few
from lake.store.connection import query
from lake.store.snapshots import Snapshot


def rows_of(snapshot: Snapshot, view: str, **values: str | None) -> duckdb.DuckDBPyRelation:
    """The rows with each value that is not None. A value that leaves no row is refused."""
    relation = query(snapshot, f"FROM {view}")
    for column, value in values.items():
        if value is None:
            continue
        narrowed = relation.filter(
            duckdb.ColumnExpression(column) == duckdb.ConstantExpression(value)
        )
        if not narrowed.limit(1).fetchall():
            known = [name for (name,) in relation.project(column).distinct().order("1").fetchall()]
            raise InputError(
                f"{view} has no {column} {value!r}, only {first_few(known)}; is a refresh due?"
                if known
                else f"{view} is empty; add isolates and samples, then refresh"
            )
        relation = narrowed
    return relation
