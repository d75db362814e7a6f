"""How alike two genomes are, from a small sample of each one's k-mers."""

from __future__ import annotations

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.sequences import Codes, Integers, N

K = 21
"""Shorter k-mers are shared by chance in large AT-rich genomes; longer ones rarely survive 85%."""
SIZE = 5000
MIN_SHARED = 3
MIN_IDENTITY = 0.78
"""Unrelated genomes can look almost this alike, if they are large and of skewed composition."""

_CHUNK = 1 << 16
_LARGEST = 2**63 - 1


def sketch(codes: Codes) -> Integers:
    """The SIZE smallest distinct hashes of the canonical k-mers that have no N, in order."""
    kept = np.empty(0, np.int64)
    for start in range(0, len(codes), _CHUNK):
        hashes = _hashes(codes[start : start + _CHUNK + K - 1], _ceiling(kept))
        kept = np.union1d(kept, hashes)[:SIZE]
    return kept.copy()


def identity(one: Integers, other: Integers) -> float:
    """Estimate the nucleotide identity of the smaller genome to the larger, from their sketches.

    It is 0 when they share too little to tell from chance. The smaller genome is judged on SIZE
    k-mers divided by the ratio of the sizes, so beyond about 20-fold a match at 85% can be missed.

    >>> genome = np.random.default_rng(0).integers(0, 4, 40_000, np.uint8)
    >>> first, second = sketch(genome[:20_000]), sketch(genome[20_000:])
    >>> identity(first, sketch(genome)), identity(first, second)
    (1.0, 0.0)
    """
    # Up to the lower ceiling both sketches are complete, so that a hash missing there is absent.
    ceiling = min(_ceiling(one), _ceiling(other))
    one, other = one[one <= ceiling], other[other <= ceiling]
    shared = len(np.intersect1d(one, other, assume_unique=True))
    if shared < MIN_SHARED:
        return 0.0
    estimate = float((shared / min(len(one), len(other))) ** (1 / K))
    return estimate if estimate >= MIN_IDENTITY else 0.0


def _ceiling(hashes: Integers) -> int:
    return int(hashes[-1]) if len(hashes) >= SIZE else _LARGEST


@compiled()
def _hashes(codes: Codes, ceiling: int) -> Integers:
    hashes = np.empty(len(codes), np.int64)
    count = run = forward = reverse = 0
    for code in codes:
        run = 0 if code == N else run + 1
        forward = (forward << 2 | code & 3) & (4**K - 1)
        reverse = reverse >> 2 | (3 - (code & 3)) << 2 * (K - 1)
        if run >= K:
            hashes[count] = _mix(min(forward, reverse))
            count += hashes[count] <= ceiling
    return hashes[:count]


@compiled()
def _mix(kmer: int) -> np.int64:
    """The upper 63 bits of SplitMix64."""
    bits = np.uint64(kmer) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(1))
