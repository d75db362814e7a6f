"""Placing the reads whose alignment is plain, and leaving every other `UNDECIDED` for minimap2.

A fragment is placed only where minimap2 would all but surely give it the same alignment, from end
to end and without a gap, at a mapping quality of `SURE_MAPQ`. Being any bolder would favour the
reference's alleles: reads that have them would be kept where minimap2 drops those that do not.
Scores are those of its `sr` preset.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import inlined, lean
from lake.kernels.reads import (
    ABSENT,
    KEPT,
    LONGEST_SHORT_READ,
    UNDECIDED,
    UNMAPPED,
    Alignments,
    Bytes,
    Rows,
)
from lake.kernels.seeds import K, part_of
from lake.kernels.sequences import Codes, Genome, Integers, N
from lake.kernels.vectors import PADDING, WIDTH, differing, first_bits, lowest_bit, prefetch

SURE_MAPQ = 30

_MARGIN = LONGEST_SHORT_READ + PADDING
_MATCH, _MISMATCH = 2, -8
_WORST_END, _WORST_STRETCH = -4, -23
"""An end with two mismatches, or any stretch, that scores less may be clipped or hide a gap."""
_UNSEEDED_RUN = 25
"""A read's *evidence* is how far its exact runs exceed this. minimap2 finds a seed in each six."""
_ALONE, _STRONGER, _WEAKER = 40, 35, 10
"""The evidence of a single read, and of two mates, at which minimap2 drops under 1 in 200."""
_OVERLAPPING = 50
"""Of the stronger of two mates that overlap, whose seeds minimap2 finds to compete."""
_LONGEST_FRAGMENT = 700
_LONGEST_CHANCE_RUN = K + 7


def target_of(genome: Genome) -> Codes:
    """The sequence as `place` needs it: with margins, and with no N that a read's N equals."""
    return np.pad(genome.codes + (genome.codes == N), _MARGIN, constant_values=N + 1)


def place(
    batch: Alignments, matches: Rows, target: Codes, bounds: Integers, shortest: int, min_mapq: int
) -> NDArray[np.bool_]:
    """Give a fate to each fragment that can have one now, and mark the reads that are too short.

    The batch is `unaligned`, with each read on the strand of its `matches`. A fragment whose only
    match is a chance one is `UNMAPPED`. A read with under `shortest` good bases is not judged: it
    shares the fate of its mate, which it may yet help to align.
    """
    short, may_keep = np.zeros(batch.rows.shape, bool), min_mapq <= SURE_MAPQ
    reads = batch.rows, batch.bases, batch.qualities
    _place(*reads, matches, target, bounds, max(shortest, 1), may_keep, short)
    return short


@lean
def _place(
    rows: Rows,
    bases: Codes,
    qualities: Bytes,
    matches: Rows,
    target: Codes,
    bounds: Integers,
    shortest: int,
    may_keep: bool,
    short: NDArray[np.bool_],
) -> None:
    for fragment in range(len(rows)):
        ahead = min(fragment + 4, len(rows) - 1)
        judged = weakest = strongest = real = 0
        for mate in range(2):
            for step in range(0, 3 * WIDTH, WIDTH):
                prefetch(target, _MARGIN + _site(rows[ahead, mate], matches[ahead, mate]) + step)
            row, match = rows[fragment, mate], matches[fragment, mate]
            if row["fate"] == ABSENT:
                continue
            first, last = row["at"], row["at"] + row["length"]
            while first < last and not qualities[first]:
                first += 1
            while first < last and not qualities[last - 1]:
                last -= 1
            if last - first < shortest and row["length"] <= LONGEST_SHORT_READ:
                short[fragment, mate] = True
                real += match["agreeing"] + match["others"] > 0
                continue
            its = _judge(row, match, bases, first, last - first, target, bounds)
            weakest = min(weakest, its) if judged else its
            judged, strongest, real = judged + 1, max(strongest, its), real + (its >= 0)
        one, two = rows[fragment, 0], rows[fragment, 1]
        sure = weakest >= _ALONE
        if judged == 2 and weakest >= _WEAKER:
            size = _fragment_length(one, two)
            if 0 < size < max(one["length"], two["length"]):
                sure = False  # One mate runs past the other, and minimap2 may not pair them.
            elif 0 < size <= _LONGEST_FRAGMENT:
                apart = size >= one["length"] + two["length"]
                sure = strongest >= (_STRONGER if apart else _OVERLAPPING)
        fate = KEPT if sure and may_keep else UNDECIDED if real and judged else UNMAPPED
        for mate in range(2):
            if rows[fragment, mate]["fate"] != ABSENT:
                rows[fragment, mate]["fate"] = fate


@inlined
def _site(row: np.void, match: np.void) -> int:
    return int(match["origin"] - (row["length"] - 1) * match["reverse"])


@inlined
def _judge(
    row: np.void,
    match: np.void,
    bases: Codes,
    first: int,
    length: int,
    target: Codes,
    bounds: Integers,
) -> int:
    """Put a read where its seeds say, and judge the `length` good bases from `first`.

    Returns its evidence; 0 if in doubt, and -1 if it is foreign.
    """
    seeds, site = match["agreeing"] + match["others"], _site(row, match)
    if not seeds or row["length"] > LONGEST_SHORT_READ:
        return 0 if seeds > 1 else -1
    if not -row["length"] < site < bounds[-1]:  # Its seed was in a part that has been cut off.
        return 0
    evidence = mismatches = longest = since_peak = 0
    previous = -1
    # How the read scores up to a mismatch: up to the last one, and at best up to an earlier one.
    before_last = before_earlier = -(1 << 30)
    plain = True
    for at in range(0, length, WIDTH):
        wrong = differing(bases, first + at, target, _MARGIN + site + first - row["at"] + at)
        wrong &= first_bits(length - at)
        while wrong:
            here = at + lowest_bit(wrong)
            wrong &= wrong - 1
            run, previous = here - previous - 1, here
            evidence, longest = evidence + max(run - _UNSEEDED_RUN, 0), max(longest, run)
            before_earlier = max(before_earlier, before_last)
            before_last = _MATCH * (here - mismatches) + _MISMATCH * mismatches
            since_peak = min(since_peak + _MATCH * run, 0) + _MISMATCH
            plain &= since_peak >= _WORST_STRETCH
            plain &= not mismatches or before_last + _MISMATCH >= _WORST_END
            mismatches += 1
    run = length - previous - 1
    evidence, longest = evidence + max(run - _UNSEEDED_RUN, 0), max(longest, run)
    score = _MATCH * (length - mismatches) + _MISMATCH * mismatches
    if seeds <= 2 and longest <= _LONGEST_CHANCE_RUN and 2 * mismatches > length - K:
        return -1
    contig = part_of(site, bounds)
    row["contig"], row["start"] = contig, site - bounds[contig]
    plain &= score - before_earlier >= _WORST_END
    plain &= site >= 0 and site + row["length"] <= bounds[contig + 1]
    return evidence if plain and 4 * match["others"] <= match["agreeing"] else 0


@inlined
def _fragment_length(one: np.void, two: np.void) -> int:
    """From the first base of one mate to the other's, if they face each other. Else 0 or less."""
    if one["contig"] != two["contig"] or one["reverse"] == two["reverse"]:
        return 0
    if two["reverse"]:
        return int(two["start"] + two["length"] - one["start"])
    return int(one["start"] + one["length"] - two["start"])
