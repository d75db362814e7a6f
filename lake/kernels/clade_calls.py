"""Turning a clade's posterior into a call: a status, an abundance and a divergence."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels import marker_evidence
from lake.kernels.clade_posterior import Cells, joined, posterior
from lake.kernels.marker_likelihood import quantiles
from lake.kernels.sequences import Codes, Integers, Reals

_MEDIAN = np.array([0.5])
_MEDIAN_AND_INTERVAL = np.array([0.5, 0.025, 0.975])


@dataclass(frozen=True)
class CallRules:
    min_probability: float = 0.7
    """The probability that a status needs, unless depth has left nothing more to learn."""
    min_support: float = 2.5
    """Markers, and independent reads, that must show the allele: a stray read or two is no call."""
    min_reads_for_absence: float = 30
    """Independent marker reads for `absent`: enough to see a clade at 10%, 19 times in 20."""
    settled_depth: float = 3
    """At this depth of the strain itself, a missing marker is truly missing."""


class Call(NamedTuple):
    status: str
    abundance: float
    abundance_low: float
    abundance_high: float
    novel_abundance: float
    divergence: float | None
    divergence_low: float | None
    divergence_high: float | None
    probability: float
    markers_covered: int
    markers_seen: int


@dataclass(frozen=True)
class Barcodes:
    """All the markers of a reference. A site can mark several clades."""

    sites: Integers
    """The distinct sites, sorted."""
    reference: Codes
    """The reference's allele at each of `sites`."""
    markers: Mapping[str, tuple[Integers, Codes]]
    """For each clade: its places in `sites`, in order, and its alleles."""


def call_sample(
    barcodes: Barcodes, counts: Integers, read_length: float, rules: CallRules
) -> dict[str, Call]:
    """Call every clade from `counts`, [sites, 4 alleles], at the barcodes' sites."""
    counts = counts * marker_evidence.ordinary_depth(counts.sum(axis=1))[:, None]
    depths = counts.sum(axis=1)
    places, alleles = map(np.concatenate, zip(*barcodes.markers.values(), strict=True))
    error = marker_evidence.error_rate(counts[places], barcodes.reference[places], alleles)
    return {
        clade: call_clade(
            counts[places, alleles],
            depths[places],
            marker_evidence.marker_weights(barcodes.sites[places], read_length),
            error,
            rules,
        )
        for clade, (places, alleles) in barcodes.markers.items()
    }


def call_clade(
    hits: Integers, depths: Integers, weights: Reals, error: float, rules: CallRules
) -> Call:
    """Call one clade from the reads with its allele, and all reads, at each of its markers.

    >>> hits, depths = np.tile([2, 3, 4], 50), np.full(150, 10)
    >>> call = call_clade(hits, depths, np.ones(150), 0.001, CallRules())
    >>> call.status, round(call.abundance, 2)
    ('present', 0.3)
    """
    absent, clade, relative, both = posterior(
        marker_evidence.summarise(hits, depths, weights), error
    )
    p_absent, p_novel = float(absent.mass.sum()), float(relative.mass.sum())
    p_present = min(float(clade.mass.sum() + both.mass.sum()), 1.0)
    covered, seen = int(np.count_nonzero(depths)), int(np.count_nonzero(hits))
    alone = joined(clade, relative)
    seen_enough = min(seen, float(weights @ hits)) >= rules.min_support

    if seen_enough and p_present >= rules.min_probability:
        status = "present"
    elif seen_enough and p_novel >= rules.min_probability:
        status = "novel"
    elif p_absent >= rules.min_probability:
        enough = weights @ depths >= rules.min_reads_for_absence
        status = "absent" if enough else "low_coverage"
    elif seen_enough and _median(alone.upper, alone.mass) * depths.mean() >= rules.settled_depth:
        # More reads would not help: the strain sits on a border between two explanations.
        status = "novel" if p_novel > p_absent else "absent"
    else:
        status = "low_coverage"

    ranges, mass = (
        np.concatenate([clade.upper, both.lower]),
        np.concatenate([clade.mass, both.mass]),
    )
    abundance = low = high = novel = 0.0
    if status == "present":
        abundance, low, high = quantiles(ranges, mass, _MEDIAN_AND_INTERVAL).tolist()
    elif p_present > 0.025:
        (high,) = quantiles(ranges, mass, np.array([1 - 0.025 / p_present])).tolist()

    described: Cells | None = None
    if status == "novel":
        described, novel = relative, _median(relative.upper, relative.mass)
    elif status == "present" and both.mass.sum() >= rules.min_probability:
        described, novel = both, _median(both.upper - both.lower[:, ::-1], both.mass)
    elif status == "present" or (status == "low_coverage" and seen_enough and p_absent < 0.5):
        described = alone
    divergence = [None] * 3
    if described is not None:
        divergence = quantiles(described.divergence, described.mass, _MEDIAN_AND_INTERVAL).tolist()

    middle, least, most = divergence
    return Call(status, abundance, low, high, novel, middle, least, most, p_present, covered, seen)


def _median(ranges: Reals, mass: Reals) -> float:
    return float(quantiles(ranges, mass, _MEDIAN)[0]) if mass.any() else 0.0
