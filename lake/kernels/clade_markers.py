"""Nested clades of a rooted tree, and the alleles that mark each of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.phylogeny import Tree
from lake.kernels.ranges import Positive, Share
from lake.kernels.sequences import Codes, Integers, N


@dataclass(frozen=True)
class CladeRules:
    min_genomes: Positive = 3
    min_branch_snvs: float = 100
    min_support: Share = 0.75
    """A branch without a support value passes."""
    min_markers: Positive = 10
    max_missing_members: Share = 0.1
    """A marker lacks a call in less than this share of its clade."""
    max_outgroups: Share = 0.1
    """A marker's site has a call in no more than this share of the outgroup genomes."""


@dataclass(frozen=True)
class Clade:
    node: int
    parent: int | None
    """The place, in the list of clades, of the smallest clade around this one."""
    members: tuple[str, ...]
    columns: Integers
    """The alignment's columns that hold its markers."""
    alleles: Codes


class _Runs(NamedTuple):
    """Alleles whose carriers are consecutive among the tips that have a call."""

    columns: Integers
    alleles: Codes
    carriers: NDArray[np.int32]
    first: NDArray[np.int32]
    last: NDArray[np.int32]
    before: NDArray[np.int32]
    """The nearest earlier tip with another allele, or -1."""
    after: NDArray[np.int32]
    """The nearest later one, or the number of tips."""


def find_clades(
    tree: Tree,
    alleles: Codes,
    rules: CladeRules,
    forced: Collection[int] = (),
    barred: NDArray[np.bool_] | None = None,
) -> list[Clade]:
    """Return the clades, parents first. `alleles` is [tips, sites], in the order of `tree.tips`.

    A marker is an allele that every member with a call has, and that no other genome has, at a
    site that is not `barred`. A `forced` node needs nothing but enough markers.
    """
    runs = _lone_runs(alleles, barred)

    names = tree.tip_names
    starts, ends = tree.tip_ranges()
    clades: list[Clade] = []
    enclosing: list[int | None] = [None]
    for node in range(1, len(tree.parent)):
        enclosing.append(enclosing[tree.parent[node]])
        start, end = starts[node], ends[node]
        size = end - start
        if node not in forced and (
            size < rules.min_genomes
            or tree.length[node] < rules.min_branch_snvs
            or tree.support[node] < rules.min_support
        ):
            continue
        # A clade's tips are consecutive, so it must hold the run and neither of its neighbours.
        starts_here = (runs.before < start) & (start <= runs.first)
        own = np.flatnonzero(starts_here & (runs.last < end) & (end <= runs.after))
        missing = size - runs.carriers[own]
        own = own[(missing == 0) | (missing / size < rules.max_missing_members)]
        if len(own) >= rules.min_markers:
            members = tuple(names[start:end])
            markers = runs.columns[own], runs.alleles[own]
            clades.append(Clade(node, enclosing[node], members, *markers))
            enclosing[node] = len(clades) - 1
    return clades


def _lone_runs(alleles: Codes, barred: NDArray[np.bool_] | None) -> _Runs:
    """In the order of their columns, from one pass over the tips."""
    tips, sites = alleles.shape
    runs, carriers, first, last, before, after = np.zeros((6, sites, N + 1), np.int32)
    # For each site: the latest call, its tip, and the number of calls so far.
    current, latest = np.full(sites, N, np.uint8), np.full(sites, -1, np.int32)
    calls = np.zeros(sites, np.int32)

    def end_runs(columns: Integers, tip: int) -> None:
        ending = columns, current[columns]
        last[ending], after[ending] = latest[columns], tip
        carriers[ending] += calls[columns]

    for tip, row in enumerate(alleles):
        called = row != N
        columns = np.flatnonzero(called & (row != current))
        end_runs(columns, tip)
        starting = columns, row[columns]
        first[starting], before[starting] = tip, latest[columns]
        carriers[starting] -= calls[columns]
        runs[starting] += 1
        current[columns], latest[called] = row[columns], tip
        calls += called
    end_runs(np.arange(sites), tips)

    if barred is not None:
        runs[barred] = 0
    columns, found = lone = np.nonzero(runs == 1)
    bounds = first[lone], last[lone], before[lone], after[lone]
    return _Runs(columns, found.astype(np.uint8), carriers[lone], *bounds)
