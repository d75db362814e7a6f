"""The zero-inflated negative binomial likelihood, and where it is not negligible.

A share `divergence` of the markers have no hits. The rest have Poisson hits whose rate varies
between markers as a gamma distribution with mean `rate` and shape `shape`.

The likelihood has two factors. How many markers are seen is binomial, with the chance
(1 - divergence) * visibility, where visibility is the chance that a marker that is there has a
hit. The hits of those seen are zero-truncated negative binomial, whatever the divergence. So the
best divergence is known in closed form, and every search here is in one dimension.

Rates, shapes and chances are passed as logarithms. Log likelihoods omit a constant.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.sequences import Integers, Reals

PRIOR_STRENGTH = 20
"""The prior on the shape is worth this many markers' rates."""
MAX_SHAPE = 1e6
"""Stands for Poisson depths. At 5000x it adds 0.5% to their variance."""
NEGLIGIBLE = 16.0  # In log density below the peak.

_HALVINGS = 40
_RATE_REACH = 20.0  # Only a shape near 0 leaves any likelihood this many e-folds from the best.
_SHAPE_REACH, _SHAPE_STEP = 10.0, 0.5


class Counts(NamedTuple):
    """All that the likelihood needs of a clade's hits."""

    seen: int
    unseen: int
    total: float
    values: Reals
    """Stand-ins for the hits of the markers seen, each for `weights` markers."""
    weights: Reals


def summarise(hits: Integers) -> Counts:
    """Hits within 5% of each other become two values with the same mean and variance."""
    positive = hits[hits > 0].astype(np.float64)
    group = (20 * np.log(positive)).astype(np.int64)
    sizes = np.bincount(group)
    means = np.bincount(group, positive) / np.maximum(sizes, 1)
    squares = np.bincount(group, (positive - means[group]) ** 2)
    used = sizes > 0
    spread = np.sqrt(squares[used] / sizes[used])
    values = np.concatenate([means[used] - spread, means[used] + spread])
    weights = np.tile(sizes[used] / 2, 2)
    return Counts(len(positive), len(hits) - len(positive), float(positive.sum()), values, weights)


def depth_shape(depths: Integers) -> float:
    """The moment estimate of the negative binomial shape of the depths.

    >>> depth_shape(np.array([0, 4, 8]))
    1.3333333333333333
    """
    mean = float(depths.mean())
    excess = float(depths.var(ddof=1)) - mean if len(depths) > 1 else 0.0
    return min(mean**2 / excess, MAX_SHAPE) if excess > 0 else MAX_SHAPE


@compiled()
def visibility(rate: float, shape: float) -> float:
    """Log chance that a marker that is there has a hit."""
    return math.log(-math.expm1(-math.exp(shape) * math.log1p(math.exp(rate - shape))))


@compiled()
def binomial(seen: int, unseen: int, chance: float) -> float:
    """The factor for how many markers are seen."""
    return seen * chance + (unseen * math.log(-math.expm1(chance)) if unseen else 0.0)


@compiled()
def best_chance(counts: Counts, visible: float) -> float:
    """The share of markers seen, unless that would take a divergence below 0."""
    return min(math.log(counts.seen / (counts.seen + counts.unseen)), visible)


@compiled()
def profile(counts: Counts, rate: float, shape: float) -> float:
    """Log likelihood at the best divergence, without the terms in the shape alone."""
    visible = visibility(rate, shape)
    truncated = -counts.seen * (math.exp(shape) * math.log1p(math.exp(rate - shape)) + visible)
    truncated -= counts.total * math.log1p(math.exp(shape - rate))
    return truncated + binomial(counts.seen, counts.unseen, best_chance(counts, visible))


@compiled()
def best_rate(counts: Counts, shape: float) -> float:
    """The rate at which the markers seen have their mean, or else the mean of all markers."""
    mean_seen = math.log(counts.total / counts.seen)
    low, high = math.log(counts.total / (counts.seen + counts.unseen)), mean_seen
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if middle - visibility(middle, shape) < mean_seen:
            low = middle
        else:
            high = middle
    return low


@compiled()
def rate_range(counts: Counts, shape: float, floor: float) -> tuple[float, float]:
    """The rates between which `profile` is above `floor`."""
    best = best_rate(counts, shape)
    ends = np.full(2, best)
    for side in range(2):
        step = (2 * side - 1) * _RATE_REACH
        for _ in range(_HALVINGS):
            step /= 2
            if profile(counts, ends[side] + step, shape) > floor:
                ends[side] += step
    return ends[0], ends[1]


@compiled()
def divergence_range(counts: Counts, visible: float, fall: float) -> tuple[float, float]:
    """The divergences within `fall` of the greatest log likelihood at one visibility."""
    best = best_chance(counts, visible)
    floor = binomial(counts.seen, counts.unseen, best) - fall
    ends = np.full(2, best)
    for side, step in enumerate((visible - best, -1 - fall / counts.seen)):
        for _ in range(_HALVINGS):
            if binomial(counts.seen, counts.unseen, ends[side] + step) > floor:
                ends[side] += step
                if ends[side] >= visible:
                    break
            step /= 2
    return max(0.0, -math.expm1(ends[0] - visible)), max(0.0, -math.expm1(ends[1] - visible))


@compiled()
def _shape_terms(counts: Counts, shape: float, centre: float) -> float:
    """What `profile` leaves out, plus the log prior of a log shape.

    The prior is conjugate to the gamma distribution, with its mode at the shape `centre`.
    """
    alpha, mode = math.exp(shape), math.exp(centre)
    digamma = (math.lgamma(mode * 1.00001) - math.lgamma(mode * 0.99999)) / (mode * 0.00002)
    log_gamma = math.lgamma(alpha)
    total = PRIOR_STRENGTH * (alpha * digamma - log_gamma) + shape
    for place, value in enumerate(counts.values):
        total += counts.weights[place] * (math.lgamma(value + alpha) - log_gamma)
    return total


@compiled()
def _shape_height(counts: Counts, shape: float, centre: float) -> float:
    return _shape_terms(counts, shape, centre) + profile(counts, best_rate(counts, shape), shape)


@compiled()
def _best_shape(counts: Counts, centre: float) -> tuple[float, float]:
    """The highest peak of `_shape_height`, and its height.

    Hits far more dispersed than the depths give one peak near the prior's and one near their own.
    Either may be much narrower than the scan's step, so each is climbed before they are compared.
    """
    shapes = np.arange(min(centre, 0.0) - _SHAPE_REACH, centre + _SHAPE_REACH, _SHAPE_STEP)
    heights = np.array([_shape_height(counts, shape, centre) for shape in shapes])
    best, highest = centre, -np.inf
    for place, shape in enumerate(shapes):
        height, step = heights[place], _SHAPE_STEP
        if height < heights[max(place - 1, 0) : place + 2].max():
            continue
        while step > 1e-5:
            step /= 2
            for trial in (shape - step, shape + step):
                reached = _shape_height(counts, trial, centre)
                if reached > height:
                    shape, height = trial, reached
        if height > highest:
            best, highest = shape, height
    return best, highest


@compiled()
def posterior_grid(
    counts: Counts, centre: float, rows: int, columns: int
) -> tuple[Reals, Reals, Reals]:
    """Lay a grid of shapes and rates over the posterior.

    Returns the rates, then two arrays [shapes, rates]: the log posterior at the best divergence,
    relative to its peak, and the log visibility.
    """
    best, peak = _best_shape(counts, centre)
    floor = peak - NEGLIGIBLE
    reach = np.array([-1e-4, 1e-4])
    for side in range(2):
        while _shape_height(counts, best + reach[side], centre) > floor:
            reach[side] *= 1.4
    shapes = np.linspace(best + reach[0], best + reach[1], rows)
    terms = np.array([_shape_terms(counts, shape, centre) for shape in shapes])

    low, high = np.inf, -np.inf
    for row, shape in enumerate(shapes):
        start, end = rate_range(counts, shape, floor - terms[row])
        if end > start:
            low, high = min(low, start), max(high, end)
    rates = np.linspace(low, high, columns)

    heights, visible = np.empty((rows, columns)), np.empty((rows, columns))
    for row, shape in enumerate(shapes):
        for column, rate in enumerate(rates):
            heights[row, column] = terms[row] + profile(counts, rate, shape) - peak
            visible[row, column] = visibility(rate, shape)
    return rates, heights, visible


@compiled()
def divergence_likelihoods(counts: Counts, visible: Reals, divergences: Reals) -> Reals:
    """[visibilities, divergences] The likelihood, relative to that at the best divergence."""
    kept = np.log1p(-divergences)
    result = np.empty((len(visible), len(kept)))
    for row in range(len(visible)):
        peak = binomial(counts.seen, counts.unseen, best_chance(counts, visible[row]))
        for column in range(len(kept)):
            height = binomial(counts.seen, counts.unseen, visible[row] + kept[column])
            result[row, column] = math.exp(max(height - peak, -100.0))
    return result
