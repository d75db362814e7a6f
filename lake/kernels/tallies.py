"""A reference's base counts, kept small enough that many references fit in a worker."""

from __future__ import annotations

import mmap

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import Bytes
from lake.kernels.sequences import Codes, Integers, N, Reals

Counts = NDArray[np.int32]
"""[sites, 2 strands (forward, reverse), 4 alleles]"""

_CARRY = 128
_CARRY_BITS = int(np.full(8, _CARRY, np.uint8).view(np.int64)[0])


class Tally:
    """A site takes 8 bytes, and 32 more only where a count has reached 128."""

    def __init__(self, reference: Codes) -> None:
        self.reference = reference
        self.low = np.zeros(len(reference), np.int64)
        """Each site's eight counts, modulo 128, as the bytes of a little-endian word."""
        pages = mmap.mmap(-1, 32 * len(reference) or 1, mmap.MAP_PRIVATE)
        self.high = np.frombuffer(pages, np.int32, 8 * len(reference)).reshape(-1, 8)
        """The rest of them. It takes memory a page at a time, where NumPy's would take 2 MB."""
        self.carried = False
        self.aligned_bases = 0

    def counts(self) -> Counts:
        return np.asarray(self.low.view(np.uint8).reshape(-1, 8) + self.high).reshape(-1, 2, 4)

    def covered(self, start: int, stop: int) -> tuple[Integers, NDArray[np.int32]]:
        """The sites in a range that have a count, and their values as [2 strands, 5, sites].

        The five are the depth and then each allele's count, which is 0 for the reference's.
        """
        stop = min(stop, len(self.low))
        sites, values = np.empty(stop - start, np.int64), np.empty((2, 5, stop - start), np.int32)
        count = _covered(*self._arrays(), start, sites, values)
        return sites[:count], values[..., :count]

    def depths(self, window: int) -> tuple[Reals, int]:
        """The counted bases in each window of sites, and the number of sites that have any."""
        bases = np.zeros(-(-len(self.low) // window))
        return bases, _depths(*self._arrays(), window, bases) if self.aligned_bases else 0

    def matches(self) -> tuple[int, int]:
        """Of the bases counted at unambiguous sites: those that match the reference, and all."""
        return _matches(*self._arrays()) if self.aligned_bases else (0, 0)

    def _arrays(self) -> tuple[Integers, Counts, bool, Codes]:
        return self.low, self.high, self.carried, self.reference


@inlined
def add_bases(
    low: Integers, high: Counts, alleles: Codes, scores: Bytes, strand: int, min_quality: int
) -> bool:
    """Count a base at each site of a stretch of a tally. Returns whether any count carried."""
    seen, least = 0, np.uint8(min_quality)
    for step in range(len(low)):
        counted = wide((scores[step] >= least) & (alleles[step] < N))
        low[step] += counted << 8 * (4 * strand + (wide(alleles[step]) & 3))
        seen |= low[step]
    if not seen & _CARRY_BITS:
        return False
    for step in range(len(low)):
        if low[step] & _CARRY_BITS:
            high[step, 4 * strand + alleles[step]] += _CARRY
            low[step] &= ~_CARRY_BITS
    return True


@inlined
def _count(low: Integers, high: Counts, carried: bool, site: int, column: int) -> int:
    return int((low[site] >> 8 * column & 255) + (high[site, column] if carried else 0))


@inlined
def _depth(low: Integers, high: Counts, carried: bool, site: int) -> int:
    depth = 0
    for column in range(8):
        depth += _count(low, high, carried, site, column)
    return depth


@lean
def _covered(
    low: Integers,
    high: Counts,
    carried: bool,
    reference: Codes,
    start: int,
    sites: Integers,
    values: NDArray[np.int32],
) -> int:
    count = 0
    for site in range(start, start + len(sites)):
        sites[count] = site
        count += _depth(low, high, carried, site) > 0
    # One column at a time: ten that are a power of two apart would evict each other from the cache.
    for strand in range(2):
        depths = values[strand, 0]
        for allele in range(4):
            others = values[strand, 1 + allele]
            for row in range(count):
                its = _count(low, high, carried, sites[row], 4 * strand + allele)
                depths[row] = its + (depths[row] if allele else 0)
                others[row] = its * (reference[sites[row]] != allele)
    return count


@lean
def _depths(
    low: Integers, high: Counts, carried: bool, reference: Codes, window: int, bases: Reals
) -> int:
    covered = 0
    for number in range(len(bases)):
        total = 0
        for site in range(number * window, min((number + 1) * window, len(reference))):
            depth = _depth(low, high, carried, site)
            total, covered = total + depth, covered + (depth > 0)
        bases[number] = total
    return covered


@lean
def _matches(low: Integers, high: Counts, carried: bool, reference: Codes) -> tuple[int, int]:
    matches = total = 0
    for site in range(len(reference)):
        if reference[site] != N:
            total += _depth(low, high, carried, site)
            for strand in range(2):
                matches += _count(low, high, carried, site, 4 * strand + reference[site])
    return matches, total
