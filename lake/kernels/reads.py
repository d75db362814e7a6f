"""Batches of reads, as sequenced and as aligned. A batch is a few arrays, however many its reads.

Each has one row a fragment and one column a mate. A single read's mate is `ABSENT`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean
from lake.kernels.sequences import Codes, Genome, N, decode
from lake.kernels.vectors import PADDING

Rows = NDArray[np.void]
Bytes = NDArray[np.uint8]
Cigars = NDArray[np.uint32]
"""As in BAM: 16 times an operation's length, plus its place in `MIDNSHP=X`."""

MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PAD, EQUAL, UNEQUAL = range(9)
SAME = N + 1
"""The code of `=` in a BAM's sequence: whatever the reference has."""

FATES = ("kept", "low_mapq", "duplicate", "qc_failed", "too_short", "unmapped")
KEPT, LOW_MAPQ, DUPLICATE, QC_FAILED, TOO_SHORT, UNMAPPED, UNDECIDED, ABSENT = range(8)

LONGEST_SHORT_READ = 600
"""A longer single read is no Illumina read, even merged with its mate."""

_SHRED_LENGTH, _SHRED_STEP, _SHREDS_PER_BATCH = 300, 150, 10_000

SPAN = np.dtype(
    [
        ("name", np.int32),
        ("name_length", np.int32),
        ("bases", np.int32),
        ("qualities", np.int32),
        ("length", np.int32),  # -1 if there is no such read.
        ("poor_start", np.int32),  # Bases at each end that help to align it, but do not count.
        ("poor_end", np.int32),
    ]
)
"""Where a read lies in a text."""
NO_SPAN = np.array((0, 0, 0, 0, -1, 0, 0), SPAN)

ALIGNMENT = np.dtype(
    [
        ("at", np.int32),  # Where its bases and qualities are.
        ("length", np.int32),
        ("cigar_at", np.int32),
        ("operations", np.int32),
        ("contig", np.int32),
        ("start", np.int32),  # From 0, on the contig.
        ("name", np.uint32),  # Its fragment's `name_hash`, which settles ties.
        ("fate", np.uint8),
        ("reverse", np.bool_),  # Its bases are stored as the reverse complement of what was read.
    ],
    align=True,
)


class Reads(NamedTuple):
    text: Bytes
    """Names, letters and qualities, and then `PADDING` bytes that belong to no read."""
    spans: Rows
    """[fragments, 2] of `SPAN`"""
    zero: int = 33
    """The character of quality 0."""


class Alignments(NamedTuple):
    rows: Rows
    """[fragments, 2] of `ALIGNMENT`"""
    bases: Codes
    qualities: Bytes
    cigars: Cigars

    def take(self, fragments: NDArray[np.bool_]) -> Alignments:
        return self._replace(rows=self.rows.compress(fragments, axis=0))


def shred(assembly: Genome) -> Iterator[Reads]:
    """Overlapping pieces, each as long as a pair of reads, to show where its reads would align."""
    text = decode(assembly.codes) + b"I" * _SHRED_LENGTH + bytes(PADDING)
    contigs = list(itertools.pairwise(assembly.bounds))
    pieces = [np.arange(a, max(b - _SHRED_STEP, a + 1), _SHRED_STEP) for a, b in contigs]
    starts, ends = np.concatenate(pieces), np.repeat(assembly.bounds[1:], list(map(len, pieces)))
    spans = np.full((len(starts), 2), NO_SPAN)
    spans["bases"][:, 0], spans["qualities"][:, 0] = starts, len(assembly)
    spans["length"][:, 0] = np.minimum(ends - starts, _SHRED_LENGTH)
    letters = np.frombuffer(bytearray(text), np.uint8)
    for first in range(0, len(spans), _SHREDS_PER_BATCH):
        yield Reads(letters, spans[first : first + _SHREDS_PER_BATCH])


def unaligned(reads: Reads, reverse: NDArray[np.bool_]) -> Alignments:
    """Copy reads out of their text, each on the strand that it is expected to align to.

    Each gets a CIGAR of one match over its length, and is `UNDECIDED`. Poor ends get quality 0.
    """
    size = int(reads.spans["length"].clip(0).sum()) + PADDING
    batch = Alignments(
        np.zeros(reads.spans.shape, ALIGNMENT),
        np.empty(size, np.uint8),
        np.empty(size, np.uint8),
        np.empty(reads.spans.size, np.uint32),
    )
    _copy(reads.text, reads.spans, reads.zero, reverse, *batch)
    return batch


@lean
def _copy(
    text: Bytes,
    spans: Rows,
    zero: int,
    reverse: NDArray[np.bool_],
    rows: Rows,
    bases: Codes,
    qualities: Bytes,
    cigars: Cigars,
) -> None:
    at, lowest = 0, np.uint8(zero)
    for fragment in range(len(spans)):
        first = spans[fragment, 0]
        name = name_hash(text[first["name"] : first["name"] + first["name_length"]])
        for mate in range(2):
            span, row = spans[fragment, mate], rows[fragment, mate]
            length = max(span["length"], 0)
            row["fate"] = UNDECIDED if span["length"] >= 0 else ABSENT
            row["at"], row["length"] = at, length
            row["cigar_at"], row["operations"], row["contig"] = 2 * fragment + mate, 1, -1
            row["reverse"], row["name"] = reverse[fragment, mate], name
            cigars[2 * fragment + mate] = length << 4 | MATCH
            letters, marks = text[span["bases"] :], text[span["qualities"] :]
            codes, scores = bases[at:], qualities[at:]
            if reverse[fragment, mate]:
                for step in range(length):
                    code = _code(letters[np.uint64(length - 1 - step)])
                    codes[step] = np.uint8(code ^ 3) if code < N else code
                for step in range(length):
                    scores[step] = max(marks[np.uint64(length - 1 - step)], lowest) - lowest
            else:
                for step in range(length):
                    codes[step] = _code(letters[step])
                for step in range(length):
                    scores[step] = max(marks[step], lowest) - lowest
            left, right = span["poor_start"], span["poor_end"]
            if reverse[fragment, mate]:
                left, right = right, left
            scores[:left] = 0
            scores[length - right : length] = 0
            at += length


@inlined
def _code(letter: int) -> np.uint8:
    """`CODE_OF` by arithmetic, which vectorises. U is T, as in direct RNA reads."""
    upper = np.uint8(letter & 0xDF)
    known = (upper == 0x41) | (upper == 0x43) | (upper == 0x47) | (upper & 0xFE == 0x54)
    return np.uint8((upper >> 1 ^ upper >> 2) & 3) if known else np.uint8(N)


@inlined
def turn(row: np.void, bases: Codes, qualities: Bytes) -> None:
    """Put a read on its other strand."""
    codes, scores, last = bases[row["at"] :], qualities[row["at"] :], row["length"] - 1
    for step in range((last + 2) // 2):
        left, right = codes[step], codes[last - step]
        codes[step] = 3 - right if right < N else right
        codes[last - step] = 3 - left if left < N else left
        scores[step], scores[last - step] = scores[last - step], scores[step]
    row["reverse"] = not row["reverse"]


@inlined
def name_hash(name: Bytes) -> int:
    """The name as a number in base 31, modulo 2**32, as htslib and minimap2 take it."""
    key = 0
    for place in range(len(name)):
        key = 31 * key + name[place] & 0xFFFFFFFF
    return key
