"""Simulated trees and pangenomes, in which genes move in sets and annotation makes errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lake.kernels.ancestral_states import Presence
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Reals


@dataclass(frozen=True)
class Exchange:
    rate: float | Reals = 1e-3
    """Moves of one set in a unit of branch length: one value, or one for each node's branch."""
    sets: int = 5000
    mean_size: float = 3
    """A set has one gene, and a Poisson number more."""
    share_present: float = 0.4
    """In the long run. Under a half, a set that is present is the quicker to change."""
    core_genes: int = 1000
    errors: float = 0
    """The mean number of a genome's entries that are wrong."""


def random_tree(rng: Generator, names: Sequence[str]) -> Tree:
    """Tips are split at random again and again, on branches of up to a unit, as in ape's rtree."""
    nodes: list[tuple[int, str]] = []
    waiting = [(-1, 0, len(names))]
    while waiting:
        parent, start, end = waiting.pop()
        if end - start > 1:
            cut = int(rng.integers(start + 1, end))
            waiting += [(len(nodes), cut, end), (len(nodes), start, cut)]
        nodes.append((parent, names[start] if end - start == 1 else ""))
    parents, labels = zip(*nodes, strict=True)
    unknown = np.full(len(nodes), np.nan)
    return Tree(np.array(parents), np.r_[np.nan, rng.random(len(nodes) - 1)], unknown, labels, True)


def simulate_pangenome(rng: Generator, tree: Tree, exchange: Exchange) -> Presence:
    """[genes, tips] Genes come and go at `rate * sets * mean_size` a unit of branch length.

    >>> rng = np.random.default_rng(0)
    >>> simulate_pangenome(rng, random_tree(rng, "abcd"), Exchange(sets=10, mean_size=1)).shape
    (1010, 4)
    """
    share = exchange.share_present
    # A set that forgets its state draws another, which differs with chance 2 * share * (1 - share).
    forgetting = -np.expm1(-exchange.rate * tree.length / (2 * share * (1 - share)))
    states = np.empty((len(tree.parent), exchange.sets), bool)
    states[0] = rng.random(exchange.sets) < share
    for node in range(1, len(states)):
        moved = rng.choice(exchange.sets, rng.binomial(exchange.sets, forgetting[node]), False)
        states[node] = states[tree.parent[node]]
        states[node, moved] = rng.random(len(moved)) < share
    sizes = 1 + rng.poisson(exchange.mean_size - 1, exchange.sets)
    core = np.ones((exchange.core_genes, len(tips := tree.tips)), bool)
    presence = np.concatenate([core, np.repeat(states[tips].T, sizes, axis=0)])
    for tip, errors in enumerate(rng.poisson(exchange.errors, len(tips))):
        presence[rng.choice(len(presence), min(errors, len(presence)), False), tip] ^= True
    return presence
