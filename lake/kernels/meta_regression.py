"""Regression on estimates with known errors, whose true values also scatter around the line."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize

from lake.kernels.sequences import Reals


class Line(NamedTuple):
    coefficients: Reals
    covariance: Reals
    """Knapp and Hartung's, for t and F tests with `freedom` degrees."""
    freedom: int
    scatter: float
    """The variance of the true values around the line, by Paule and Mandel's rule."""


def meta_regression(design: Reals, estimates: Reals, variances: Reals) -> Line:
    """There must be more rows than terms, and no term that the others make up.

    >>> line = meta_regression(np.ones((3, 1)), np.array([1.0, 2, 6]), np.ones(3))
    >>> line.coefficients.round(6).tolist(), round(line.scatter, 6)
    ([3.0], 6.0)
    """
    freedom = len(design) - design.shape[1]

    def solve(scatter: float) -> tuple[Reals, Reals, float]:
        roots = (variances + scatter) ** -0.5
        inverse = np.linalg.pinv(design * roots[:, None])
        beta = inverse @ (estimates * roots)
        residuals = (estimates - design @ beta) * roots
        return beta, inverse @ inverse.T, float(residuals @ residuals / freedom)

    scatter = 0.0
    if solve(0)[2] > 1:
        most = 2 * estimates.var() * len(design) / freedom
        scatter = float(most * optimize.brentq(lambda share: solve(share * most)[2] - 1, 0, 1))
    # Estimates that happen to agree better than their errors allow earn no narrower interval.
    return Line(*solve(scatter)[:2], freedom, scatter)
