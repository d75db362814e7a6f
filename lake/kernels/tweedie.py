"""The Tweedie distribution with a power between 1 and 2: a Poisson number of gamma amounts.

Its log-density is `log_base(y, dispersion, power) - misfit(y, mean, power) / dispersion`.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from lake.kernels.compiling import compiled, lean
from lake.kernels.sequences import Reals

_LONGEST_SERIES = 3000
"""Where the series peaks later, the corrected saddlepoint form is as good, to about 1e-7."""
_NEGLIGIBLE = 1e-14


def misfit(y: Reals, mean: Reals, power: float) -> Reals:
    return np.asarray(y * mean ** (1 - power) / (power - 1) + mean ** (2 - power) / (2 - power))


def log_base(y: Reals, dispersion: float, power: float) -> tuple[Reals, Reals]:
    """The part of each log-density that is free of the mean, and its slope in log(dispersion)."""
    values, slopes = np.zeros((2, len(y)))
    some = y > 0
    values[some], slopes[some] = log_bases(np.log(y[some]), dispersion, power)
    return values, slopes


@compiled(error_model="numpy")
def log_bases(log_y: Reals, dispersion: float, power: float) -> tuple[Reals, Reals]:
    """The same, from the logarithms of values that are not 0."""
    values, slopes = np.empty(len(log_y)), np.empty(len(log_y))
    if not len(log_y):
        return values, slopes
    shape, spread = (2 - power) / (power - 1), dispersion * (2 - power)
    shift = -shape * math.log((power - 1) * dispersion) - math.log(spread)
    furthest = min(math.exp((2 - power) * log_y.max()) / spread, _LONGEST_SERIES)
    # Each term's divisor, and the ratio of neighbours' divisors, serve all values.
    divisors = np.zeros(int(furthest + 10 * math.sqrt(furthest)) + 30)
    ratios = np.zeros(len(divisors))
    for j in range(1, len(divisors)):
        divisors[j] = math.lgamma(j + 1) + math.lgamma(j * shape)
        ratios[j] = divisors[j - 1] - divisors[j]
    # Keeps both factors of a term's ratio within a double's range.
    centre = (ratios[2] + ratios[-1]) / 2
    ratios = np.exp(np.minimum(ratios - centre, 700.0))
    for place, logged in enumerate(log_y):
        peak = math.exp((2 - power) * logged) / spread
        if peak > _LONGEST_SERIES:
            correction = power * (power - 3) / (24 * peak * (2 - power))
            own = peak / (power - 1)
            values[place] = (
                own + correction - (math.log(2 * math.pi * dispersion) + power * logged) / 2
            )
            slopes[place] = correction - own - 0.5
            continue
        step, start = shape * logged + shift, max(round(peak), 1)
        factor = math.exp(min(max(step + centre, -700.0), 700.0))
        total, count = _sum_from(start, factor, ratios)
        values[place] = start * step - divisors[start] + math.log(total) - logged
        slopes[place] = -count / (power - 1)
    return values, slopes


@lean
def _sum_from(start: int, factor: float, ratios: Reals) -> tuple[float, float]:
    """The series over its term at `start`, and the mean number of amounts that it implies."""
    total, weighted, term = 1.0, float(start), 1.0
    for j in range(start + 1, len(ratios)):
        term *= factor * ratios[j]
        total, weighted = total + term, weighted + j * term
        if term < _NEGLIGIBLE:
            break
    term = 1.0
    for j in range(start - 1, 0, -1):
        term /= factor * ratios[j + 1]
        total, weighted = total + term, weighted + j * term
        if term < _NEGLIGIBLE:
            break
    return total, weighted / total


def quantile_residuals(y: Reals, mean: Reals, dispersion: float, power: float) -> Reals:
    """Standard normal if the model holds. A zero gets a random place within the chance of one."""
    expected = mean ** (2 - power) / (dispersion * (2 - power))
    scaled = y / (dispersion * (power - 1) * mean ** (power - 1))
    below = np.exp(-expected) * np.where(y > 0, 1, np.random.default_rng(0).random(len(y)))
    for place in np.flatnonzero(y):
        reach = 8 * math.sqrt(its := expected[place]) + 20
        if its > _LONGEST_SERIES**2:
            below[place] = special.ndtr((y[place] / mean[place] - 1) * math.sqrt(its * (2 - power)))
            continue
        counts = np.arange(max(int(its - reach), 1), int(its + reach))
        chances = np.exp(counts * math.log(its) - its - special.gammaln(counts + 1))
        below[place] += chances @ special.gammainc(
            counts * (2 - power) / (power - 1), scaled[place]
        )
    return np.asarray(special.ndtri(below.clip(1e-12, 1 - 1e-12)))
