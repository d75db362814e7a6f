"""PHLAME's published model of one clade: zero-inflated negative binomial hits on its markers.

The divergence (pi) is the share of markers that the sample lacks. The hits on the rest have a mean
rate (lambda) and a gamma shape (alpha). The abundance is that rate over the mean depth.

The Bayesian form has flat priors on the divergence and on the log rate. Its prior on the shape is
that of PHLAME 1.1.0, exp(20 * alpha * digamma(a)) / gamma(alpha) ** 20, where `a` is the shape of
the depths. The posterior is integrated on grids, not sampled. The maximum-likelihood form fixes
the shape at `a`. Both take the mean depth as known.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lake.kernels import zero_inflated_likelihood as likelihood
from lake.kernels.ranges import Positive, Share
from lake.kernels.sequences import Integers, Reals

_LEVEL = 0.95
_PROFILE_FALL = 1.920729410347062  # Half the 95th percentile of chi-squared with one degree.
_SHAPES, _RATES, _VISIBILITIES, _DIVERGENCES = 64, 256, 192, 320  # Points on each grid.


@dataclass(frozen=True)
class PublishedRules:
    """The paper's thresholds for calling a clade present."""

    max_divergence: Share = 0.35
    """A strain belongs to the clade if it lacks less than this share of the markers."""
    min_probability: Share = 0.5
    """Least posterior probability of a divergence below `max_divergence`. Bayesian form only."""
    max_interval_start: Share = 0.1
    """The divergence's 95% interval must start below this. Bayesian form only."""
    min_markers_seen: Positive = 11
    """Fewest markers with a supporting read for the clade to be modelled."""


class Fit(NamedTuple):
    """One clade in one sample. Intervals are 95%, and contain their estimates."""

    present: bool
    abundance: float
    """The clade's rate over the mean depth, at most 1, whether or not the clade is present."""
    abundance_low: float
    abundance_high: float
    divergence: float
    divergence_low: float
    divergence_high: float
    probability: float
    """That the divergence is below `max_divergence`. Maximum likelihood gives 0 or 1."""


class _Marginal(NamedTuple):
    grid: Reals
    density: Reals


def fit_bayesian(hits: Integers, depths: Integers, rules: PublishedRules) -> Fit | None:
    """Marginal posterior modes and highest-density intervals, or None if too few markers are seen.

    `hits` and `depths` count, for every marker, the reads with its allele and with any allele.

    >>> hits, depths = np.tile([0, 5, 6, 7, 6], 40), np.full(200, 20)
    >>> fit = fit_bayesian(hits, depths, PublishedRules())
    >>> round(fit.abundance, 2), round(fit.divergence, 2), round(fit.probability, 2), fit.present
    (0.3, 0.2, 1.0, False)
    """
    if np.count_nonzero(hits) < max(rules.min_markers_seen, 1):
        return None
    rates, divergences = _posterior(hits, depths)
    divergence, low, high = _mode_and_interval(divergences)
    probability = float(np.interp(rules.max_divergence, divergences.grid, _cumulative(divergences)))
    present = probability >= rules.min_probability and low < rules.max_interval_start
    abundances = _abundances(_mode_and_interval(rates), depths)
    return Fit(present, *abundances, divergence, low, high, probability)


def fit_maximum_likelihood(hits: Integers, depths: Integers, rules: PublishedRules) -> Fit | None:
    """Estimates and profile-likelihood intervals, or None if too few markers are seen.

    >>> hits, depths = np.tile([0, 5, 6, 7, 6], 40), np.full(200, 20)
    >>> fit = fit_maximum_likelihood(hits, depths, PublishedRules())
    >>> round(fit.abundance, 2), round(fit.divergence, 2), fit.present
    (0.3, 0.2, True)
    """
    if np.count_nonzero(hits) < max(rules.min_markers_seen, 1):
        return None
    counts, shape = likelihood.summarise(hits), math.log(likelihood.depth_shape(depths))
    best = likelihood.best_rate(counts, shape)
    visible = likelihood.visibility(best, shape)
    divergence = max(0.0, -math.expm1(likelihood.best_chance(counts, visible) - visible))

    # The divergence's interval is the extent of the region above `floor`. Rates are closest
    # together at the region's ends, where its outline turns fastest.
    floor = likelihood.profile(counts, best, shape) - _PROFILE_FALL
    start, end = likelihood.rate_range(counts, shape, floor)
    low = high = divergence
    for rate in start + (end - start) * np.sin(np.linspace(0, np.pi / 2, 128)) ** 2:
        spare = max(likelihood.profile(counts, rate, shape) - floor, 0.0)
        least, most = likelihood.divergence_range(counts, likelihood.visibility(rate, shape), spare)
        low, high = min(low, least), max(high, most)

    present = divergence < rules.max_divergence
    abundances = _abundances((math.exp(best), math.exp(start), math.exp(end)), depths)
    return Fit(present, *abundances, divergence, low, high, float(present))


def divergence_density(hits: Integers, depths: Integers) -> tuple[Reals, Reals]:
    """Rising divergences, unevenly spaced, and their marginal posterior density.

    The density is negligible beyond the grid. With no hits it is the flat prior.
    """
    if not hits.any():
        return np.linspace(0, 1, _DIVERGENCES), np.ones(_DIVERGENCES)
    grid, density = _posterior(hits, depths)[1]
    return grid, density / np.trapezoid(density, grid)


def _posterior(hits: Integers, depths: Integers) -> tuple[_Marginal, _Marginal]:
    """The marginal densities of the rate and of the divergence, not normalised."""
    counts, centre = likelihood.summarise(hits), math.log(likelihood.depth_shape(depths))
    log_rates, heights, visible = likelihood.posterior_grid(counts, centre, _SHAPES, _RATES)
    matters = heights > -likelihood.NEGLIGIBLE
    mass, visible, columns = np.exp(heights[matters]), visible[matters], np.nonzero(matters)[1]

    # Shape and rate bear on the divergence only through the visibility, so each cell is shared
    # between the two nearest of a list of visibilities, which saves a dimension.
    levels = np.linspace(visible.min() - 1e-12, visible.max(), _VISIBILITIES)
    place = np.interp(visible, levels, np.arange(_VISIBILITIES))
    below = np.minimum(place.astype(np.int64), _VISIBILITIES - 2)
    upper = mass * (place - below)
    to_lower = np.bincount(below, mass - upper, _VISIBILITIES)
    pooled = to_lower + np.bincount(below + 1, upper, _VISIBILITIES)

    # At any one visibility the likelihood is equally wide in the log of the share of markers kept.
    least = likelihood.divergence_range(counts, levels[0], likelihood.NEGLIGIBLE)[0]
    most = likelihood.divergence_range(counts, levels[-1], likelihood.NEGLIGIBLE)[1]
    divergences = 1 - np.geomspace(1 - least, 1 - most, _DIVERGENCES)
    relative = likelihood.divergence_likelihoods(counts, levels, divergences)

    mass *= np.interp(visible, levels, np.trapezoid(relative, divergences))
    rates = np.exp(log_rates)
    return (
        _Marginal(rates, np.bincount(columns, mass, _RATES) / rates),
        _Marginal(divergences, (pooled[:, None] * relative).sum(axis=0)),
    )


def _cumulative(marginal: _Marginal) -> Reals:
    grid, density = marginal
    total = np.cumulative_sum(np.diff(grid) * (density[1:] + density[:-1]), include_initial=True)
    return np.asarray(total / total[-1])


def _mode_and_interval(marginal: _Marginal) -> tuple[float, float, float]:
    """The mode, then the ends of the shortest interval that holds 95%."""
    grid, density = marginal
    top = int(density.argmax())
    mode = float(grid[top])
    if 0 < top < len(grid) - 1:
        near, height = grid[top - 1 : top + 2], density[top - 1 : top + 2]
        slopes = np.diff(height) / np.diff(near)
        mode = float(np.interp(0, -slopes, (near[1:] + near[:-1]) / 2))
    tails, cumulative = np.linspace(0, 1 - _LEVEL, 501), _cumulative(marginal)
    starts, ends = np.interp([tails, tails + _LEVEL], cumulative, grid)
    shortest = (ends - starts).argmin()
    return mode, min(float(starts[shortest]), mode), max(float(ends[shortest]), mode)


def _abundances(rates: tuple[float, float, float], depths: Integers) -> tuple[float, float, float]:
    depth = float(depths.mean())
    estimate, low, high = (min(rate / depth, 1.0) for rate in rates)
    return estimate, low, high
