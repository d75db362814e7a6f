"""Distances between genomes: a square table, PHYLIP's square or triangle, pairs, or a tree."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lake.errors import InputError, first_few, repeats
from lake.formats import sources
from lake.formats.grids import Grid, is_number
from lake.formats.trees import parse_tree, read_tree_text
from lake.kernels.dendrograms import path_lengths
from lake.kernels.phylogeny import prune
from lake.kernels.sequences import Reals


def read_distances(uri: str, wanted: Collection[str]) -> tuple[list[str], Reals]:
    """Those of the `wanted` genomes that it has, and their square matrix."""
    first = next((line.strip() for line in sources.read_lines(uri) if line.strip()), "")
    if first.startswith(("(", "[")) or first.upper().startswith("#NEXUS"):
        tree = parse_tree(read_tree_text(uri), uri)
        tree = prune(tree, _shared(uri, tree.tip_names, wanted))
        if not np.isfinite(tree.length[1:]).all():
            raise InputError(f"{uri}: some of its branches have no length")
        return tree.tip_names, path_lengths(replace(tree, length=tree.length.clip(0)))
    names, matrix = _phylip(uri) if first.isdecimal() else _table(uri, first)
    if repeated := repeats(names):
        raise InputError(f"{uri}: lists {first_few(repeated)} more than once")
    shared = _shared(uri, names, wanted)
    kept = [place for place, name in enumerate(names) if name in shared]
    names, matrix = [names[place] for place in kept], matrix[np.ix_(kept, kept)]
    if (np.diagonal(matrix) > 0).any():
        raise InputError(f"{uri}: a genome is not at 0 from itself; are these similarities?")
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


def _phylip(uri: str) -> tuple[list[str], Reals]:
    _, *rows = filter(None, map(str.split, sources.read_lines(uri)))
    matrix = np.full((len(rows), len(rows)), np.nan)
    for place, (name, *cells) in enumerate(rows):
        if len(cells) not in (place, place + 1, len(rows)) or not all(map(is_number, cells)):
            raise InputError(f"{uri}: the row of {name!r} fits neither a square nor a triangle")
        with sources.blaming(uri):
            matrix[place, : len(cells)] = np.array(cells, float)
    return [row[0] for row in rows], matrix


def _table(uri: str, first: str) -> tuple[list[str], Reals]:
    grid = Grid(uri, sources.read_lines(uri))
    if not 3 <= len(grid.headings) <= 9 or {*grid.headings[1:]} <= {*grid.first.column(0)}:
        places = range(1, len(grid.headings))
        rows = {
            n: row
            for b in grid.blocks()
            for n, row in zip(b.column(0), b.numbers(places).toarray(), strict=True)
        }
        if rows.keys() != set(grid.headings[1:]):
            raise InputError(f"{uri}: its rows and its columns are not the same genomes")
        return grid.headings[1:], np.array([rows[name] for name in grid.headings[1:]])
    if is_number(grid.headings[2]):  # Pairs need no header.
        grid = Grid(uri, itertools.chain([first], (f" {line}" for line in sources.read_lines(uri))))
    numbers: dict[str, int] = {}
    pairs = [
        (
            *(
                [numbers.setdefault(name, len(numbers)) for name in b.column(side)]
                for side in (0, 1)
            ),
            b.numbers([2]).toarray()[:, 0],
        )
        for b in grid.blocks()
    ]
    matrix = np.full((len(numbers), len(numbers)), np.nan)
    for ones, others, values in pairs:
        matrix[ones, others] = values
    return list(numbers), matrix
