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
    """Mark the sites that are in no pile.

    A pile is far deeper than the rest of the sample, or somewhat deeper and full of mismatches.
    """
    typical = _typical(depths, 1.0)
    ordinary = depths <= 3 * typical + 5 * math.sqrt(typical) + 2

    bases, mismatches = (_over_spans(tally) for tally in tallies)
    # A pair of reads, or as much of it as fits, is the unit that depth varies by.
    pair = min(2 * read_length, _SPAN * WINDOW)
    typical = _typical(bases, pair)
    noise = math.sqrt(typical * pair)
    piled = bases > 2 * typical + 4 * noise + pair
    expected = bases * mismatches[~piled].sum() / max(bases[~piled].sum(), 1)
    piled |= (bases > 1.2 * typical + noise) & (mismatches > 1.5 * expected + 4 * np.sqrt(expected))
    return np.asarray(ordinary & (_over_spans(piled)[sites // WINDOW] == 0))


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
