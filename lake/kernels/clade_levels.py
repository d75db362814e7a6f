"""The default level: a set of disjoint clades that shows the main lineages."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

MOST_CLADES = 20
LEAST_KEPT = 0.8


class Nested(NamedTuple):
    parent: str | None
    genomes: int
    markers: int


def default_level(clades: Mapping[str, Nested]) -> list[str]:
    """The main lineages: as fine as leaves few isolates unclassified and a chart readable.

    From the top, a clade gives way to its children if there are several and they hold LEAST_KEPT
    of its isolates. The best-marked children go first, until there would be over MOST_CLADES.

    >>> default_level({"a": Nested(None, 6, 90), "a1": Nested("a", 3, 50), "a2": Nested("a", 3, 40),
    ...                "b": Nested(None, 6, 90), "b1": Nested("b", 3, 50)})
    ['a1', 'a2', 'b']
    """
    children = defaultdict(list)
    for name, clade in clades.items():
        children[clade.parent].append(name)
    level: set[str] = set()
    splits: list[tuple[float, str]] = []

    def enter(names: Iterable[str]) -> None:
        for name in names:
            level.add(name)
            below = [clades[child] for child in children[name]]
            kept = sum(child.genomes for child in below) / clades[name].genomes
            if len(below) > 1 and kept >= LEAST_KEPT:
                heapq.heappush(splits, (-sum(c.markers for c in below) / len(below), name))

    enter(children[None])
    while splits:
        _, name = heapq.heappop(splits)
        if len(level) + len(children[name]) - 1 <= MOST_CLADES:
            level.remove(name)
            enter(children[name])
    return sorted(level)
