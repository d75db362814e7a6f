"""Naming clades so that a name never passes to another lineage."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

LONGEST_NAME = 255
_TOP = "C"


class Lineage(NamedTuple):
    """What a name stood for: the genomes inside the clade, and those known to be outside it."""

    inside: frozenset[str]
    outside: frozenset[str]


def remember(
    earlier: Mapping[str, Lineage], members: Mapping[str, frozenset[str]], genomes: frozenset[str]
) -> dict[str, Lineage]:
    """Add one build's named clades to what is known, keeping genomes that the build lacks."""
    lineages = dict(earlier)
    for name, inside in members.items():
        known = earlier.get(name, Lineage(frozenset(), frozenset()))
        lineages[name] = Lineage(known.inside | inside, known.outside | (genomes - inside))
    return lineages


def name_clades(
    members: Sequence[frozenset[str]],
    parents: Sequence[int | None],
    genomes: frozenset[str],
    earlier: Mapping[str, Lineage],
) -> list[str]:
    """Name clades that are listed parents first.

    An earlier name goes to the smallest clade that holds all of its genomes that are still in
    use, provided that it holds none that were outside. Any other clade gets the first number
    below its parent that was never given, or at the top if that name would be too long.

    >>> first, second = frozenset("abc"), frozenset("def")
    >>> earlier = {"C.1": Lineage(second, first)}
    >>> name_clades([first, second | {"g"}], [None, None], frozenset("abcdefg"), earlier)
    ['C.2', 'C.1']
    """
    names: dict[int, str] = {}
    by_size = sorted(range(len(members)), key=lambda clade: len(members[clade]))
    claims = []
    for name, (inside, outside) in earlier.items():
        remaining = inside & genomes
        smallest = next((clade for clade in by_size if remaining <= members[clade]), None)
        if remaining and smallest is not None and members[smallest].isdisjoint(outside):
            likeness = len(remaining) / len(inside | members[smallest])
            claims.append((-likeness, -len(outside), name, smallest))
    # A parent that has lost its other genomes fits its child too. The closer fit keeps the clade.
    for *_, name, clade in sorted(claims):
        names.setdefault(clade, name)

    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def unused(stem: str) -> str:
        candidates = (f"{stem}.{number}" for number in numbers[stem])
        return next(name for name in candidates if name not in earlier)

    for clade, parent in enumerate(parents):
        if clade not in names:
            name = unused(_TOP if parent is None else names[parent])
            names[clade] = name if len(name) <= LONGEST_NAME else unused(_TOP)
    return [names[clade] for clade in range(len(members))]
