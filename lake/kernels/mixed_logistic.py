"""Logistic regression with a normal intercept for each subject, by adaptive quadrature."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from lake.kernels.sequences import Integers, Reals

NODES = 25
_MOST_STEPS, _LONGEST_STEP, _NUDGE = 100, 3.0, 1e-5


class MixedFit(NamedTuple):
    coefficients: Reals
    errors: Reals
    subject_sd: float
    loglik: float
    converged: bool


class _Likelihood:
    """Of the coefficients and then the subjects' deviation. Rows that are alike are taken once."""

    def __init__(self, design: Reals, y: Reals, subjects: Integers) -> None:
        rows, which = np.unique(np.column_stack([subjects, design]), axis=0, return_inverse=True)
        self._design, self._subjects = rows[:, 1:], np.unique(rows[:, 0], return_inverse=True)[1]
        self._trials, self._events = np.bincount(which)[:, None], np.bincount(which, y)[:, None]
        self._sum = sparse.csr_array((np.ones(len(rows)), (self._subjects, np.arange(len(rows)))))
        self._nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
        self._log_weights = np.log(weights / np.sqrt(2 * np.pi)) + self._nodes**2 / 2

    def _peaks(self, linear: Reals, sd: float) -> tuple[Reals, Reals]:
        """Each subject's likeliest standard intercept, and the width of its peak."""
        peak = np.zeros((self._sum.shape[0], 1))
        for _ in range(_MOST_STEPS):
            chance = special.expit(linear + sd * peak[self._subjects])
            curvature = 1 + sd**2 * (self._sum @ (self._trials * chance * (1 - chance)))
            step = (sd * (self._sum @ (self._events - self._trials * chance)) - peak) / curvature
            peak += step / np.maximum(np.abs(sd * step), 1)  # Longer steps could go to and fro.
            if np.abs(step).max() < 1e-8:
                break
        return peak, curvature**-0.5

    def _drift(self, fixed: Reals, sd: float, peak: Reals, width: Reals) -> tuple[Reals, Reals]:
        """[subjects, values] The slopes of each peak's place and of the logarithm of its width."""
        columns = np.hstack([self._design, peak[self._subjects]])
        chance = special.expit(fixed + sd * columns[:, -1:])
        weights = self._trials * chance * (1 - chance)
        moving = -sd * (self._sum @ (weights * columns))
        moving[:, -1:] += self._sum @ (self._events - self._trials * chance)
        moving *= width**2
        bending = sd**2 * (
            self._sum @ (weights * (1 - 2 * chance) * (columns + sd * moving[self._subjects]))
        )
        bending[:, -1:] += 2 * sd * (self._sum @ weights)
        return moving, -bending * width**2 / 2

    def __call__(self, values: Reals) -> tuple[float, Reals, Reals]:
        """The log-likelihood, its slopes, and the information by Louis's formula."""
        design, sd = self._design, values[-1]
        peak, width = self._peaks(fixed := design @ values[:-1, None], sd)
        places = peak + width * self._nodes
        linear = fixed + sd * (z := places[self._subjects])
        logs = self._sum @ (self._events * linear - self._trials * np.logaddexp(0, linear))
        logs += self._log_weights + np.log(width) - places**2 / 2
        totals = special.logsumexp(logs, axis=1, keepdims=True)
        shares, chance = np.exp(logs - totals), special.expit(linear)

        residuals = self._events - self._trials * chance
        columns = [*(column[:, None] for column in design.T), z]
        scores = np.stack([self._sum @ (residuals * column) for column in columns])
        means = (scores * shares).sum(axis=2)
        spread = ((scores - means[:, :, None]) * np.sqrt(shares)).reshape(len(values), -1)
        weights = self._trials * chance * (1 - chance) * shares[self._subjects]
        complete = np.empty((len(values), len(values)))
        complete[:-1, :-1] = design.T @ (design * weights.sum(axis=1, keepdims=True))
        complete[-1, :-1] = complete[:-1, -1] = (weights * z).sum(axis=1) @ design
        complete[-1, -1] = (weights * z * z).sum()
        # The nodes follow the values, which matters where a peak is far from normal.
        moving, widening = self._drift(fixed, sd, peak, width)
        pull = shares * (sd * (self._sum @ residuals) - places)
        slopes = means.sum(axis=1) + pull.sum(axis=1) @ moving
        slopes += (1 + (pull * (places - peak)).sum(axis=1)) @ widening
        return float(totals.sum()), slopes, complete - spread @ spread.T


def fit_mixed(design: Reals, y: Reals, subjects: Integers) -> MixedFit:
    """The design's columns must be independent. Errors allow for the deviation being estimated."""
    # Orthogonal columns make a step's length mean the same in every direction.
    basis, back = np.linalg.qr(design)
    back = np.linalg.inv(back) * np.sqrt(len(y))
    likelihood, values = _Likelihood(design @ back, y, subjects), np.r_[np.zeros(basis.shape[1]), 1]
    loglik, slopes, information = likelihood(values)
    for _ in range(_MOST_STEPS):
        sizes, axes = np.linalg.eigh(information)
        step = axes @ (slopes @ axes / np.maximum(np.abs(sizes), 1e-8))
        if converged := bool(sizes.min() > 1e-6 and slopes @ step < 1e-8):
            break
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        while (trial := likelihood(values + step))[0] < loglik and np.abs(step).max() > 1e-6:
            step /= 2
        values, (loglik, slopes, information) = values + step, trial
    # Louis's formula leaves out the nodes' movement: good enough for steps, but not for errors.
    nudged = [likelihood(values + nudge)[1] for nudge in _NUDGE * np.eye(len(values))]
    information = (slopes - np.array(nudged)) / _NUDGE
    covariance = back @ np.linalg.pinv(information)[:-1, :-1] @ back.T
    errors = np.sqrt(np.abs(covariance.diagonal()))
    return MixedFit(back @ values[:-1], errors, abs(float(values[-1])), loglik, converged)
