"""Bases as small integers, and a genome as one array with its contigs joined end to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint8]
"""Bases as 0 A, 1 C, 2 G, 3 T, and 4 for N or any other ambiguity code."""
Integers = NDArray[np.int64]
Reals = NDArray[np.float64]

N = 4
LETTERS = np.frombuffer(b"ACGTN", np.uint8)
CODE_OF = np.full(256, N, np.uint8)
CODE_OF[list(b"ACGTacgt")] = [0, 1, 2, 3] * 2
_COMPLEMENT = np.array([3, 2, 1, 0, N], np.uint8)


def encode(letters: bytes) -> Codes:
    """
    >>> encode(b"ACgtRN")
    array([0, 1, 2, 3, 4, 4], dtype=uint8)
    """
    return CODE_OF[np.frombuffer(letters, np.uint8)]


def decode(codes: Codes) -> bytes:
    return LETTERS[codes].tobytes()


def reverse_complement(codes: Codes) -> Codes:
    """
    >>> decode(reverse_complement(encode(b"AACN")))
    b'NGTT'
    """
    return _COMPLEMENT[codes[::-1]]


@dataclass(frozen=True, eq=False)
class Genome:
    """A *site* is an index into `codes`: a position counted from 0 over the joined contigs."""

    names: tuple[str, ...]
    bounds: Integers
    """[contigs + 1] Contig i spans the sites from bounds[i] up to bounds[i + 1]."""
    codes: Codes

    @classmethod
    def from_contigs(cls, contigs: Sequence[tuple[str, bytes]]) -> Genome:
        bounds = np.cumsum([0, *(len(letters) for _, letters in contigs)])
        codes = encode(b"".join(letters for _, letters in contigs))
        return cls(tuple(name for name, _ in contigs), bounds, codes)

    @classmethod
    def joined(cls, genomes: Sequence[Genome]) -> Genome:
        if len(genomes) == 1:
            return genomes[0]
        names = tuple(name for genome in genomes for name in genome.names)
        bounds = np.cumsum(np.concatenate([[0], *(np.diff(genome.bounds) for genome in genomes)]))
        return cls(names, bounds, np.concatenate([genome.codes for genome in genomes]))

    def __len__(self) -> int:
        return len(self.codes)

    def contig(self, index: int) -> Codes:
        return self.codes[self.bounds[index] : self.bounds[index + 1]]

    def locate(self, sites: Integers) -> tuple[Integers, Integers]:
        """Each site's contig number and its position on that contig, counted from 1.

        >>> Genome.from_contigs([("a", b"ACG"), ("b", b"TT")]).locate(np.array([2, 3]))
        (array([0, 1]), array([3, 1]))
        """
        contigs = np.searchsorted(self.bounds, sites, side="right") - 1
        return contigs, sites - self.bounds[contigs] + 1
