"""Integrating the likelihood of a clade's markers on grids that adapt to the data.

Given its depth, a marker's hits are beta-binomial around the frequency of the strains that carry
it. A share `missing` of the markers are in no strain. Of the rest, a share `divergence` are at a
`lower` frequency and the others at an `upper` one.

Frequencies are integrated over the angle whose squared sine they are. Sampling noise is about
even on that scale, and a flat prior on it is Jeffreys' prior. A grid of angles closes in on the
posterior. In each of its cells the likelihood is log-concave in the divergence, so Newton's
method finds the peak and a second grid is laid around that.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.marker_evidence import Evidence
from lake.kernels.sequences import Integers, Reals

OUTLIERS = 0.01
"""Share of markers with any frequency at all, since recombination moves a few between strains."""
MAPPING_BIAS = 0.2
"""Standard deviation, between markers, of the log odds at which one strain's allele is read."""
MIN_GAP, FULL_GAP = 0.5, 1.0
"""The prior of two frequencies rises from 0 to full as their log odds move this far apart.

Closer than that, mapping bias could pass for a relative.
"""

_SEARCH_CELLS = 12
_BITS_OF_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
NEGLIGIBLE = 9.0  # In log density below the peak.


class Data(NamedTuple):
    """The evidence, with the counts that occur listed once so that their terms are shared."""

    weights: Reals
    log_choose: Reals
    outlier: Reals
    values: Integers
    hits: Integers
    """Indices into `values`, as are `misses` and `depths`."""
    misses: Integers
    depths: Integers
    error: float


def prepare(evidence: Evidence, error: float) -> Data:
    """`error` is the rate at which a base is misread as one particular other base."""
    hits, depths, weights, _ = evidence
    values, index = np.unique(np.stack([hits, depths - hits, depths]), return_inverse=True)
    hit, miss, depth = index.reshape(3, -1)
    log_factorial = np.array([math.lgamma(value + 1) for value in values.tolist()])
    log_choose = log_factorial[depth] - log_factorial[hit] - log_factorial[miss]
    return Data(weights, log_choose, OUTLIERS / (depths + 1), values, hit, miss, depth, error)


def pair_likelihoods(data: Data, angles: tuple[float, float], cells: int) -> Reals:
    """[cells, pairs] Each pair's probability, at the middles of even cells of angles."""
    return np.asarray(_likelihoods(data, angles, cells, 1.0, np.zeros(len(data.weights))))


def log_sum(logs: Reals) -> float:
    """Several times faster than `np.logaddexp.reduce`."""
    peak = float(logs.max(initial=-np.inf))
    return peak + math.log(np.exp(logs - peak).sum()) if math.isfinite(peak) else peak


def quantiles(ranges: Reals, mass: Reals, levels: Reals) -> Reals:
    """Quantiles of a mixture of uniform distributions over `ranges`, [cells, 2], within 0 to 1."""
    width = np.maximum(ranges[:, 1] - ranges[:, 0], 1e-12)
    return np.asarray(_bisect(ranges[:, 0].copy(), 1 / width, mass / mass.sum(), levels))


@compiled(fastmath=True)
def _bisect(starts: Reals, per_width: Reals, mass: Reals, levels: Reals) -> Reals:
    found = np.zeros(len(levels))
    for place, level in enumerate(levels):
        for halving in range(1, 25):
            trial, below = found[place] + 0.5**halving, 0.0
            for cell in range(len(mass)):
                below += mass[cell] * min(max((trial - starts[cell]) * per_width[cell], 0.0), 1.0)
            if below < level:
                found[place] = trial
    return found


@compiled()
def integrate(
    data: Data,
    lower: tuple[float, float],
    upper: tuple[float, float],
    divergence: tuple[float, float, float],
    missing: float,
    cells: int,
    slices: int,
) -> Reals:
    """Integrate over two ranges of angles, and over (least, most, prior rate) of divergence.

    Returns a row for each box: its log mass, then the ends of its three ranges. An empty range
    fixes its parameter.
    """
    two_strains = lower[1] > lower[0]
    # Only the half of the square with upper above lower has any prior.
    area = (upper[1] - upper[0]) * ((lower[1] - lower[0]) / 2 if two_strains else 1.0)
    unseen = missing * _likelihoods(data, (0.0, 0.0), 1, 1.0, np.zeros(len(data.weights)))[0]
    side = _SEARCH_CELLS
    while True:
        rows = side if two_strains else 1
        low = _likelihoods(data, lower, rows, 1 - missing, unseen)
        high = _likelihoods(data, upper, side, 1 - missing, unseen)
        gap_prior, heights, modes = _peaks(data, low, high, lower, upper, divergence)
        threshold = heights.max() - NEGLIGIBLE
        if side == cells:
            break
        narrow_lower, kept_lower = _narrow(lower, heights, threshold)
        narrow_upper, kept_upper = _narrow(upper, heights.T.copy(), threshold)
        lower, upper = narrow_lower, narrow_upper
        if min(kept_lower, kept_upper) > 0.6 or upper[1] - upper[0] < 1e-7:
            side = cells

    least, most, rate = divergence
    row_step, column_step = (lower[1] - lower[0]) / rows, (upper[1] - upper[0]) / side
    constant = math.log(column_step * (row_step if two_strains else 1.0) / area)
    if most > least:
        constant -= math.log(-math.expm1(-rate * (most - least)) / rate if rate else most - least)
    row_edges = np.sin(lower[0] + np.arange(rows + 1) * row_step) ** 2
    column_edges = np.sin(upper[0] + np.arange(side + 1) * column_step) ** 2
    boxes = np.empty((rows * side * slices, 7))
    used = 0
    for row in range(rows):
        for column in range(side):
            if heights[row, column] < threshold or not gap_prior[row, column]:
                continue
            start, end = _window(
                data.weights, low[row], high[column], divergence, modes[row, column]
            )
            step = (end - start) / slices
            share = constant + math.log(gap_prior[row, column] * (step if step else 1.0))
            for piece in range(slices):
                middle = start + (piece + 0.5) * step
                box = boxes[used]
                box[0] = share + _height(data.weights, low[row], high[column], rate, middle)
                for edge in range(2):
                    box[1 + edge] = row_edges[row + edge]
                    box[3 + edge] = column_edges[column + edge]
                    box[5 + edge] = start + (piece + edge) * step
                used += 1
    return boxes[:used]


@compiled()
def _middle(angles: tuple[float, float], cell: int, cells: int) -> float:
    """The frequency in the middle of one cell."""
    return math.sin(angles[0] + (cell + 0.5) * (angles[1] - angles[0]) / cells) ** 2


@compiled()
def _likelihoods(
    data: Data, angles: tuple[float, float], cells: int, share: float, rest: Reals
) -> Reals:
    """[cells, pairs] `share` of each pair's probability at each cell's frequency, plus `rest`."""
    result = np.empty((cells, len(data.weights)))
    rising = np.empty((3, len(data.values)))
    for cell in range(cells):
        frequency = _middle(angles, cell, cells)
        mean = frequency * (1 - 3 * data.error) + (1 - frequency) * data.error
        # The error rate itself varies between sites by about its own size.
        variance = (MAPPING_BIAS * frequency * (1 - frequency)) ** 2 + data.error**2
        size = mean * (1 - mean) / variance - 1
        for term, shape in enumerate((mean * size, (1 - mean) * size, size)):
            total, reached = 0.0, 0
            for place, value in enumerate(data.values):
                if value == reached + 1:
                    total += math.log(shape + reached)
                elif value:
                    total = math.lgamma(shape + value) - math.lgamma(shape)
                rising[term, place], reached = total, value
        for pair in range(len(data.weights)):
            log = data.log_choose[pair] - rising[2, data.depths[pair]]
            log += rising[0, data.hits[pair]] + rising[1, data.misses[pair]]
            chance = data.outlier[pair] + (1 - OUTLIERS) * math.exp(max(log, -50.0))
            result[cell, pair] = share * chance + rest[pair]
    return result


@compiled()
def _peaks(
    data: Data,
    low: Reals,
    high: Reals,
    lower: tuple[float, float],
    upper: tuple[float, float],
    divergence: tuple[float, float, float],
) -> tuple[Reals, Reals, Reals]:
    """For each cell: the prior on its gap, its greatest log density, and the divergence there."""
    shape = (len(low), len(high))
    gap_prior, heights, modes = np.ones(shape), np.empty(shape), np.zeros(shape)
    mode = divergence[0]
    for row in range(shape[0]):
        for column in range(shape[1]):
            if lower[1] > lower[0]:
                small, large = _middle(lower, row, shape[0]), _middle(upper, column, shape[1])
                gap = math.log(large * (1 - small) / (small * (1 - large) + 1e-300))
                gap_prior[row, column] = min(max((gap - MIN_GAP) / (FULL_GAP - MIN_GAP), 0.0), 1.0)
                if gap <= MIN_GAP:
                    heights[row, column] = -np.inf
                    continue
            mode = _mode(data.weights, low[row], high[column], divergence, mode)
            heights[row, column] = _height(
                data.weights, low[row], high[column], divergence[2], mode
            )
            modes[row, column] = mode
    return gap_prior, heights, modes


@compiled()
def _narrow(
    angles: tuple[float, float], heights: Reals, threshold: float
) -> tuple[tuple[float, float], float]:
    """The range of the rows that matter, with one row to spare each side, and its share."""
    rows = len(heights)
    first, end = rows, 0
    for row in range(rows):
        if heights[row].max() >= threshold:
            first, end = min(first, max(row - 1, 0)), min(row + 2, rows)
    step = (angles[1] - angles[0]) / rows
    return (angles[0] + first * step, angles[0] + end * step), (end - first) / rows


@compiled(fastmath=True, error_model="numpy", inline="always")
def _log(value: float) -> float:
    """Of a positive number, to 1e-13. Unlike the C library's, a loop can take several at once.

    >>> abs(_log(0.003) - math.log(0.003)) < 1e-13
    True
    """
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    near_one = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    square = ratio * ratio
    series = 1 / 9 + square * (1 / 11 + square * (1 / 13 + square / 15))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * series)))
    return float(2 * ratio * series + np.int32(exponent) * math.log(2))


@compiled(fastmath=True, error_model="numpy")
def _height(weights: Reals, low: Reals, high: Reals, rate: float, divergence: float) -> float:
    """Log likelihood, plus the part of the log prior that depends on the divergence."""
    total = -rate * divergence
    for pair in range(len(weights)):
        total += weights[pair] * _log(high[pair] + divergence * (low[pair] - high[pair]))
    return total


@compiled(fastmath=True, error_model="numpy")
def _derivatives(
    weights: Reals, low: Reals, high: Reals, rate: float, divergence: float
) -> tuple[float, float]:
    """The slope of `_height`, and its curvature as a positive number."""
    slope, curvature = -rate, 1e-9
    for pair in range(len(weights)):
        difference = low[pair] - high[pair]
        ratio = difference / (high[pair] + divergence * difference)
        slope += weights[pair] * ratio
        curvature += weights[pair] * ratio * ratio
    return slope, curvature


@compiled()
def _mode(
    weights: Reals, low: Reals, high: Reals, divergence: tuple[float, float, float], guess: float
) -> float:
    """Newton's method, falling back to bisection when a step leaves the bracket."""
    least, most, rate = divergence
    left, right = -1.0, 2.0
    for _ in range(40):
        slope, curvature = _derivatives(weights, low, high, rate, guess)
        left, right = (guess, right) if slope > 0 else (left, guess)
        target = min(max(guess + slope / curvature, least), most)
        if (target - guess) ** 2 * curvature < 1e-3:
            return target
        guess = target if left < target < right else (left + right) / 2
    return guess


@compiled()
def _window(
    weights: Reals, low: Reals, high: Reals, divergence: tuple[float, float, float], mode: float
) -> tuple[float, float]:
    """The range of divergences around `mode` outside which the density is negligible."""
    least, most, rate = divergence
    slope, curvature = _derivatives(weights, low, high, rate, mode)
    reach = 2 * NEGLIGIBLE / (abs(slope) + math.sqrt(slope**2 + 2 * curvature * NEGLIGIBLE))
    start, end = max(mode - reach, least), min(mode + reach, most)
    # A skewed density falls more slowly than its curvature says. Being log-concave, it falls at
    # least in proportion beyond any point, which bounds how much further to go.
    peak = _height(weights, low, high, rate, mode)
    if start > least:
        fall = max(peak - _height(weights, low, high, rate, start), 1e-9)
        start = max(mode - reach * max(1.0, 6 / fall), least)
    if end < most:
        fall = max(peak - _height(weights, low, high, rate, end), 1e-9)
        end = min(mode + reach * max(1.0, 6 / fall), most)
    return start, end
