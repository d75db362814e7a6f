"""Turning a sample's posterior into calls: a status, an abundance and a divergence a clade."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels import marker_evidence
from lake.kernels.barcodes import Barcodes
from lake.kernels.clade_posterior import Cells, joined, noise_ceiling, posterior
from lake.kernels.frequency_grids import STEPS
from lake.kernels.marker_likelihood import quantiles
from lake.kernels.ranges import Share
from lake.kernels.sequences import Integers, Reals
from lake.kernels.tree_posterior import Marginal, Nesting, marginals

_MEDIAN = np.array([0.5])
_MEDIAN_AND_INTERVAL = np.array([0.5, 0.025, 0.975])
# The range that each abundance on the grid stands for. The last is a sample of nothing else.
_GRID = (np.arange(1, STEPS + 1)[:, None] + np.array([-0.5, 0.5])) / STEPS
_GRID[-1] = 1
_CLEAR_STRAY, _MOST_MEASURED = 0.99, 0.92


@dataclass(frozen=True)
class CallRules:
    min_probability: Share = 0.6
    """The probability that a status needs, unless depth has left nothing more to learn."""
    min_support: float = 2.5
    """Markers, and independent reads, that must show the allele: a stray read is no call."""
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


class Reads(NamedTuple):
    """At each of one clade's markers."""

    sites: Integers
    hits: Integers
    depths: Integers
    weights: Reals
    """How many independent markers it counts for."""


def marker_reads(
    barcodes: Barcodes, counts: Integers, read_length: float
) -> tuple[list[Reads], float]:
    """Each clade's reads and the sample's error rate, from [barcodes.sites, 4 alleles] counts."""
    depths = counts.sum(axis=1)
    places = np.concatenate(barcodes.places)
    alleles = np.concatenate([clade.alleles for clade in barcodes.clades])
    error = marker_evidence.error_rate(counts[places], barcodes.reference[places], alleles)
    return [
        Reads(
            clade.sites,
            counts[places, clade.alleles],
            depths[places],
            # Clades that share a site read the same evidence, and the tree adds it up.
            marker_evidence.marker_weights(clade.sites, read_length) / barcodes.sharing[places],
        )
        for clade, places in zip(barcodes.clades, barcodes.places, strict=True)
    ], error


def joint_posterior(nesting: Nesting, reads: Sequence[Reads], error: float) -> list[Marginal]:
    return marginals(nesting, [posterior(marker_evidence.summarise(*r), error) for r in reads])


def call_clades(
    nesting: Nesting, reads: Sequence[Reads], error: float, rules: CallRules
) -> list[Call]:
    """Call every clade. A present clade's ancestors are present, and hold all that is in them.

    >>> lone = Nesting(np.array([-1]), np.array([True, True]), np.array([False]))
    >>> reads = Reads(np.arange(150) * 1000, np.tile([2, 3, 4], 50), np.full(150, 10), np.ones(150))
    >>> (call,) = call_clades(lone, [reads], 0.001, CallRules())
    >>> call.status, round(call.abundance, 2)
    ('present', 0.3)
    """
    posteriors = joint_posterior(nesting, reads, error)
    holds_present = np.zeros(len(reads) + 1, bool)
    calls = []
    for clade in reversed(range(len(reads))):
        evidence = posteriors[clade], reads[clade]
        status = "present" if holds_present[clade] else _status(*evidence, rules)
        holds_present[nesting.parent[clade]] |= status == "present"
        calls.append(_describe(status, *evidence, error, rules))
    return _fit_within_parents(nesting, calls[::-1])


def _seen_enough(reads: Reads, rules: CallRules) -> bool:
    return (
        min(int(np.count_nonzero(reads.hits)), float(reads.weights @ reads.hits))
        >= rules.min_support
    )


def _status(marginal: Marginal, reads: Reads, rules: CallRules) -> str:
    p_present, p_novel = 1 - marginal.abundance[0], marginal.relative.mass.sum()
    p_absent = 1 - p_present - p_novel
    if p_absent >= rules.min_probability:
        enough = reads.weights @ reads.depths >= rules.min_reads_for_absence
        return "absent" if enough else "low_coverage"
    if not _seen_enough(reads, rules):
        return "low_coverage"
    if max(p_present, p_novel) >= rules.min_probability:
        return "present" if p_present >= rules.min_probability else "novel"
    alone = joined(marginal.members, marginal.relative)
    if _median(alone.upper, alone.mass) * reads.depths.mean() >= rules.settled_depth:
        # More reads would not help: the strain sits on a border between two explanations.
        return "novel" if p_novel > max(p_absent, 0) else "absent"
    return "low_coverage"


def _describe(
    status: str, marginal: Marginal, reads: Reads, error: float, rules: CallRules
) -> Call:
    chances, members, relative, both, stray = marginal
    p_present = min(float(chances[1:].sum()), 1.0)
    abundance = low = high = novel = 0.0
    if status == "present":
        abundance, low, high = quantiles(_GRID, chances[1:], _MEDIAN_AND_INTERVAL).tolist()
    else:
        # In a large tree any one clade is unlikely from the start, which is no bound from the data.
        high = min(max(noise_ceiling(error), 3.7 / max(float(reads.weights @ reads.depths), 1)), 1)
        if status == "low_coverage" or p_present > 0.025:
            tail = 0.025 if status == "low_coverage" else 0.025 / p_present
            high = max(high, float(quantiles(_GRID, chances[1:], np.array([1 - tail]))[0]))

    described: Cells | None = None
    if status == "novel":
        described, novel = relative, _median(relative.upper, relative.mass)
    elif status == "present" and both.mass.sum() >= rules.min_probability:
        described, novel = both, _median(both.upper - both.lower[:, ::-1], both.mass)
    elif status == "present":
        described = joined(members, relative, both._replace(divergence=both.missing))
    elif status == "low_coverage" and _seen_enough(reads, rules):
        alone = joined(members, relative)
        described = alone if alone.mass.sum() > 0.5 else None
    elif status == "absent" and stray.mass.sum() + relative.mass.sum() >= _CLEAR_STRAY:
        alone = joined(stray, relative)
        # Near the model's limit, the strain may have far fewer markers than the estimate says.
        described = alone if _median(alone.divergence, alone.mass) < _MOST_MEASURED else None
    divergence = [None] * 3
    if described is not None and described.mass.any():
        divergence = quantiles(described.divergence, described.mass, _MEDIAN_AND_INTERVAL).tolist()

    middle, least, most = divergence
    covered, seen = int(np.count_nonzero(reads.depths)), int(np.count_nonzero(reads.hits))
    return Call(status, abundance, low, high, novel, middle, least, most, p_present, covered, seen)


def _fit_within_parents(nesting: Nesting, calls: list[Call]) -> list[Call]:
    """Medians need not add up as the abundances themselves do, so shrink any that overflow."""
    claimed = np.zeros(len(calls) + 1)
    sizes = [
        call.abundance + call.novel_abundance * (not mirrored)
        for call, mirrored in zip(calls, nesting.mirrored, strict=True)
    ]
    np.add.at(claimed, nesting.parent, sizes)
    for clade, (call, parent) in enumerate(zip(calls, nesting.parent, strict=True)):
        room = 1.0 if parent < 0 else calls[parent].abundance or 1.0
        # The margin keeps a sum within its bound in whatever order it is rounded.
        if claimed[parent] > (room := room * (1 - 1e-9)):
            abundance = call.abundance * room / claimed[parent]
            calls[clade] = call._replace(
                abundance=abundance,
                abundance_low=min(call.abundance_low, abundance),
                novel_abundance=call.novel_abundance * room / claimed[parent],
            )
    return calls


def _median(ranges: Reals, mass: Reals) -> float:
    return float(quantiles(ranges, mass, _MEDIAN)[0]) if mass.any() else 0.0
