"""A double GLM of several pangenomes' events: each has its own mean and its own dispersion.

The mean is a regression on the logarithm of branch length, depth and being a tip. All share the
Tweedie power. Length and depth are measured from a point that the trees have in common, so each
intercept is the logarithm of the events to expect there. Trees share their tips' level and not
their roots', which an outgroup would move, so depths are lined up at the tips.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from lake.kernels.compiling import compiled
from lake.kernels.gene_turnover import Branches
from lake.kernels.sequences import Reals
from lake.kernels.tweedie import log_base, log_bases, misfit
from lake.kernels.tweedie_regression import (
    LEAST_POWER,
    MOST_POWER,
    Fit,
    descend,
    fit,
    row_influences,
    scale_of,
)

TERMS = ("rate", "tips", "length", "depth", "tip_length", "event_size", "dispersion")
"""The columns of the design, and then the logarithms of an event's genes and of the dispersion.

The event is one on the pangenome's own typical branch, since that is where its dispersion holds.
"""
_NO_LENGTH = 0.05
"""A share of the median length, which is added to each so that a length of 0 has a logarithm."""
_TRIAL_POWER = 1.5


@dataclass(frozen=True)
class Lineage:
    """One pangenome's part. The dispersion is the likeliest, and not Pearson's."""

    design: Reals
    events: Reals
    mean: Fit
    estimates: Reals
    """Of TERMS."""
    variances: Reals
    """Robust."""


@dataclass(frozen=True)
class DoubleFit:
    statuses: list[str]
    lineages: list[Lineage]
    """Those whose status is `ok`."""
    length: float | None = None
    depth: float | None = None
    """The common point. Its depth is how far back it is from the tips."""


def double_fit(pangenomes: Sequence[Branches]) -> DoubleFit:
    """A dispersion that is constant within a pangenome cancels from the weights of its mean's
    fit, mean ** (2 - power) / dispersion. So the two steps need no alternating."""
    statuses = [
        fit(_designs([its])[0][0], its.events, _TRIAL_POWER).status
        if its.length[~its.is_tip].any() and its.is_tip.any()
        else "no_internal_branches"
        for its in pangenomes
    ]
    usable = [its for its, status in zip(pangenomes, statuses, strict=True) if status == "ok"]
    if not usable:
        return DoubleFit(statuses, [])
    designs, length, depth = _designs(usable)

    def lineages(power: float) -> list[Lineage | str]:
        return [_lineage(d, its.events, power) for d, its in zip(designs, usable, strict=True)]

    def cost(power: float) -> float:
        return -sum(
            _best_likelihood(its) if isinstance(its, Lineage) else -1e100 for its in lineages(power)
        )

    bounds = LEAST_POWER, MOST_POWER
    found = lineages(optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 1e-3}).x)
    later = ("ok" if isinstance(its, Lineage) else its for its in found)
    statuses = [next(later) if status == "ok" else status for status in statuses]
    return DoubleFit(statuses, [its for its in found if isinstance(its, Lineage)], length, depth)


def studentized_differences(
    one: Lineage, other: Lineage, deals: Iterable[NDArray[np.bool_]]
) -> Reals:
    """[deals, TERMS] The differences, in robust errors, with the branches dealt out anew."""
    design = np.r_[one.design, other.design]
    y = np.r_[one.events, other.events]
    power = one.mean.power
    design = np.ascontiguousarray(design / scale_of(design))
    start = fit(design, y, power).coefficients
    near = (one.estimates[-1] + other.estimates[-1]) / 2
    rows = []
    for deal in deals:
        first, second = (
            _summary(design[side], y[side], power, start.copy(), near) for side in (~deal, deal)
        )
        rows.append((second[0] - first[0]) / np.sqrt(first[1] + second[1]))
    return np.array(rows)


def likelihood_ratio(one: Lineage, other: Lineage, term: str) -> float:
    """Twice the gain on the best fit in which both have one dispersion, or one size of event.

    They differ: more events of the same size give a lower dispersion.
    """
    share = (one.mean.power - 1) * (term == "event_size")
    pulls = [share * its.design.mean(axis=0) for its in (one, other)]
    starts = [its.mean.coefficients for its in (one, other)]
    units = [np.sqrt(its.mean.dispersion / (its.design**2).sum(axis=0)) for its in (one, other)]
    shared = (one.estimates[-1] + other.estimates[-1] + np.vdot(pulls, starts)) / 2

    def cost(moves: Reals) -> tuple[float, Reals]:
        value, slopes = 0.0, np.zeros(len(moves))
        for side, its in enumerate((one, other)):
            own = slice(1 + side * len(starts[0]), 1 + (side + 1) * len(starts[0]))
            beta = starts[side] + units[side] * moves[own]
            part, scores, slope = _likelihood(
                its, beta, shared + moves[0] / 10 - pulls[side] @ beta
            )
            scores -= pulls[side] * slope
            value, slopes[own] = value - part, -scores * units[side]
            slopes[0] -= slope / 10
        return value, slopes

    reach = 10 * math.sqrt(len(one.events) + len(other.events))
    moves = np.zeros(1 + 2 * len(starts[0]))
    with np.errstate(all="ignore"):
        null = optimize.minimize(cost, moves, jac=True, bounds=[(-reach, reach)] * len(moves))
    gain = _best_likelihood(one) + _best_likelihood(other) + null.fun
    return float(max(2 * gain, 0))


def _designs(pangenomes: Sequence[Branches]) -> tuple[list[Reals], float, float]:
    pangenomes = [
        its._replace(depth=its.depth - np.median((its.depth + its.length)[its.is_tip]))
        for its in pangenomes
    ]
    lengths = np.concatenate([its.length for its in pangenomes])
    offset = _NO_LENGTH * float(np.median(lengths[lengths > 0]))
    logged = [np.log(its.length + offset) for its in pangenomes]
    inner = [~its.is_tip for its in pangenomes]
    length = _common([its[rows] for its, rows in zip(logged, inner, strict=True)])
    depth = _common([its.depth[~its.is_tip] for its in pangenomes])
    designs = [
        np.column_stack(
            [
                np.ones(len(its)),
                tree.is_tip,
                its - length,
                tree.depth - depth,
                tree.is_tip * (its - length),
            ]
        )
        for its, tree in zip(logged, pangenomes, strict=True)
    ]
    return designs, math.exp(length) - offset, -depth


def _common(values: Sequence[Reals]) -> float:
    """The point to which the regressions have least far to reach, within what all ranges share."""
    floor = 1e-12 * np.concatenate(values).var() or 1.0
    weights = [len(its) / (its.var() + floor) for its in values]
    centre = np.average([its.mean() for its in values], weights=weights)
    return float(np.median([max(map(min, values)), centre, min(map(max, values))]))


def _lineage(design: Reals, events: Reals, power: float) -> Lineage | str:
    """A status, if there is no fit."""
    if (mean := fit(design, events, power)).status != "ok":
        return mean.status
    if not mean.dispersion > 1e-9:
        return "unstable"
    scale, near = scale_of(design), math.log(mean.dispersion)
    estimates, variances = _summary(
        np.ascontiguousarray(design / scale), events, power, mean.coefficients * scale, near
    )
    scale = np.r_[scale, 1, 1]
    usable = np.isfinite(variances).all()
    return (
        Lineage(design, events, mean, estimates / scale, variances / scale**2)
        if usable
        else "unstable"
    )


@compiled(error_model="numpy")
def _summary(design: Reals, y: Reals, power: float, beta: Reals, near: float) -> Reals:
    """[2, TERMS] Estimates and variances, or NaN. `near` is a guess at the last term."""
    size, some = len(beta), np.flatnonzero(y)
    summary = np.full((2, size + 2), np.nan)
    if not len(some) or descend(design, y, np.ones(len(y)), power, beta)[0]:
        return summary
    linear, logged = (design * beta).sum(axis=1), np.log(y[some])
    misfits = np.exp((2 - power) * linear) * (y * np.exp(-linear) / (power - 1) + 1 / (2 - power))
    # The secant method on the likelihood's slope, which falls by about a half for each row.
    information, step, slope = len(y) / 2, 0.0, 0.0
    for _ in range(50):
        scores = misfits * math.exp(-near)
        scores[some] += log_bases(logged, math.exp(near), power)[1]
        if step and (slope - scores.sum()) / step > 0:
            information = (slope - scores.sum()) / step
        slope, started = scores.sum(), step != 0
        step = min(max(slope / information, -1.0), 1.0) or 1e-6
        near += step
        if started and abs(step) < 1e-4:
            moves = row_influences(design, y, power, beta)
            summary[0, :size], summary[1, :size] = beta, (moves**2).sum(axis=0)
            summary[0, size], summary[0, size + 1] = (
                near + (power - 1) * linear.mean() + math.log(2 - power),
                near,
            )
            typical = ((moves * design.sum(axis=0)).sum(axis=1) + linear - linear.mean()) / len(y)
            summary[1, size] = ((scores / information + (power - 1) * typical) ** 2).sum()
            summary[1, size + 1] = (scores**2).sum() / information**2
            break
    return summary


def _best_likelihood(lineage: Lineage) -> float:
    return _likelihood(lineage, lineage.mean.coefficients, lineage.estimates[-1])[0]


def _likelihood(lineage: Lineage, beta: Reals, log_dispersion: float) -> tuple[float, Reals, float]:
    """The log-likelihood, and its slopes in the coefficients and in `log_dispersion`."""
    y, power, dispersion = lineage.events, lineage.mean.power, math.exp(log_dispersion)
    means = np.exp(lineage.design @ beta)
    bases, slopes = log_base(y, dispersion, power)
    scaled = misfit(y, means, power).sum() / dispersion
    scores = lineage.design.T @ ((y - means) * means ** (1 - power)) / dispersion
    return bases.sum() - scaled, scores, slopes.sum() + scaled
