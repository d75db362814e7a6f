"""From a sample's base counts at marker sites to the evidence that the clade model reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lake.kernels.sequences import Codes, Integers, N, Reals

# Until a sample's reads outweigh this many imagined ones, its error rate stays near the usual.
_USUAL_ERROR_RATE, _IMAGINED_READS = 0.001, 1000
MATE_REACH = 4
TRACT_LENGTH = 10_000


class Tracts(NamedTuple):
    """A clade's covered markers in order, cut into stretches of the genome."""

    pairs: Integers
    """Each marker's place among the distinct pairs."""
    weights: Reals
    starts: Integers
    """The first marker of each stretch."""


class Evidence(NamedTuple):
    """The distinct (hits, depth) pairs among a clade's covered markers."""

    hits: Integers
    """Reads with the clade's allele."""
    depths: Integers
    weights: Reals
    """How many independent markers the pair stands for."""
    tracts: Tracts


def marker_weights(sites: Integers, read_length: float) -> Reals:
    """One over the number of markers expected on a read pair that covers each of sorted `sites`.

    Markers on one pair are not independent, so a cluster counts little more than a lone marker.
    The mate is taken to lie within MATE_REACH read lengths.

    >>> marker_weights(np.array([0, 50, 1000]), 100).round(2)
    array([0.58, 0.58, 1.  ])
    """
    on_mate = (_neighbours(sites, MATE_REACH * read_length) - 1) / MATE_REACH
    return np.asarray(1 / (_neighbours(sites, read_length) + on_mate))


def _neighbours(sites: Integers, length: float) -> Reals:
    # A stretch over site s also covers site t with probability 1 - |s - t| / length.
    here = np.arange(len(sites))
    low = np.searchsorted(sites, sites - length, side="right")
    high = np.searchsorted(sites, sites + length, side="left")
    total = np.concatenate([[0], np.cumsum(sites)])
    before = (here - low) * sites - (total[here] - total[low])
    after = (total[high] - total[here]) - (high - here) * sites
    return np.asarray(high - low - (before + after) / length)


def summarise(sites: Integers, hits: Integers, depths: Integers, weights: Reals) -> Evidence:
    covered = depths > 0
    base = int(depths.max(initial=0)) + 1
    pairs, which = np.unique(depths[covered] * base + hits[covered], return_inverse=True)
    starts = np.flatnonzero(np.diff(sites[covered] // TRACT_LENGTH, prepend=-1))
    tracts = Tracts(which, weights[covered], starts)
    totals = np.bincount(which, tracts.weights).astype(float)
    return Evidence(pairs % base, pairs // base, totals, tracts)


def error_rate(counts: Integers, reference: Codes, alleles: Codes) -> float:
    """Estimate how often a base is misread as one particular other base.

    `counts` is [markers, 4]. Where a marker differs from the reference, strains have one of those
    two alleles, and the other two can only be errors.
    """
    usable = (alleles != reference) & (reference != N)
    counts, rows = counts[usable], np.arange(usable.sum())
    depths = counts.sum(axis=1)
    errors = depths - counts[rows, alleles[usable]] - counts[rows, reference[usable]]
    # Many reads of a third allele are a strain, not errors.
    plain = errors <= 1 + 0.1 * depths
    imagined = _USUAL_ERROR_RATE * _IMAGINED_READS
    return float((errors[plain].sum() / 2 + imagined) / (depths[plain].sum() + _IMAGINED_READS))
