"""Comparing pangenomes' gene gain and loss: two with each other, or many against covariates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from lake.kernels.double_glm import (
    TERMS,
    DoubleFit,
    Lineage,
    double_fit,
    likelihood_ratio,
    studentized_differences,
)
from lake.kernels.gene_turnover import Branches
from lake.kernels.meta_regression import meta_regression
from lake.kernels.sequences import Reals

REPORTED = ("rate", "tips", "length", "depth", "event_size", "dispersion")
_SIZES = ("event_size", "dispersion")
_MOST_UNLIKE = 3
"""With branches that differ more times than this in events, the model misjudges their sizes."""
RATIOS = ("rate", "tips", *_SIZES)
"""The terms whose differences are logarithms of ratios."""


class Contrast(NamedTuple):
    term: str
    status: str
    estimate: float | None = None
    se: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    likelihood_p_value: float | None = None


def compare(first: Branches, second: Branches, replicates: int) -> tuple[list[Contrast], DoubleFit]:
    """The second less the first.

    A few branches with very many events make normal theory far too bold. So each difference, in
    robust errors, is judged against those found with the branches dealt to the two at random.
    """
    # Dealing in an order of their own makes swapping the two change only the sign.
    swapped = [part.tobytes() for part in second] < [part.tobytes() for part in first]
    both = double_fit([second, first] if swapped else [first, second])
    if len(both.lineages) < 2:
        status = next(status for status in both.statuses if status != "ok")
        return [Contrast(term, status) for term in REPORTED], both
    lengths = [its.length[~its.is_tip] for its in (first, second)]
    if max(map(min, lengths)) > min(map(max, lengths)):
        return [Contrast(term, "no_common_length") for term in REPORTED], both
    (one, other), rng = both.lineages, np.random.default_rng(0)
    sides = np.repeat([False, True], [len(one.events), len(other.events)])
    deals = (rng.permutation(sides) for _ in range(replicates))
    chance = np.abs(studentized_differences(one, other, deals))
    chance = chance[np.isfinite(chance).all(axis=1)]

    typical = [np.mean(its.design @ its.mean.coefficients) for its in (one, other)]

    def contrast(term: str) -> Contrast:
        if term in _SIZES and np.ptp(typical) > math.log(_MOST_UNLIKE):
            return Contrast(term, "unlike_branches")
        place = TERMS.index(term)
        estimate = (other.estimates[place] - one.estimates[place]) * (-1 if swapped else 1)
        error = math.sqrt(one.variances[place] + other.variances[place])
        if len(chance) < replicates / 2 or not error:
            return Contrast(term, "unstable", estimate)
        beyond = np.count_nonzero(chance[:, place] >= abs(estimate) / error)
        p_value = (beyond + 1) / (len(chance) + 1)
        reach = np.quantile(chance[:, place], 0.95, method="weibull") * error
        found = Contrast(term, "ok", estimate, error, estimate - reach, estimate + reach, p_value)
        if term not in _SIZES:
            return found
        by_ratio = special.chdtrc(1, likelihood_ratio(one, other, term))
        return found._replace(p_value=max(p_value, by_ratio), likelihood_p_value=by_ratio)

    return list(map(contrast, REPORTED)), both


def associate(
    lineages: Sequence[Lineage], covariates: Mapping[str, Reals]
) -> list[tuple[str, int | None, Contrast]]:
    """Regress each term on all covariates together, with one row a lineage.

    A covariate has [lineages, columns]. Each column gets a result, and a covariate of several gets
    one more, without a column, that tests them together.
    """
    design = np.column_stack([np.ones(len(lineages)), *covariates.values()])
    scale = np.maximum(np.abs(design).max(axis=0, initial=0), 1e-300)
    fault = None
    if len(lineages) < design.shape[1] + 2:
        fault = "too_few_pangenomes"
    elif np.linalg.matrix_rank(design / scale) < design.shape[1]:
        fault = "not_identifiable"
    results: list[tuple[str, int | None, Contrast]] = []
    for term in REPORTED:
        if fault:
            results += [(name, None, Contrast(term, fault)) for name in covariates]
            continue
        place = TERMS.index(term)
        known = np.array([(its.estimates[place], its.variances[place]) for its in lineages])
        line, end = meta_regression(design / scale, *known.T), 1
        reach = special.stdtrit(line.freedom, 0.975)
        for name, columns in covariates.items():
            own, end = slice(end, end + columns.shape[1]), end + columns.shape[1]
            beta, covariance = line.coefficients[own], line.covariance[own, own]
            if len(beta) > 1:
                ratio = beta @ np.linalg.solve(covariance, beta) / len(beta)
                p_value = special.fdtrc(len(beta), line.freedom, ratio)
                results.append((name, None, Contrast(term, "ok", p_value=p_value)))
            errors = np.sqrt(covariance.diagonal()) / scale[own]
            for column, (estimate, error) in enumerate(zip(beta / scale[own], errors, strict=True)):
                p_value = 2 * special.stdtr(line.freedom, -abs(estimate / error))
                low, high = estimate - reach * error, estimate + reach * error
                results.append(
                    (name, column, Contrast(term, "ok", estimate, error, low, high, p_value))
                )
    return results
