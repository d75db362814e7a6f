"""A panel is one query, shown as a figure, a table or both."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
from matplotlib.figure import Figure

from lake.kernels.sequences import Reals
from lake.store.connection import Session

Rows = list[dict[str, Any]]
MOST_OF_A_KIND = 6
"""References, centroid sets or libraries that get panels of their own."""


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    sql: str
    draw: Callable[[Rows], Figure | None] | None = None
    tabulated: bool = True


@dataclass(frozen=True)
class Scope:
    """What a report is of."""

    session: Session
    cohort: str | None
    variables: Sequence[str] = ()

    def run(self, sql: str) -> duckdb.DuckDBPyRelation:
        relation = self.session.run(sql)
        assert relation is not None
        return relation

    def names(self, sql: str) -> list[str]:
        return [name for name, *_ in self.run(sql).fetchall()]

    def where(self, **values: str | None) -> str:
        """A clause for the rows of the report's cohort that have these values."""
        wanted = ({"cohort": self.cohort} | values).items()
        tests = [f"{name} = {literal(value)}" for name, value in wanted if value is not None]
        return f"where {' and '.join(tests)}" if tests else ""

    @property
    def pooled(self) -> str:
        """A condition for the row that sums up, in a view that also has one for each cohort."""
        return "cohort is null" if self.cohort is None else f"cohort = {literal(self.cohort)}"


def literal(text: str) -> str:
    """
    >>> print(literal("it's"))
    'it''s'
    """
    return str(duckdb.ConstantExpression(text))


def tidy(sql: str) -> str:
    """Without its indentation, or the lines that an empty clause has left."""
    return "\n".join(line.rstrip() for line in textwrap.dedent(sql).split("\n") if line.strip())


def grid(rows: Rows, down: str, across: str, value: str) -> tuple[list[Any], list[Any], Reals]:
    """Long rows as a matrix, with the names of its rows and columns in order of appearance."""
    first, second = (
        {name: place for place, name in enumerate(dict.fromkeys(row[column] for row in rows))}
        for column in (down, across)
    )
    matrix = np.zeros((len(first), len(second)))
    for row in rows:
        matrix[first[row[down]], second[row[across]]] = row[value]
    return list(first), list(second), matrix
