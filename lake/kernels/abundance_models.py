"""Three zero-truncated models of how many copies a genome has of each family of domains."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from lake.kernels.poisson_lognormal import log_probabilities
from lake.kernels.sequences import Integers, Reals

MODELS = ("poisson_lognormal", "negative_binomial", "log_series")
FEWEST_FAMILIES = 5
_POINTS_PER_OCTAVE = 256
_MU, _LOG_SIGMA = (-40.0, 20.0), (math.log(0.01), math.log(12))
_LOG1P_SIZE, _LOGIT_Q = (1e-8, 10.0), (-25.0, 25.0)

_Model = Callable[[Reals, float, float], Reals]
"""[3, counts] Log-probabilities, and their slopes in the two parameters."""


class Spectrum(NamedTuple):
    counts: Reals
    """Each number of copies that occurs, in rising order."""
    families: Reals
    """How many families have it."""


class ModelFit(NamedTuple):
    model: str
    status: str
    loglik: float | None = None
    aic: float | None = None
    r_squared: float | None = None
    chosen: bool = False
    mu: float | None = None
    mu_se: float | None = None
    sigma: float | None = None
    sigma_se: float | None = None
    size: float | None = None
    size_se: float | None = None
    q: float | None = None
    q_se: float | None = None
    alpha: float | None = None
    alpha_se: float | None = None


def spectrum_of(counts: Integers) -> Spectrum:
    values, families = np.unique(counts[counts > 0], return_counts=True)
    return Spectrum(values.astype(float), families.astype(float))


def fit_models(spectrum: Spectrum) -> list[ModelFit]:
    """In the order of MODELS. The one with the least AIC is `chosen`.

    >>> counts = np.random.default_rng(0).poisson(np.random.default_rng(1).lognormal(0, 1.5, 3000))
    >>> [(its.model, round(its.sigma, 1)) for its in fit_models(spectrum_of(counts)) if its.chosen]
    [('poisson_lognormal', 1.5)]
    """
    if fault := _fault(spectrum):
        return [ModelFit(model, fault) for model in MODELS]
    observed, series = octaves(spectrum), _fit_log_series(spectrum)
    spread = ((observed - observed.mean()) ** 2).sum()
    fits = []
    for found in (fit_lognormal(spectrum), _fit_negative_binomial(spectrum, series), series):
        missed = ((observed - expected_octaves(found, len(observed)) * observed.sum()) ** 2).sum()
        fits.append(found._replace(r_squared=1 - missed / spread if spread else None))
    best = min(fits, key=lambda its: its.aic or 0)
    return [its._replace(chosen=its is best) for its in fits]


def fit_lognormal(spectrum: Spectrum) -> ModelFit:
    if fault := _fault(spectrum):
        return ModelFit(MODELS[0], fault)
    logs = np.log(spectrum.counts)
    mean = np.average(logs, weights=spectrum.families)
    start = mean - 2 * math.exp(-mean), 0.5
    found, (mu, log_sigma), errors = _maximize(
        MODELS[0], _lognormal, spectrum, start, (_MU, _LOG_SIGMA)
    )
    found = found._replace(mu=mu, sigma=(sigma := math.exp(log_sigma)))
    return found._replace(mu_se=errors[0], sigma_se=errors[1] * sigma) if errors else found


def octaves(spectrum: Spectrum) -> Reals:
    """The families with 1, 2, 3 to 4, 5 to 8 copies, and so on: Preston's plot."""
    classes = np.ceil(np.log2(spectrum.counts)).astype(int)
    return np.asarray(np.bincount(classes, spectrum.families), float)


def expected_octaves(found: ModelFit, count: int) -> Reals:
    """The model's chance of each. A wide one is summed from the middles of even parts."""
    widths = np.maximum(2.0 ** np.arange(-1, count - 1), 1)
    parts = np.minimum(widths, _POINTS_PER_OCTAVE).astype(int)
    steps = np.repeat(widths / parts, parts)
    counts = np.cumsum(steps) - (steps - 1) / 2
    if found.mu is not None and found.sigma:
        logs = log_probabilities(counts, found.mu, found.sigma)[0]
    else:
        assert found.q
        size = found.size or 1e-12  # The log-series is the limit.
        logs = _negative_binomial(counts, math.log1p(size), special.logit(found.q))[0]
    return np.asarray(np.add.reduceat(np.exp(logs) * steps, np.cumsum(parts) - parts))


def _fault(spectrum: Spectrum) -> str | None:
    if spectrum.families.sum() < FEWEST_FAMILIES:
        return "too_few_families"
    return "all_counts_equal" if len(spectrum.counts) == 1 else None


def _lognormal(counts: Reals, mu: float, log_sigma: float) -> Reals:
    return log_probabilities(counts, mu, math.exp(log_sigma))


def _negative_binomial(counts: Reals, log1p_size: float, logit_q: float) -> Reals:
    size, q, log_rest = math.expm1(log1p_size), special.expit(logit_q), special.log_expit(-logit_q)
    seen = -math.expm1(size * log_rest)
    logs = special.gammaln(counts + size) - special.gammaln(counts + 1) - math.lgamma(size + 1)
    logs += counts * special.log_expit(logit_q) + size * log_rest + math.log(size / seen)
    in_size = special.psi(counts + size) - special.psi(size + 1) + (1 / size + log_rest / seen)
    return np.stack([logs, in_size * (1 + size), counts * (1 - q) - size * q / seen])


def _fit_log_series(spectrum: Spectrum) -> ModelFit:
    """Fisher's alpha has families = alpha * log(1 + copies / alpha)."""
    families, copies = spectrum.families.sum(), spectrum.families @ spectrum.counts
    reach = optimize.brentq(lambda x: math.expm1(x) / x - copies / families, 1e-12, 50, xtol=1e-14)
    alpha, q = families / reach, -math.expm1(-reach)
    loglik = copies * math.log(q) - spectrum.families @ np.log(spectrum.counts * reach)
    variance = copies / families * (1 / (1 - q) - copies / families)  # Of one family's count.
    q_se = q / math.sqrt(families * max(variance, 1e-300))
    alpha_se = q_se * alpha / (reach * (1 - q))
    return ModelFit(
        MODELS[2], "ok", loglik, 2 - 2 * loglik, q=q, q_se=q_se, alpha=alpha, alpha_se=alpha_se
    )


def _fit_negative_binomial(spectrum: Spectrum, series: ModelFit) -> ModelFit:
    start, bounds = (_LOG1P_SIZE[0], special.logit(series.q)), (_LOG1P_SIZE, _LOGIT_Q)
    found, (logged, logit), errors = _maximize(
        MODELS[1], _negative_binomial, spectrum, start, bounds
    )
    size, q = math.expm1(logged), float(special.expit(logit))
    found = found._replace(size=size, q=q)
    if not errors:
        return found
    return found._replace(size_se=errors[0] * (1 + size), q_se=errors[1] * q * (1 - q))


def _maximize(
    name: str,
    model: _Model,
    spectrum: Spectrum,
    start: tuple[float, float],
    bounds: tuple[tuple[float, float], ...],
) -> tuple[ModelFit, list[float], list[float]]:
    """The fit, its two parameters and, if it is `ok`, their standard errors."""
    total = spectrum.families.sum()

    def cost(values: Reals) -> tuple[float, Reals]:
        sums = model(spectrum.counts, *values) @ spectrum.families / -total
        return sums[0], sums[1:]

    best = optimize.minimize(
        cost, start, jac=True, bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-8}
    )
    status, errors, loglik = "at_boundary", [], float(-best.fun * total)
    if np.abs(np.array(bounds).T - best.x).min() > 1e-4:
        turns = [cost(best.x + step)[1] - best.jac for step in np.eye(2) * 1e-5]
        curvature = np.array(turns) * 1e5 * total
        status = "not_converged"
        if np.linalg.eigvalsh(curvature := (curvature + curvature.T) / 2).min() > 1e-6:
            covariance = np.linalg.inv(curvature)
            # What Newton's next step would gain.
            if total**2 * best.jac @ covariance @ best.jac < 1e-4:
                status, errors = "ok", np.sqrt(covariance.diagonal()).tolist()
    return ModelFit(name, status, loglik, 4 - 2 * loglik), best.x.tolist(), errors
