"""Finding where reads of other species have piled up: conserved genes and mobile elements.

Such reads say nothing about this species' strains. They mostly carry the reference's alleles, so
they would pass for the reference's own clade, and make every other look novel.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.sequences import Integers, Reals

WINDOW = 200
"""Bases are tallied in windows of this many sites."""
_SPAN = 5  # Windows that are judged together.
_WIDEST_PILE = 0.25


class Tallies(NamedTuple):
    """For each window of the reference."""

    bases: Reals
    mismatches: Reals
    """Bases that differ from the reference, other than at markers."""


def ordinary_sites(
    sites: Integers, depths: Integers, tallies: Tallies, read_length: float
) -> NDArray[np.bool_]:
    """Mark the sites that are in no pile, and are not far deeper than the other `sites`."""
    typical = _typical(depths, 1.0)
    piled, _ = _odd_windows(tallies, read_length)
    return np.asarray(
        (depths <= 3 * typical + 5 * math.sqrt(typical) + 2) & ~piled[sites // WINDOW]
    )


def typical_depth(tallies: Tallies, length: int, read_length: float) -> float:
    """The mean depth outside piles, and stretches that the sample's strains plainly lack."""
    usual = ~np.logical_or(*_odd_windows(tallies, read_length))
    sites = np.diff(np.arange(0, length, WINDOW), append=length)
    return float(tallies.bases[usual].sum() / max(sites[usual].sum(), 1))


def _odd_windows(
    tallies: Tallies, read_length: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The windows in or beside a pile, and those in or beside a hole.

    A pile is far deeper than the rest of the sample, or somewhat deeper and full of mismatches.
    """
    bases, mismatches = (_over_spans(tally) for tally in tallies)
    # A pair of reads, or as much of it as fits, is the unit that depth varies by.
    pair = min(2 * read_length, _SPAN * WINDOW)
    typical = _typical(bases, pair)
    noise = math.sqrt(typical * pair)
    piled = bases > 2 * typical + 4 * noise + pair
    expected = bases * mismatches[~piled].sum() / max(bases[~piled].sum(), 1)
    piled |= (bases > 1.2 * typical + noise) & (mismatches > 1.5 * expected + 4 * np.sqrt(expected))
    return _over_spans(piled) > 0, _over_spans(bases < min(typical / 2, typical - 3 * noise)) > 0


def _over_spans(values: Reals | NDArray[np.bool_]) -> Reals:
    return np.convolve(values, np.ones(_SPAN))[_SPAN // 2 :][: len(values)]


def _typical(amounts: Integers | Reals, unit: float) -> float:
    """The median of the amounts above 0, unless those are few enough to be piles themselves.

    Then it is the amount at which reads of size `unit`, falling evenly, would reach as many.
    """
    breadth = float(np.mean(amounts > 0))
    if breadth >= _WIDEST_PILE:
        return float(np.median(amounts[amounts > 0]))
    return -math.log1p(-breadth) * unit
