"""Random splits of real branches, and simulated pangenomes, for the tests and the benchmarks."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from lake.kernels.ancestral_states import Presence, gene_events
from lake.kernels.gene_turnover import Branches
from lake.kernels.pangenome_simulation import Exchange, random_tree, simulate_pangenome
from lake.kernels.phylogeny import Tree, node_heights


def halves(rng: Generator, branches: Branches) -> tuple[Branches, Branches]:
    first = rng.permutation(len(branches.length)) < len(branches.length) // 2
    return branches.take(first), branches.take(~first)


def simulated(rng: Generator, genomes: int, exchange: Exchange) -> tuple[Tree, Presence]:
    tree = random_tree(rng, [f"g{number}" for number in range(genomes)])
    return tree, simulate_pangenome(rng, tree, exchange)


def reconstructed(tree: Tree, presence: Presence) -> Branches:
    varying = presence[presence.any(axis=1) & ~presence.all(axis=1)]
    gains, losses = gene_events(tree, varying, "parsimony")
    is_tip, depth = np.array(list(map(bool, tree.names))), node_heights(tree)[tree.parent]
    return Branches(tree.length, depth, is_tip, (gains + losses).sum(axis=0)).take(slice(1, None))
