"""Moving between boxes of the frequency at which markers show, and a grid of true abundances.

The two differ even in endless reads, because some strains align better than others. The
difference is modelled on the angle whose squared sine is the frequency.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.sequences import Integers, Reals

STEPS = 1000
"""True abundances are multiples of one over this."""
BIASES = ((0.9, 0.005), (0.1, 0.025))
"""Shares of clades, with the standard deviation of their angle from the true one."""

_CELLS = 320
_CELLS_PER_RADIAN = _CELLS / (math.pi / 2)


def likelihood(ranges: Reals, mass: Reals) -> Reals:
    """[STEPS + 1] At each abundance, from boxes that were integrated under a flat prior on angles.

    No strain has an abundance of 0, so the first value is 0.
    """
    return _blurred(*_blur(), _spread(ranges, mass)) * _CELLS if mass.any() else np.zeros(STEPS + 1)


def box_weights(ranges: Reals, weights: Reals) -> Reals:
    """[boxes] The transpose of `likelihood`: what each box counts for, given abundances' weights.

    >>> ranges, weights = np.array([[0.2, 0.3]]), np.linspace(0, 1, STEPS + 1)
    >>> bool(np.isclose(box_weights(ranges, weights)[0], likelihood(ranges, np.ones(1)) @ weights))
    True
    """
    return _average(ranges, _shown(*_blur(), weights)) * _CELLS if len(ranges) else np.zeros(0)


@cache
def _blur() -> tuple[Reals, Integers]:
    """[STEPS + 1, band] The chance of showing in each nearby cell of angles, and the first."""
    true = np.arcsin(np.sqrt(np.linspace(0, 1, STEPS + 1)))[:, None]
    shown = (np.arange(_CELLS) + 0.5) / _CELLS_PER_RADIAN
    chances = np.zeros((STEPS + 1, _CELLS))
    for share, deviation in BIASES:
        for image in (shown, -shown, math.pi - shown):  # Angles past either end fold back.
            distance = np.abs(image - true) / deviation
            chances += share / deviation * np.exp(-0.5 * distance.clip(max=9) ** 2) * (distance < 9)
    chances /= chances.sum(axis=1, keepdims=True)
    chances[0] = 0
    band = np.count_nonzero(chances, axis=1).max()
    firsts = np.minimum((chances > 0).argmax(axis=1), _CELLS - band)
    return np.take_along_axis(chances, firsts[:, None] + np.arange(band), axis=1), firsts


@compiled(fastmath=True)
def _blurred(chances: Reals, firsts: Integers, cells: Reals) -> Reals:
    found = np.empty(len(chances))
    for step in range(len(chances)):
        total, near = 0.0, cells[firsts[step] :]
        for place in range(chances.shape[1]):
            total += chances[step, place] * near[place]
        found[step] = total
    return found


@compiled(fastmath=True)
def _shown(chances: Reals, firsts: Integers, weights: Reals) -> Reals:
    cells = np.zeros(_CELLS)
    for step in range(len(chances)):
        weight, near = weights[step], cells[firsts[step] :]
        for place in range(chances.shape[1]):
            near[place] += chances[step, place] * weight
    return cells


@compiled()
def _ends(frequencies: Reals) -> tuple[float, float]:
    """A range in cells. A narrow one is widened to a cell, so that its middle is not rounded."""
    start = math.asin(math.sqrt(frequencies[0])) * _CELLS_PER_RADIAN
    end = math.asin(math.sqrt(frequencies[1])) * _CELLS_PER_RADIAN
    width = max(end - start, 1.0)
    start = min(max((start + end - width) / 2, 0.0), _CELLS - width)
    return start, start + width


@compiled()
def _repeats(ranges: Reals, box: int) -> bool:
    """Neighbouring boxes mostly differ only in divergence, so their work is done once."""
    return box > 0 and ranges[box, 0] == ranges[box - 1, 0] and ranges[box, 1] == ranges[box - 1, 1]


@compiled()
def _spread(ranges: Reals, mass: Reals) -> Reals:
    cells, total = np.zeros(_CELLS), 0.0
    for box in range(len(mass) - 1, -1, -1):
        total += mass[box]
        if not _repeats(ranges, box):
            start, end = _ends(ranges[box])
            for cell in range(int(start), min(math.ceil(end), _CELLS)):
                cells[cell] += total * (min(end, cell + 1) - max(start, cell)) / (end - start)
            total = 0.0
    return cells


@compiled()
def _average(ranges: Reals, cells: Reals) -> Reals:
    means = np.zeros(len(ranges))
    for box in range(len(ranges)):
        if _repeats(ranges, box):
            means[box] = means[box - 1]
            continue
        start, end = _ends(ranges[box])
        for cell in range(int(start), min(math.ceil(end), _CELLS)):
            means[box] += cells[cell] * (min(end, cell + 1) - max(start, cell)) / (end - start)
    return means
