"""The RSA distance's Ward clustering, and measures of how two clusterings agree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy

from lake.kernels.phylogeny import Tree, node_heights
from lake.kernels.sequences import Integers, Reals

_SIMULATIONS = 1000


def ward(points: Reals) -> Reals:
    """SciPy's linkage of [genomes, measures], each standardised among these genomes."""
    spread = points.std(axis=0, ddof=1)
    varies = np.ptp(points, axis=0) > 0
    scaled = (points - points.mean(axis=0)) * varies / np.where(varies, spread, 1)
    return np.asarray(hierarchy.ward(scaled))


def cut(linkage: Reals, clusters: int) -> Integers:
    """Each genome's cluster, from 0. There are fewer if genomes at no distance would be parted."""
    return np.asarray(hierarchy.fcluster(linkage, clusters, "maxclust") - 1)


def tree_of_linkage(linkage: Reals, names: Sequence[str]) -> Tree:
    """The path between two tips is as long as the height at which they are joined.

    >>> from lake.formats.trees import format_newick
    >>> format_newick(tree_of_linkage(hierarchy.single([2.0, 6, 8]), "abc"))
    '(c:3,(a:1,b:1):2);'
    """
    heights = np.r_[np.zeros(len(names)), linkage[:, 2] / 2]
    nodes: list[tuple[int, float, str]] = []
    waiting = [(len(heights) - 1, -1, np.nan)]
    while waiting:
        node, parent, above = waiting.pop()
        children = linkage[node - len(names), 1::-1] if node >= len(names) else ()
        waiting += [(int(child), len(nodes), heights[node]) for child in children]
        nodes.append((parent, above - heights[node], "" if len(children) else names[node]))
    parents, lengths, labels = zip(*nodes, strict=True)
    return Tree(np.array(parents), np.array(lengths), np.full(len(nodes), np.nan), labels, True)


def untangled(first: Reals, second: Reals) -> tuple[Reals, Reals]:
    """The same linkages, with each in turn putting its children in the other's order."""
    pair = [first.copy(), second.copy()]
    for turn in (1, 0, 1, 0, 1):
        places = np.argsort(hierarchy.leaves_list(pair[1 - turn])).tolist()
        sizes = [1.0] * len(places) + pair[turn][:, 3].tolist()
        for row in pair[turn]:
            left, right = int(row[0]), int(row[1])
            if places[left] / sizes[left] > places[right] / sizes[right]:
                row[:2] = right, left
            places.append(places[left] + places[right])
    return pair[0], pair[1]


def path_lengths(tree: Tree) -> Reals:
    """[tips, tips]"""
    (starts, ends), heights = tree.tip_ranges(), node_heights(tree)
    own, lengths = heights[tree.tips], np.zeros((ends[0], ends[0]))
    for node, above in enumerate(tree.parent[1:], 1):
        rows, later = slice(starts[node], ends[node]), slice(ends[node], ends[above])
        lengths[rows, later] = own[rows, None] + own[later] - 2 * heights[above]
    return lengths + lengths.T


def mutual_information(first: Integers, second: Integers) -> float:
    """Of two labellings, over the mean of their entropies.

    >>> mutual_information(np.array([0, 0, 1, 1]), np.array([1, 1, 0, 0]))
    1.0
    """

    def entropy(labels: Integers) -> float:
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        return float(-shares @ np.log(shares))

    apart = entropy(first) + entropy(second)
    return max(2 - 2 * entropy(first * (second.max() + 1) + second) / apart, 0) if apart else 1.0


def chance_information(labels: Integers, clusters: int) -> Reals:
    """What `mutual_information` gives with each genome put in a cluster at random."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(clusters, size=len(labels)) for _ in range(_SIMULATIONS))
    return np.array([mutual_information(labels, its) for its in draws])


def purity(clusters: Integers, labels: Integers) -> float:
    """The share of genomes that have the commonest label of their cluster.

    >>> purity(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    0.75
    """
    commonest = (np.bincount(labels[clusters == its]).max() for its in np.unique(clusters))
    return float(sum(commonest) / len(labels))


def cophenetic_correlation(first: Reals, second: Reals) -> float:
    heights = np.array([hierarchy.cophenet(first), hierarchy.cophenet(second)])
    return float(np.corrcoef(heights)[0, 1]) if np.ptp(heights, axis=1).all() else np.nan


def common_nodes(first: Reals, second: Reals) -> float:
    """The share of nodes that both have. As in dendextend, tips count, so it is over a half."""

    places = np.argsort(hierarchy.leaves_list(first)).tolist()

    def nodes(linkage: Reals) -> set[tuple[int, int, int]]:
        # In the first's order its nodes have no gaps, so their ends and sizes tell their tips.
        lowest, highest = places.copy(), places.copy()
        for left, right in linkage[:, :2].astype(int):
            lowest.append(min(lowest[left], lowest[right]))
            highest.append(max(highest[left], highest[right]))
        sizes = [1] * len(places) + linkage[:, 3].astype(int).tolist()
        return set(zip(lowest, highest, sizes, strict=True))

    return len(nodes(first) & nodes(second)) / (2 * len(first) + 1)
