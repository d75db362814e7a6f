"""Trees as arrays, with pruning and midpoint rooting. Nothing recurses, so depth is no limit."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels.sequences import Integers, Reals

_Edge = tuple[int, float, float]
"""The node at the far end, the length and the support."""


@dataclass(frozen=True)
class Tree:
    """Nodes are in preorder: the root is node 0, and the nodes below any node follow it."""

    parent: Integers
    """-1 for the root."""
    length: Reals
    """Of the branch above each node; NaN if unknown."""
    support: Reals
    """Of the branch above each node, from 0 to 1; NaN if unknown."""
    names: tuple[str, ...]
    """Empty for internal nodes."""
    rooted: bool

    @property
    def tips(self) -> Integers:
        return np.setdiff1d(np.arange(len(self.parent)), self.parent)

    @property
    def tip_names(self) -> list[str]:
        return [self.names[tip] for tip in self.tips]

    def tip_ranges(self) -> tuple[Integers, Integers]:
        """For each node, where the tips below it start and end in `tips`."""
        size = np.zeros(len(self.parent), np.int64)
        size[self.tips] = 1
        first = np.cumsum(size) - size
        for node in range(len(size) - 1, 0, -1):
            size[self.parent[node]] += size[node]
        return first, first + size


class Ancestor(NamedTuple):
    node: int
    tips: slice
    """Those below it, in `Tree.tips`."""


def node_heights(tree: Tree) -> Reals:
    """Each node's distance from the root."""
    heights = np.zeros(len(tree.parent))
    for node in range(1, len(heights)):
        heights[node] = heights[tree.parent[node]] + tree.length[node]
    return heights


def common_ancestors(tree: Tree, groups: Iterable[Collection[str]]) -> list[Ancestor | None]:
    """For each group, the node that joins those of its names that are tips, if any is."""
    node_of = dict(zip(tree.tip_names, tree.tips.tolist(), strict=True))
    starts, ends = tree.tip_ranges()

    def join(nodes: list[int]) -> Ancestor:
        first, last = min(nodes), max(nodes)
        # In preorder, all after the first tip up to the last are below it, and one is its child.
        node = first if first == last else int(tree.parent[first + 1 : last + 1].min())
        return Ancestor(node, slice(starts[node], ends[node]))

    known = ([node_of[name] for name in group if name in node_of] for group in groups)
    return [join(nodes) if nodes else None for nodes in known]


def prune(tree: Tree, names: Collection[str]) -> Tree:
    """Keep the named tips, of which there must be at least one."""
    wanted = np.array([name in names for name in tree.names])
    edges: list[list[_Edge]] = [[] for _ in tree.names]
    for node in range(len(wanted) - 1, 0, -1):
        if wanted[node]:
            wanted[tree.parent[node]] = True
            edges[tree.parent[node]].append((node, tree.length[node], tree.support[node]))
    root = 0
    while len(edges[root]) == 1:
        root = edges[root][0][0]
    return _grow([below[::-1] for below in edges], root, tree.names, tree.rooted)


def root_at_midpoint(tree: Tree) -> Tree:
    """Root halfway between the two most distant tips. Support stays with its branch."""
    edges: list[list[_Edge]] = [[] for _ in tree.names]
    for node in range(1, len(edges)):
        above = int(tree.parent[node])
        edges[above].append((node, tree.length[node], tree.support[node]))
        edges[node].append((above, tree.length[node], tree.support[node]))
    tips = tree.tips
    one_end = int(tips[np.argmax(_distances(edges, 0)[0][tips])])
    distance, previous = _distances(edges, one_end)
    others = tips[tips != one_end]
    far = int(others[np.argmax(distance[others])])
    half = distance[far] / 2
    while distance[previous[far]] > half:
        far = previous[far]
    near = previous[far]

    support = next(edge[2] for edge in edges[near] if edge[0] == far)
    edges[near] = [edge for edge in edges[near] if edge[0] != far]
    edges[far] = [edge for edge in edges[far] if edge[0] != near]
    edges.append([(near, half - distance[near], support), (far, distance[far] - half, support)])
    return _grow(edges, len(edges) - 1, (*tree.names, ""), rooted=True)


def ladderize(tree: Tree) -> Tree:
    """Put each node's larger children first, with ties in the order of their tips' names."""
    first, end = tree.tip_ranges()
    least = list(tree.names)
    edges: list[list[_Edge]] = [[] for _ in least]
    for node in range(len(least) - 1, -1, -1):
        if below := edges[node]:
            below.sort(key=lambda edge: (first[edge[0]] - end[edge[0]], least[edge[0]]))
            least[node] = min(least[edge[0]] for edge in below)
        if node:
            edges[tree.parent[node]].append((node, tree.length[node], tree.support[node]))
    return _grow(edges, 0, tree.names, tree.rooted)


def _distances(edges: Sequence[Sequence[_Edge]], source: int) -> tuple[Reals, list[int]]:
    """Each node's distance from `source`, and its neighbour on the way there."""
    distance, previous = np.zeros(len(edges)), [-1] * len(edges)
    stack = [source]
    while stack:
        node = stack.pop()
        for neighbour, length, _ in edges[node]:
            if neighbour != previous[node]:
                distance[neighbour], previous[neighbour] = distance[node] + length, node
                stack.append(neighbour)
    return distance, previous


def _grow(edges: Sequence[Sequence[_Edge]], root: int, names: Sequence[str], rooted: bool) -> Tree:
    """Walk outward from `root`, joining the two branches of any node with a single child."""
    nodes: list[tuple[int, float, float, str]] = []
    stack = [(root, -1, -1, np.nan, np.nan)]
    while stack:
        node, came_from, parent, length, support = stack.pop()
        onward = [edge for edge in edges[node] if edge[0] != came_from]
        if len(onward) == 1 and parent >= 0:
            child, more, its_support = onward[0]
            # Either branch is evidence for the split that the joined branch makes.
            stack.append((child, node, parent, length + more, np.fmax(support, its_support)))
            continue
        stack += [(edge[0], node, len(nodes), edge[1], edge[2]) for edge in reversed(onward)]
        nodes.append((parent, length, support, names[node]))
    parents, lengths, supports, labels = zip(*nodes, strict=True)
    return Tree(np.array(parents), np.array(lengths), np.array(supports), labels, rooted)
