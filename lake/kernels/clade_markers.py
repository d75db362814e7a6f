"""Nested clades of a rooted tree, and the alleles that mark each of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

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
    # A clade's tips are consecutive, so an allele is confined to a clade if its first and last
    # carriers are members.
    shape = (alleles.shape[1], N + 1)
    carriers, first, last = np.zeros(shape, np.int32), np.zeros(shape, int), np.zeros(shape, int)
    everywhere = np.arange(alleles.shape[1])
    for tip, row in enumerate(alleles):
        carriers[everywhere, row] += 1
        last[everywhere, row] = tip
    for tip, row in reversed(list(enumerate(alleles))):
        first[everywhere, row] = tip
    if barred is not None:
        first[barred] = -1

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
        enough = (carriers == size) | ((size - carriers) / size < rules.max_missing_members)
        columns, found = np.nonzero(((first >= start) & (last < end) & enough)[:, :N])
        uncalled = (alleles[start:end, columns] == N).sum(axis=0)
        unanimous = carriers[columns, found] + uncalled == size
        if unanimous.sum() >= rules.min_markers:
            members = tuple(names[start:end])
            markers = columns[unanimous], found[unanimous].astype(np.uint8)
            clades.append(Clade(node, enclosing[node], members, *markers))
            enclosing[node] = len(clades) - 1
    return clades
