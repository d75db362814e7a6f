"""Choosing one genome to stand for each cluster of near-identical genomes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import compiled
from lake.kernels.sequences import Codes, Integers, N, Reals

_BLOCK = 8192
"""Sites packed at a time: 3 kB a genome, so that a block of all genomes stays in the cache."""


def representatives(alleles: Codes, merit: Reals, max_snvs: int) -> Integers:
    """Return, for each genome, the row of the genome that represents its cluster.

    `alleles` is [genomes, sites]. Two genomes are linked if they differ at no more than `max_snvs`
    of the sites where both have a call, and a cluster is whatever such links connect. Its
    representative has the highest merit, or is the first of those that tie.

    >>> from lake.kernels.sequences import encode
    >>> alleles = np.array([encode(row) for row in (b"AAAA", b"AANC", b"ATCC", b"GGGG")])
    >>> representatives(alleles, np.array([1.0, 2.0, 2.0, 0.0]), max_snvs=1)
    array([1, 1, 1, 3])
    """
    count, length = alleles.shape
    distances = np.zeros(count * (count - 1) // 2, np.int32)
    for start in range(0, length, _BLOCK):
        low, high, uncalled = _bit_planes(alleles[:, start : start + _BLOCK])
        _add_differences(low, high, uncalled, distances, max_snvs)
    return _spread(np.argsort(-merit, kind="stable"), distances, max_snvs)


def _bit_planes(alleles: Codes) -> list[NDArray[np.uint64]]:
    """The low bit, the high bit and the bit that only N has, each [genomes, words of 64 sites]."""
    count, length = alleles.shape
    padded = np.full((count, length + -length % 64), N, np.uint8)
    padded[:, :length] = alleles
    return [np.packbits(padded & bit, axis=1).view(np.uint64) for bit in (1, 2, N)]


@compiled()
def _add_differences(
    low: NDArray[np.uint64],
    high: NDArray[np.uint64],
    uncalled: NDArray[np.uint64],
    distances: NDArray[np.int32],
    max_snvs: int,
) -> None:
    """Add a block's SNVs to the pairs that are still close enough to link."""
    for one in range(len(low)):
        for other in range(one):
            if distances[_pair(one, other)] <= max_snvs:
                snvs = 0
                for word in range(low.shape[1]):
                    differ = low[one, word] ^ low[other, word] | high[one, word] ^ high[other, word]
                    snvs += _count_bits(differ & ~(uncalled[one, word] | uncalled[other, word]))
                distances[_pair(one, other)] += snvs


@compiled()
def _spread(best_first: Integers, distances: NDArray[np.int32], max_snvs: int) -> Integers:
    """Let each genome in turn, if it is still free, claim all that links lead to."""
    chosen = np.full(len(best_first), -1)
    for best in best_first:
        if chosen[best] < 0:
            chosen[best] = best
            reached = [best]
            while reached:
                one = reached.pop()
                for other in range(len(chosen)):
                    if chosen[other] < 0 and distances[_pair(one, other)] <= max_snvs:
                        chosen[other] = best
                        reached.append(other)
    return chosen


@compiled()
def _pair(one: int, other: int) -> int:
    later = max(one, other)
    return later * (later - 1) // 2 + min(one, other)


@compiled()
def _count_bits(word: np.uint64) -> int:
    # Numba lacks np.bitwise_count, but LLVM turns this loop into one instruction.
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
