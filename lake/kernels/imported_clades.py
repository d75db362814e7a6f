"""Clades whose markers were found elsewhere, and whether they fit a reference.

Their file does not say which reference it was built on, but the markers do. That reference is a
strain, so along the genome it carries all of a clade's markers or none, in long runs that only
recombination ends. The exception is the branch that it leaves part-way. Where positions are wrong,
it carries a scattered quarter of every clade's markers.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lake.kernels.barcodes import Barcode
from lake.kernels.compiling import compiled
from lake.kernels.sequences import Codes, Integers, N, Reals

_STRAY = 0.06
"""The share of markers at which a true reference may break a run, as by repeated mutation."""
_SWITCH = 0.005
"""The probability that a run ends between two markers of a clade."""
_DECISIVE = 30.0
"""The log likelihood ratio, of chance to a strain, at which a stretch is refused."""
_MAX_BRANCHES = 50
"""How many stretches may be put down to one branch each before the search ends."""
_ROOT = 0


def reference_mismatch(clades: Sequence[Barcode], reference: Codes) -> str | None:
    """Say why the clades were not built on this reference, or None if nothing shows that.

    None is no proof: one clade alone, or a fault that spans few markers, cannot be judged.

    >>> clade = Barcode("A", None, ("a",), np.array([1, 8]), np.zeros(2, np.uint8))
    >>> reference_mismatch([clade], np.zeros(5, np.uint8))
    'a marker is at position 9, but the reference has only 5 bases'
    """
    last = max((int(clade.sites[-1]) for clade in clades if len(clade.sites)), default=None)
    if last is None:
        return None
    if last >= len(reference):
        return (
            f"a marker is at position {last + 1:,}, "
            f"but the reference has only {len(reference):,} bases"
        )
    sites, tracks, carried, chance = _observations(clades, reference)
    scores = _scores(tracks, carried, chance, len(clades) + 1)
    for _ in range(_MAX_BRANCHES):
        totals = np.concatenate([[0], np.cumsum(scores)])
        end = int(np.argmax(totals - np.minimum.accumulate(totals)))
        start = int(np.argmin(totals[: end + 1]))
        if totals[end] - totals[start] < _DECISIVE:
            break
        # The clade that looks most like chance may be the branch that the reference, or the donor
        # of a recombined block, leaves part-way. The others must convict without it.
        by_track = np.bincount(tracks[start:end], scores[start:end], len(clades) + 1)
        branch = 1 + np.argmax(by_track[1:])
        if by_track.sum() - max(by_track[branch], 0) >= _DECISIVE:
            return (
                f"from about position {sites[start] + 1:,} to {sites[end - 1] + 1:,}, "
                "the reference's bases match the markers only as if by chance"
            )
        scores[start:end][tracks[start:end] == branch] = 0
    return None


def _observations(
    clades: Sequence[Barcode], reference: Codes
) -> tuple[Integers, Integers, NDArray[np.bool_], Reals]:
    """Markers in order: site, track, whether the reference carries it, and that event's chance.

    Clade i is track i + 1. The two sides of the root are one branch, and a strain anywhere has the
    allele of one side or the other, so the sites that they share become the single track _ROOT.
    """
    sizes = np.array([0, *(len(clade.sites) for clade in clades)])
    keys = np.concatenate([clade.sites * N + clade.alleles for clade in clades])
    keys, firsts = np.unique(keys, return_index=True)
    tracks = np.repeat(np.arange(len(sizes)), sizes)[firsts]
    sites, alleles = np.divmod(keys, N)
    composition = np.array([np.count_nonzero(reference == base) + 1 for base in range(N)])
    carried, chance = reference[sites] == alleles, composition[alleles] / composition.sum()

    kept = reference[sites] != N
    shared = np.flatnonzero(sites[1:] == sites[:-1])
    if len(shared):
        pairs = np.sort([tracks[shared], tracks[shared + 1]], axis=0)
        distinct, counts = np.unique(pairs, axis=1, return_counts=True)
        sides = distinct[:, np.argmax(counts)]
        if 2 * counts.max() >= sizes[sides].min():
            shared = shared[(sides == pairs.T).all(axis=1)]
            carried[shared] |= carried[shared + 1]
            chance[shared] += chance[shared + 1]
            tracks[shared] = _ROOT
            kept &= ~np.isin(tracks, sides)
    return sites[kept], tracks[kept], carried[kept], chance[kept]


@compiled()
def _scores(tracks: Integers, carried: NDArray[np.bool_], chance: Reals, count: int) -> Reals:
    """Each marker's log likelihood ratio of chance to a two-state hidden Markov chain per track."""
    scores = np.empty(len(tracks))
    in_run = np.full(count, 0.5)
    for marker, track in enumerate(tracks):
        prior = in_run[track] * (1 - 2 * _SWITCH) + _SWITCH
        fit = 1 - _STRAY if carried[marker] else _STRAY
        as_strain = prior * fit + (1 - prior) * (1 - fit)
        by_chance = chance[marker] if carried[marker] else 1 - chance[marker]
        scores[marker] = np.log(by_chance / as_strain)
        in_run[track] = prior * fit / as_strain
    return scores
