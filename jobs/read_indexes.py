"""The indexes that a worker keeps from one sample to the next."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence

from lake.jobs.aligner import ReadAligner
from lake.kernels.seeds import SeedIndex, index_seeds
from lake.kernels.sequences import Genome

Digests = tuple[str, ...]
"""Of the sequences of references that compete."""


class Indexes:
    """Of some groups of references. Each is built when it is first needed."""

    def __init__(self, aligners: dict[Digests, ReadAligner]) -> None:
        self.aligners = aligners
        self._seeds: SeedIndex | None = None
        self._building = threading.Lock()

    def seeds(self) -> tuple[SeedIndex, Sequence[ReadAligner]]:
        """One index of all the groups, and the groups in its order."""
        aligners = list(self.aligners.values())
        with self._building:
            if self._seeds is None:
                self._seeds = index_seeds([aligner.joined for aligner in aligners])
            return self._seeds, aligners


_latest = Indexes({})
_choosing = threading.Lock()


def indexes_of(groups: Collection[Digests], load: Callable[[str], Genome]) -> Indexes:
    """The last indexes serve again if they have all of these groups, whatever else they have."""
    global _latest
    with _choosing:
        if not _latest.aligners.keys() >= set(groups):
            known = _latest.aligners
            _latest = Indexes(
                {group: known.get(group) or ReadAligner(list(map(load, group))) for group in groups}
            )
        return _latest
