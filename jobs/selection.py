"""Checking the level, cohort, sample or clade that a figure or an export is asked for."""

from __future__ import annotations

import logging

import duckdb

from lake.errors import InputError, first_few
from lake.store.connection import query
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)


def rows_of(snapshot: Snapshot, view: str, **values: str | None) -> duckdb.DuckDBPyRelation:
    """The rows with each value that is not None. A value that leaves no row is refused."""
    relation = query(snapshot, f"FROM {view}")
    for column, value in values.items():
        if value is None:
            continue
        fewer = relation.filter(duckdb.ColumnExpression(column) == duckdb.ConstantExpression(value))
        if not fewer.limit(1).fetchall():
            known = [name for (name,) in relation.project(column).distinct().order("1").fetchall()]
            raise InputError(
                f"{view} has no {column} {value!r}, only {first_few(known)}"
                if known
                else f"{view} is empty; `status` shows what the lake has, and what is pending"
            )
        relation = fewer
    return relation


def narrowed(
    snapshot: Snapshot, view: str, **values: str | None
) -> tuple[duckdb.DuckDBPyRelation, dict[str, str]]:
    """The rows with one value of each column, and those values. An only value needs no giving."""
    chosen: dict[str, str] = {}
    for column, value in values.items():
        rows = rows_of(snapshot, view, **chosen, **{column: value})
        found = [name for (name,) in rows.project(column).distinct().order("1").fetchall()]
        if len(found) != 1:
            raise InputError(
                f"give --{column}, of {first_few(found)}" if found else f"{view} is empty"
            )
        chosen[column] = found[0]
    return rows, chosen


def warn_if_stale(rows: duckdb.DuckDBPyRelation) -> int:
    """Return how many samples have a stale row, and say so if any has."""
    stale = rows.filter("stale").project("sample_id, cohort").distinct().order("ALL").fetchall()
    if stale:
        logger.warning(
            "The results of %s are stale; see `status`.", first_few([s for s, _ in stale])
        )
    return len(stale)
