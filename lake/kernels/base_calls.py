"""Base calls on a reference from the alignments of one assembly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels.ranges import Positive
from lake.kernels.sequences import Codes, Genome, Integers, N

_MATCH, _INSERTION, _DELETION = range(3)


@dataclass(frozen=True)
class BaseCallRules:
    min_mapq: int = 30
    indel_margin: int = 3
    """Bases this close to an indel get no call."""
    max_copies: Positive = 2
    """A site that the assembly covers more often than this gets no call."""
    window: Positive = 150
    max_window_snvs: Positive = 15
    """A stretch of `window` bases with more SNVs than this gets no calls.

    Short reads of such a stretch mostly fail to align, so its alleles would seem too rare.
    """


class Block(NamedTuple):
    """A stretch of an assembly, aligned to the reference's forward strand."""

    contig: int
    start: int
    cigar: Sequence[Sequence[int]]
    """(length, operation) pairs: 0 match or mismatch, 1 insertion, 2 deletion."""
    codes: Codes


class Differences(NamedTuple):
    """Runs of sites at which a genome has one allele that the reference lacks, or no call."""

    sites: Integers
    lengths: Integers
    alleles: Codes


def call_bases(reference: Genome, blocks: Iterable[Block], rules: BaseCallRules) -> Codes:
    """Return the assembly's allele at each site of the reference.

    A site is N if nothing aligns to it, copies disagree, there are too many, an indel is near, or
    the stretch is too divergent for short reads.
    """
    calls = np.full(len(reference), N, np.uint8)
    copies = np.zeros(len(reference), np.int32)
    doubtful = np.zeros(len(reference), bool)
    for block in blocks:
        first, last = reference.bounds[block.contig : block.contig + 2]
        site, offset = first + block.start, 0
        for length, operation in block.cigar:
            span = 0 if operation == _INSERTION else length
            if operation == _MATCH:
                here, bases = slice(site, site + span), block.codes[offset : offset + span]
                doubtful[here] |= (copies[here] > 0) & (calls[here] != bases)
                calls[here] = bases
                copies[here] += 1
            else:
                low, high = site - rules.indel_margin, site + span + rules.indel_margin
                doubtful[max(low, first) : min(high, last)] = True
            site += span
            offset += 0 if operation == _DELETION else length
    snvs = np.flatnonzero((calls != reference.codes) & (calls != N) & (reference.codes != N))
    firsts, lasts = snvs[: -rules.max_window_snvs], snvs[rules.max_window_snvs :]
    dense = lasts - firsts < rules.window
    for start, end in zip(firsts[dense], lasts[dense] + 1, strict=True):
        doubtful[start:end] = True
    calls[doubtful | (copies > rules.max_copies)] = N
    return calls


def differences(reference: Genome, calls: Codes) -> Differences:
    """Run-length encode the calls that are N or differ. No run crosses a contig's end.

    >>> from lake.kernels.sequences import encode
    >>> differences(Genome.from_contigs([("c", b"AAAAA")]), encode(b"ANNAT"))
    Differences(sites=array([1, 4]), lengths=array([2, 1]), alleles=array([4, 3], dtype=uint8))
    """
    same = N + 1
    state = np.where((calls == reference.codes) & (calls != N), np.uint8(same), calls)
    starts = np.union1d(np.flatnonzero(state[1:] != state[:-1]) + 1, reference.bounds[:-1])
    lengths = np.diff(starts, append=len(state))
    kept = state[starts] != same
    return Differences(starts[kept], lengths[kept], state[starts[kept]])
