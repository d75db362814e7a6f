"""Branch lengths in SNVs, by counting the changes that parsimony puts on each branch.

Counting works for any tree: one in substitutions a site, one in years, or one without lengths.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Codes, Integers, N


def scale_to_snvs(tree: Tree, alleles: Codes) -> Tree:
    """Replace the tree's lengths. `alleles` is [tips, sites], in the order of `tree.tips`."""
    row_of_node = np.full(len(tree.parent), -1)
    row_of_node[tree.tips] = np.arange(len(alleles))
    length = _count_changes(tree.parent, row_of_node, np.ascontiguousarray(alleles)).astype(float)
    length[0] = np.nan
    # The data cannot tell which of a root's two branches a change fell on. The tree's own
    # lengths share them out.
    top = np.flatnonzero(tree.parent == 0)
    if len(top) == 2:
        given = np.maximum(tree.length[top], 0)
        length[top] = length[top].sum() * (given / given.sum() if given.sum() > 0 else 0.5)
    return replace(tree, length=length)


@compiled()
def _count_changes(parent: Integers, row_of_node: Integers, alleles: Codes) -> Integers:
    """Hartigan's algorithm, which allows polytomies. A tip without a call fits any allele."""
    nodes = len(parent)
    changes = np.zeros(nodes, np.int64)
    votes = np.zeros((nodes, 4), np.int32)
    best = np.zeros(nodes, np.int64)  # One bit for each allele that is cheapest at the node.
    state = np.zeros(nodes, np.int64)
    for site in range(alleles.shape[1]):
        for node in range(nodes - 1, -1, -1):
            if row_of_node[node] >= 0:
                allele = alleles[row_of_node[node], site]
                best[node] = 0b1111 if allele == N else 1 << allele
            else:
                most = max(votes[node, 0], votes[node, 1], votes[node, 2], votes[node, 3])
                best[node] = 0
                for option in range(4):
                    best[node] |= (votes[node, option] == most) << option
                    votes[node, option] = 0
            if node:
                for option in range(4):
                    votes[parent[node], option] += (best[node] >> option) & 1
        state[0] = best[0] & -best[0]
        for node in range(1, nodes):
            state[node] = state[parent[node]] & best[node]
            if not state[node]:
                state[node] = best[node] & -best[node]
                changes[node] += 1
    return changes
