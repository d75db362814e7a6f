"""The Poisson log-normal distribution, without its zeros.

Each probability is an integral over the logarithm of the Poisson mean. The integrand is smooth and
log-concave, so the trapezoid rule, walked outward from the peak, is exact to rounding.
"""

from __future__ import annotations

import math

import numpy as np

from lake.kernels.compiling import compiled, lean
from lake.kernels.sequences import Reals

_ANY = -1.0
"""In place of a count: any above 0. One less the chance of 0 would lose its digits."""
_LONGEST_STEP, _NEGLIGIBLE = 0.25, 1e-16


@compiled(error_model="numpy")
def log_probabilities(counts: Reals, mu: float, sigma: float) -> Reals:
    """[3, counts] Given a count above 0, and the slopes of that in mu and in log(sigma).

    >>> bool(np.isclose(np.exp(log_probabilities(np.arange(1.0, 2000), -1, 1)[0]).sum(), 1))
    True
    """
    found, seen = np.empty((3, len(counts))), _integral(_ANY, mu, sigma)
    for place, count in enumerate(counts):
        logged, mean, square = _integral(count, mu, sigma)
        found[0, place] = logged - math.lgamma(count + 1) - seen[0]
        found[1, place], found[2, place] = (mean - seen[1]) / sigma, square - seen[2]
    return found


@lean
def _integral(count: float, mu: float, sigma: float) -> tuple[float, float, float]:
    """Its logarithm, and the first two moments of the standard normal variable under it."""
    # Newton's method comes down to the peak from above, since the slope is concave.
    pull = max(count, 1.0)
    peak = min(max(math.log(pull), mu), mu + pull * sigma**2)
    for _ in range(100 if count != _ANY else 0):
        step = (pull - math.exp(peak) - (peak - mu) / sigma**2) / (math.exp(peak) + sigma**-2)
        peak += step
        if abs(step) < 1e-3 * sigma / math.sqrt(pull):
            break
    curvature = (math.exp(peak) if count != _ANY else 1.0) + sigma**-2
    step, top = min(0.5 / math.sqrt(curvature), _LONGEST_STEP), _height(count, mu, sigma, peak)
    total, mean, square = 0.0, 0.0, 0.0
    for direction in (1, -1):
        steps, term = (direction - 1) // 2, 1.0
        while term > _NEGLIGIBLE:
            at = peak + steps * step
            term, z = math.exp(_height(count, mu, sigma, at) - top), (at - mu) / sigma
            total, mean, square = total + term, mean + term * z, square + term * z * z
            steps += direction
    logged = top + math.log(total * step / (sigma * math.sqrt(2 * math.pi)))
    return logged, mean / total, square / total


@lean
def _height(count: float, mu: float, sigma: float, at: float) -> float:
    chance = math.log(-math.expm1(-math.exp(at))) if count == _ANY else count * at - math.exp(at)
    return chance - ((at - mu) / sigma) ** 2 / 2
