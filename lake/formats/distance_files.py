"""Distances between genomes: a square table, PHYLIP's square or triangle, pairs, or a tree."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from lake.errors import InputError, first_few, repeats
from lake.formats import sources
from lake.formats.cell_types import is_missing, is_number
from lake.formats.grids import Block, Grid
from lake.formats.tables import Line, filled_lines, table_lines
from lake.formats.trees import parse_tree, read_tree_text
from lake.kernels.dendrograms import path_lengths
from lake.kernels.phylogeny import prune
from lake.kernels.sequences import Reals

MAX_PHYLIP_GENOMES = 50_000


def read_distances(uri: str, wanted: Collection[str]) -> tuple[list[str], Reals]:
    """Those of the `wanted` genomes that it has, and their square matrix."""
    lines = filled_lines(table_lines(uri))
    top = next(lines, (1, ""))
    first = top[1].strip()
    if first.startswith(("(", "[")) or first.upper().startswith("#NEXUS"):
        tree = parse_tree(read_tree_text(uri), uri)
        tree = prune(tree, _shared(uri, tree.tip_names, wanted))
        if not np.isfinite(tree.length[1:]).all():
            raise InputError(f"{uri}: some of its branches have no length")
        return tree.tip_names, path_lengths(replace(tree, length=tree.length.clip(0)))
    if first.isdecimal():
        names, matrix = _phylip(uri, lines)
    else:
        names, matrix = _table(uri, itertools.chain([top], lines), wanted)
    if repeated := repeats(names):
        raise InputError(f"{uri}: lists {first_few(repeated)} more than once")
    shared = _shared(uri, names, wanted)
    kept = [place for place, name in enumerate(names) if name in shared]
    names, matrix = [names[place] for place in kept], matrix[np.ix_(kept, kept)]
    matrix[matrix < 0] = np.nan  # PHYLIP's mark of a distance that it could not estimate.
    listed = matrix[matrix > 0]
    like_ani = len(listed) and 70 <= listed.min() <= listed.max() <= 100 and (listed % 1).any()
    if like_ani or (np.diagonal(matrix) > 0).any():
        raise InputError(f"{uri}: these look like similarities; give distances, such as 100 - ANI")
    # One triangle may be empty, and the two may differ.
    both = (matrix > 0) & (matrix.T > 0)
    matrix = np.where(both, (matrix + matrix.T) / 2, np.fmax(matrix, matrix.T))
    np.fill_diagonal(matrix, 0)
    if len(gaps := np.argwhere(np.isnan(matrix))):
        raise InputError(f"{uri}: has no distance between {first_few([names[n] for n in gaps[0]])}")
    return names, matrix


def _shared(uri: str, names: list[str], wanted: Collection[str]) -> set[str]:
    if len(shared := set(names).intersection(wanted)) < 3:
        raise InputError(
            f"{uri}: has {first_few(names, 3)}, and under three of the genomes, such as "
            f"{min(wanted)!r}"
        )
    return shared


def _phylip(uri: str, lines: Iterator[Line]) -> tuple[list[str], Reals]:
    rows = [line for _, line in itertools.islice(lines, MAX_PHYLIP_GENOMES + 1)]
    if len(rows) > MAX_PHYLIP_GENOMES:
        raise InputError(f"{uri}: has more than the limit of {MAX_PHYLIP_GENOMES:,} genomes")
    names, distances = [], []
    for place, (name, *cells) in enumerate(filter(None, map(str.split, rows))):
        if len(cells) not in (place, place + 1, len(rows)) or not all(map(is_number, cells)):
            raise InputError(f"{uri}: the row of {name!r} fits neither a square nor a triangle")
        names.append(name)
        with sources.blaming(uri):
            distances.append(np.array(cells, float))
    matrix = np.full((len(rows), len(rows)), np.nan)
    for place, row in enumerate(distances):
        matrix[place, : len(row)] = row
    return names, matrix


def _table(uri: str, lines: Iterator[Line], wanted: Collection[str]) -> tuple[list[str], Reals]:
    def is_square(cells: list[str]) -> bool:
        return len(cells) < 3 or sum(name in wanted for name in cells[1:]) > 1

    def is_pair(cells: list[str]) -> bool:
        return not is_square(cells) and (is_number(cells[2]) or is_missing(cells[2]))

    grid = Grid(uri, lines, advice="", is_row=is_pair)
    if is_square(grid.headings):
        naming = next((p for p, name in enumerate(grid.headings) if name not in wanted), 0)
        naming = naming if grid.first.first_row[naming] in wanted else 0
        places = [p for p, name in enumerate(grid.headings) if p != naming and name in wanted]
        names = [grid.headings[place] for place in places]
        rows = {
            name: row
            for block in grid.blocks()
            for name, row in zip(block.column(naming), _numbers(block, places), strict=True)
        }
        if lacking := [name for name in names if name not in rows]:
            raise InputError(f"{uri}: has a column and no row for {first_few(lacking)}")
        return names, np.array([rows[name] for name in names])
    names = sorted(wanted)
    numbers, matrix = {name: n for n, name in enumerate(names)}, np.full((len(names),) * 2, np.nan)
    for block in grid.blocks():
        pairs = zip(block.column(0), block.column(1), _numbers(block, [2])[:, 0], strict=True)
        for one, other, value in pairs:
            if one in numbers and other in numbers:
                matrix[numbers[one], numbers[other]] = value
    seen = np.flatnonzero(~(np.isnan(matrix).all(axis=0) & np.isnan(matrix).all(axis=1)))
    return [names[n] for n in seen] or grid.first.column(0)[:2], matrix[np.ix_(seen, seen)]


def _numbers(block: Block, places: list[int]) -> Reals:
    """With NaN for a missing value."""
    values = block.numbers(places, warn=False).toarray().astype(float)
    for column, place in enumerate(places):
        if not values[:, column].all():
            values[[not is_number(cell) for cell in block.column(place)], column] = np.nan
    return np.asarray(values)
