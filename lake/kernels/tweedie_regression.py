"""Regression of counts of events, with a variance that is a power of the mean, and its bootstrap.

A power of 0 is least squares. A power of 1 is quasi-Poisson, and one between 1 and 2 is Tweedie,
both with a log link. There the misfit is convex, so Newton's method with halved steps finds the
estimate whenever there is one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lake.kernels.compiling import compiled, lean
from lake.kernels.line_search import BEST, advance, begin
from lake.kernels.sequences import Integers, Reals
from lake.kernels.tweedie import log_bases

LEAST_POWER, MOST_POWER = 1.01, 1.99
STATUSES = ("ok", "not_converged", "separated", "not_identifiable", "no_events")
_OK, _NOT_CONVERGED, _SEPARATED, _NOT_IDENTIFIABLE, _NO_EVENTS = range(len(STATUSES))

_POWER_TOLERANCE = 1.2e-4
_MOST_STEPS, _MOST_HALVINGS, _LONGEST_STEP = 100, 30, 20.0
_SETTLED = 1e-4
"""A step that moves no linear predictor further leaves an error of about its square."""
_VANISHED = math.log(1e-12)


@dataclass(frozen=True)
class Fit:
    status: str
    coefficients: Reals
    power: float
    dispersion: float
    """Pearson's."""

    def means(self, design: Reals) -> Reals:
        linear = design @ self.coefficients
        return np.exp(linear) if self.power else linear


def fit(design: Reals, y: Reals, power: float | None = None) -> Fit:
    """[rows, terms] and [rows]. Without a `power`, it is the likeliest at Pearson's dispersion.

    >>> design = np.array([[1.0, 0], [1, 0], [1, 1], [1, 1]])
    >>> fit(design, np.array([1.0, 3, 5, 7]), 1.5).means(design).round(6).tolist()
    [2.0, 2.0, 6.0, 6.0]
    """
    statuses, estimates = refit(design, y, power, [np.ones(len(y))], np.zeros(design.shape[1]))
    *coefficients, found, dispersion = estimates[0].tolist()
    return Fit(STATUSES[statuses[0]], np.array(coefficients), found, dispersion)


def refit(
    design: Reals, y: Reals, power: float | None, counts: Iterable[Reals], start: Reals
) -> tuple[Integers, Reals]:
    """For each count of the rows: a place in STATUSES, and the coefficients, power and dispersion.

    They are NaN where there is no estimate, and as far as the search got where it is endless.
    """
    order = np.argsort(y, kind="stable")
    scale = scale_of(design)
    scaled, y = np.ascontiguousarray((design / scale)[order]), y[order].astype(float)
    statuses, estimates = [], []
    for its in counts:
        kept = np.flatnonzero(weights := its[order].astype(float))
        beta = start * scale
        status, *others = _fit(
            scaled[kept], y[kept], weights[kept], math.nan if power is None else power, beta
        )
        statuses.append(status)
        estimates.append([*beta / scale, *others])
    return np.array(statuses), np.array(estimates)


def model_covariance(found: Fit, design: Reals) -> Reals:
    """Of the coefficients, if the variance is as the model has it."""
    scale = scale_of(design)
    weights = found.means(design) ** (2 - found.power) if found.power else np.ones(len(design))
    information = (design / scale).T @ (design / scale * weights[:, None])
    return np.asarray(found.dispersion * np.linalg.inv(information) / np.outer(scale, scale))


def influences(found: Fit, design: Reals, y: Reals) -> Reals:
    """[rows, terms] About how far each row moves the coefficients from where the others put them.

    Their cross-products are the robust covariance known as HC3.
    """
    scale = scale_of(design)
    scaled, beta = np.ascontiguousarray(design / scale), found.coefficients * scale
    return np.asarray(row_influences(scaled, y.astype(float), found.power, beta) / scale)


def scale_of(design: Reals) -> Reals:
    """What to divide each column by, so that a tree's units do not matter to the arithmetic."""
    scale = np.sqrt((design**2).sum(axis=0) / max(len(design), 1))
    return np.where(scale > 0, scale, 1)


@compiled(error_model="numpy")
def _fit(
    design: Reals, y: Reals, weights: Reals, power: float, beta: Reals
) -> tuple[int, float, float]:
    """`y` is in rising order. `beta` is the start, and becomes the estimate."""
    size, spare = len(beta), weights.sum() - len(beta)
    system = np.zeros((size, size + 1))
    for row in range(len(y)):
        _add_row(system, design[row], weights[row], weights[row] * y[row])
    if not y.any() or spare < 1 or not _solve(system):
        beta[:] = np.nan
        return _NOT_IDENTIFIABLE if y.any() else _NO_EVENTS, math.nan, math.nan
    if power == 0:
        beta[:] = system[:, size]
        return _OK, power, (weights * (y - (design * beta).sum(axis=1)) ** 2).sum() / spare
    if not beta.any():  # Least squares on the logarithms is near enough to start from.
        system[:] = 0
        for row in range(len(y)):
            logged = math.log(y[row] + 0.1 * y.mean())
            _add_row(system, design[row], weights[row], weights[row] * logged)
        _solve(system)
        beta[:] = system[:, size]
    if math.isnan(power):
        power = _likeliest_power(design, y, weights, beta)
    status, _, pearson = descend(design, y, weights, power, beta)
    return status, power, pearson / spare


@compiled(error_model="numpy")
def _likeliest_power(design: Reals, y: Reals, weights: Reals, beta: Reals) -> float:
    logged, repeats, distinct = np.empty(len(y)), np.zeros(len(y)), 0
    for row in np.flatnonzero(y):
        if not distinct or y[row] != y[row - 1]:
            logged[distinct], distinct = math.log(y[row]), distinct + 1
        repeats[distinct - 1] += weights[row]
    search, power = begin(LEAST_POWER, MOST_POWER)
    while not math.isnan(power):
        _, misfit, pearson = descend(design, y, weights, power, beta)
        dispersion, value = pearson / (weights.sum() - len(beta)), math.inf
        if 0 < dispersion < math.inf:
            bases = log_bases(logged[:distinct], dispersion, power)[0]
            value = misfit / dispersion - (bases * repeats[:distinct]).sum()
        power = advance(search, power, value, _POWER_TOLERANCE)
    return float(search[BEST])


@compiled(error_model="numpy")
def descend(
    design: Reals, y: Reals, weights: Reals, power: float, beta: Reals
) -> tuple[int, float, float]:
    """Move `beta` to the estimate. Returns a place in STATUSES, the misfit, and Pearson's sum."""
    size = len(beta)
    system, floor = np.empty((size, size + 1)), math.log(y.mean()) + _VANISHED
    misfit, pearson, lowest = _measure(design, y, weights, power, beta, system)
    for _ in range(_MOST_STEPS):
        if not _solve(system):
            break
        step, longest = system[:, size].copy(), 0.0
        for row in range(len(y)):
            longest = max(longest, abs(_dot(design[row], step)))
        if longest > _LONGEST_STEP:
            step *= _LONGEST_STEP / longest
        before = misfit
        for _ in range(_MOST_HALVINGS):
            misfit, pearson, lowest = _measure(design, y, weights, power, beta + step, system)
            if misfit <= before + 1e-13 * abs(before):
                break
            step /= 2
        else:
            break
        beta += step
        if longest < _SETTLED:
            return _OK if lowest > floor else _SEPARATED, misfit, pearson
        if lowest < 4 * floor - 100:
            break
    return _NOT_CONVERGED if lowest > floor else _SEPARATED, misfit, pearson


@compiled(error_model="numpy")
def row_influences(design: Reals, y: Reals, power: float, beta: Reals) -> Reals:
    size = len(beta)
    weights, scores, information = np.ones(len(y)), np.empty(len(y)), np.zeros((size, size + 1))
    for row in range(len(y)):
        linear = _dot(design[row], beta)
        if power:
            weights[row] = math.exp((2 - power) * linear)
        scores[row] = weights[row] * (y[row] * math.exp(-linear) - 1) if power else y[row] - linear
        _add_row(information, design[row], weights[row], 0.0)
    inverse = np.empty((size, size))
    for column in range(size):
        system = information.copy()
        system[column, size] = 1
        if not _solve(system):
            return np.full(design.shape, np.nan)
        inverse[column] = system[:, size]
    moves = np.empty(design.shape)
    for row in range(len(y)):
        for column in range(size):
            moves[row, column] = _dot(inverse[column], design[row])
        rest = max(1 - weights[row] * _dot(moves[row], design[row]), 1e-6)
        for column in range(size):
            moves[row, column] *= scores[row] / rest
    return moves


@lean
def _measure(
    design: Reals, y: Reals, weights: Reals, power: float, beta: Reals, system: Reals
) -> tuple[float, float, float]:
    """The misfit, Pearson's statistic, and the least linear predictor of a row without events.

    `system` becomes the equations of Newton's step.
    """
    system[:] = 0
    misfit, pearson, lowest = 0.0, 0.0, math.inf
    for row in range(len(y)):
        linear = _dot(design[row], beta)
        rising, falling = weights[row] * math.exp((2 - power) * linear), 0.0
        if y[row]:
            ratio = y[row] * math.exp(-linear)
            falling = rising * ratio
            pearson += rising * (ratio - 1) ** 2
        else:
            pearson, lowest = pearson + rising, min(lowest, linear)
        misfit += rising / (2 - power) + falling * (1 / (power - 1) if power > 1 else -linear)
        _add_row(
            system, design[row], (2 - power) * rising + (power - 1) * falling, falling - rising
        )
    return misfit, pearson, lowest


@lean
def _dot(first: Reals, second: Reals) -> float:
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@lean
def _add_row(system: Reals, row: Reals, weight: float, target: float) -> None:
    for i in range(len(row)):
        weighted = weight * row[i]
        for j in range(i + 1):
            system[i, j] += weighted * row[j]
        system[i, len(row)] += target * row[i]


@lean
def _solve(system: Reals) -> bool:
    """By Cholesky's method on the lower triangle, into the last column. False if it is singular."""
    size = len(system)
    for i in range(size):
        for j in range(i + 1):
            rest = system[i, j] - _dot(system[i, :j], system[j, :j])
            if j == i and not rest > 1e-13 * system[i, i]:
                return False
            system[i, j] = math.sqrt(rest) if j == i else rest / system[j, j]
        system[i, size] = (system[i, size] - _dot(system[i, :i], system[:i, size])) / system[i, i]
    for i in range(size - 1, -1, -1):
        later = _dot(system[i + 1 :, i], system[i + 1 :, size])
        system[i, size] = (system[i, size] - later) / system[i, i]
    return True
