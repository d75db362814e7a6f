"""A set of centroids as VALENCIA keeps it: one row a type, and one column a taxon."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lake.errors import InputError, first_few, repeats
from lake.formats.grids import Grid
from lake.formats.sheets import place_of, plain_heading
from lake.formats.table_layouts import is_total, likeness
from lake.formats.tables import filled_lines
from lake.kernels.sequences import Reals

MAX_BYTES, MOST_TYPES = 50 * 10**6, 200
_TYPES = ("subcst", "cst", "type")


class Centroids(NamedTuple):
    types: list[str]
    taxa: list[str]
    shares: Reals
    """[types, taxa]"""


def parse_centroids(uri: str, lines: Iterable[str]) -> Centroids:
    """The table may be either way round. Rows that do not sum to 1 are scaled."""
    grid = Grid(uri, filled_lines(lines), advice="")
    plain = list(map(plain_heading, grid.headings))
    naming = place_of(plain, _TYPES) or 0
    grid.check_names(naming, "types")
    places = [p for p in grid.numeric_columns() if p != naming and plain[p] not in ("", *_TYPES)]
    blocks = list(grid.blocks())
    types = [name for block in blocks for name in block.column(naming)]
    taxa = [grid.headings[place] for place in places]
    shares = np.vstack([block.numbers(places).toarray() for block in blocks])
    if likeness(types, ()) > likeness(taxa, ()) + 0.3:
        types, taxa, shares = taxa, types, shares.T
    rows, columns = (
        [n for n, its in enumerate(names) if not is_total(its)] for names in (types, taxa)
    )
    types, taxa = [types[n] for n in rows], [taxa[n] for n in columns]
    shares = shares[np.ix_(rows, columns)]
    if len(types) > MOST_TYPES or {"readcount", "sampleid"} & set(plain):
        raise InputError(f"{uri}: has samples, or over {MOST_TYPES} types; `train` makes centroids")
    if not shares.size:
        raise InputError(f"{uri}: has no types, or no taxa")
    if repeated := repeats(types) or repeats(taxa):
        raise InputError(f"{uri}: has {first_few(repeated)} twice")
    sums = shares.sum(axis=1, keepdims=True)
    if not sums.all():
        raise InputError(f"{uri}: the type {types[int(sums.argmin())]!r} has no taxa")
    # Rounding is left as it is, so that scores are those of other tools.
    return Centroids(types, taxa, shares / np.where(abs(sums - 1) < 0.01, 1, sums))


def format_centroids(centroids: Centroids) -> bytes:
    text = io.StringIO()
    rows = (
        [name, *row] for name, row in zip(centroids.types, centroids.shares.tolist(), strict=True)
    )
    csv.writer(text, lineterminator="\n").writerows([["sub_CST", *centroids.taxa], *rows])
    return text.getvalue().encode()


def read_stored(content: bytes) -> Centroids:
    """The reverse of `format_centroids`."""
    header, *rows = csv.reader(io.StringIO(content.decode()))
    return Centroids(
        [row[0] for row in rows], header[1:], np.array([row[1:] for row in rows], float)
    )
