"""Counting aligned bases by site, strand and allele, with each fragment counted once.

Where two mates overlap they follow samtools' rules, so that counts equal its pileup:

- they agree: one base, with the sum of the two qualities;
- they disagree: the base of higher quality, at four fifths of that quality;
- one has a deletion: the base at four fifths of its quality, if its mate is the preferred one.

A hash of the read's name picks the preferred mate, which also settles ties and gives an agreed
base its strand. That favours neither strand nor allele, and does not depend on the reads' order.
"""

from __future__ import annotations

import numpy as np

from lake.kernels.compiling import inlined, lean, wide
from lake.kernels.reads import (
    DELETION,
    EQUAL,
    INSERTION,
    KEPT,
    MATCH,
    SAME,
    SKIP,
    SOFT_CLIP,
    UNEQUAL,
    Alignments,
    Bytes,
    Cigars,
    Rows,
)
from lake.kernels.sequences import Codes, Integers, N
from lake.kernels.tallies import Counts, Tally, add_bases
from lake.kernels.vectors import prefetch

# A block is a stretch of the reference that a read covers: with its bases from an offset, or with
# a deletion.
_START, _END, _OFFSET = range(3)
_DELETED = -1


def count_fragments(
    tally: Tally, batch: Alignments, starts: Integers, ends: Integers, min_quality: int
) -> None:
    """Add the `KEPT` reads. Contigs span `starts` to `ends`; one that starts at -1 is skipped."""
    longest = int(batch.rows["length"].max(initial=0))
    blocks = np.empty((2, int(batch.rows["operations"].max(initial=0)), 3), np.int64)
    alleles, scores = np.empty((2, 2, longest), np.uint8)
    low, high, least = tally.low, tally.high, min(min_quality, 255)
    aligned, carried = _count(
        low, high, tally.reference, starts, ends, *batch, least, blocks, alleles, scores
    )
    tally.aligned_bases += aligned
    tally.carried |= carried


@lean
def _count(
    low: Integers,
    high: Counts,
    reference: Codes,
    starts: Integers,
    ends: Integers,
    rows: Rows,
    bases: Codes,
    qualities: Bytes,
    cigars: Cigars,
    min_quality: int,
    blocks: Integers,
    alleles: Codes,
    scores: Bytes,
) -> tuple[int, bool]:
    aligned, carried = 0, False
    for fragment in range(len(rows)):
        first = second = 0
        for mate in range(2):
            ahead = rows[min(fragment + 2, len(rows) - 1), mate]
            if ahead["fate"] == KEPT:
                site = starts[ahead["contig"]] + ahead["start"]
                for step in range(0, min(ahead["length"], 160), 8):
                    prefetch(low, site + step)
                prefetch(reference, site)
            row = rows[fragment, mate]
            if row["fate"] == KEPT and starts[row["contig"]] >= 0:
                site = starts[row["contig"]] + row["start"]
                count = _lay_out(row, cigars, site, ends[row["contig"]], blocks[mate])
                first, second = (first, count) if mate else (count, second)
                for block in blocks[mate, :count]:
                    offset = block[_OFFSET]
                    if offset != _DELETED:
                        at, length = row["at"] + offset, block[_END] - block[_START]
                        its, theirs = bases[at:], reference[block[_START] :]
                        copies, marks = alleles[mate, offset:], qualities[at:]
                        for step in range(length):
                            copies[step] = theirs[step] if its[step] == SAME else its[step]
                        copies = scores[mate, offset:]
                        for step in range(length):
                            copies[step] = marks[step]
                        aligned += length
        if first and second:
            one, two = rows[fragment, 0], rows[fragment, 1]
            # The coin is for the mate that comes first in a sorted BAM.
            swapped = 2 * two["start"] + two["reverse"] < 2 * one["start"] + one["reverse"]
            ours = wide(swapped == _toss(wide(one["name"])))
            sizes = (second, first) if ours else (first, second)
            _reconcile(
                blocks[ours, : sizes[0]], blocks[1 - ours, : sizes[1]], ours, alleles, scores
            )
        for mate in range(2):
            for block in blocks[mate, : second if mate else first]:
                if block[_OFFSET] != _DELETED:
                    carried |= add_bases(
                        low[block[_START] : block[_END]],
                        high[block[_START] : block[_END]],
                        alleles[mate, block[_OFFSET] :],
                        scores[mate, block[_OFFSET] :],
                        wide(rows[fragment, mate]["reverse"]),
                        min_quality,
                    )
    return aligned, carried


@inlined
def _toss(key: int) -> bool:
    """The last bit of Thomas Wang's 32-bit mix, as in htslib."""
    for add_shift, xor_shift, invert in ((15, 10, -1), (3, 6, 0), (11, 16, -1)):
        key = (key + ((key << add_shift) ^ invert)) & 0xFFFFFFFF
        key ^= key >> xor_shift
    return bool(key & 1)


@inlined
def _lay_out(row: np.void, cigars: Cigars, site: int, contig_end: int, blocks: Integers) -> int:
    """Fill `blocks`, and return how many there are. None leaves the read or its contig."""
    count = offset = 0
    after_deletion = False
    for packed in cigars[row["cigar_at"] : row["cigar_at"] + row["operations"]]:
        length, operation = wide(packed) >> 4, wide(packed) & 15
        if operation in (MATCH, EQUAL, UNEQUAL):
            fitting = min(length, contig_end - site, row["length"] - offset)
            if fitting > 0:
                if after_deletion:
                    gap = blocks[count]
                    gap[_START], gap[_END], gap[_OFFSET] = blocks[count - 1, _END], site, _DELETED
                    count, after_deletion = count + 1, False
                block = blocks[count]
                block[_START], block[_END], block[_OFFSET] = site, site + fitting, offset
                count += 1
            site, offset = site + length, offset + length
        elif operation in (INSERTION, SOFT_CLIP):
            offset += length
        elif operation in (DELETION, SKIP):
            site += length
            after_deletion = operation == DELETION and count > 0
    return count


@inlined
def _reconcile(
    preferred: Integers, other: Integers, mate: int, alleles: Codes, scores: Bytes
) -> None:
    """Change bases to N, so that no site counts in both mates. `mate` is the preferred one."""
    i = j = 0
    while i < len(preferred) and j < len(other):
        ours, theirs = preferred[i], other[j]
        start = max(ours[_START], theirs[_START])
        length = min(ours[_END], theirs[_END]) - start
        i, j = i + (ours[_END] <= theirs[_END]), j + (theirs[_END] <= ours[_END])
        if length <= 0:
            continue
        our_at = ours[_OFFSET] + start - ours[_START]
        their_at = theirs[_OFFSET] + start - theirs[_START]
        our_bases, our_scores = alleles[mate, our_at:], scores[mate, our_at:]
        their_bases, their_scores = alleles[1 - mate, their_at:], scores[1 - mate, their_at:]
        if ours[_OFFSET] == _DELETED:
            for step in range(length * (theirs[_OFFSET] != _DELETED)):
                their_bases[step] = N
        elif theirs[_OFFSET] == _DELETED:
            for step in range(length):
                our_scores[step] = our_scores[step] * 4 // 5
        else:
            for step in range(length):
                our_score, their_score = wide(our_scores[step]), wide(their_scores[step])
                if our_bases[step] == their_bases[step]:
                    our_scores[step], their_bases[step] = min(our_score + their_score, 255), N
                elif our_score >= their_score:
                    our_scores[step], their_bases[step] = our_score * 4 // 5, N
                else:
                    our_bases[step], their_scores[step] = N, their_score * 4 // 5
