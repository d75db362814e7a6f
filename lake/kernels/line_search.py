"""Brent's search for a minimum in one dimension, for compiled callers.

Numba cannot cache code that takes a function, so the caller drives the search:

    search, x = begin(low, high)
    while not math.isnan(x):
        x = advance(search, x, f(x), tolerance)
    return search[BEST]
"""

from __future__ import annotations

import math

import numpy as np

from lake.kernels.compiling import compiled, lean
from lake.kernels.sequences import Reals

BEST, _SECOND, _THIRD, LEAST, _AT_SECOND, _AT_THIRD, _LOW, _HIGH, _STEP, _EARLIER_STEP = range(10)
_GOLDEN = (3 - math.sqrt(5)) / 2


@compiled()
def begin(low: float, high: float) -> tuple[Reals, float]:
    search, first = np.zeros(10), low + _GOLDEN * (high - low)
    search[BEST : _THIRD + 1], search[LEAST : _AT_THIRD + 1] = first, np.nan
    search[_LOW], search[_HIGH] = low, high
    return search, first


@lean
def advance(search: Reals, x: float, value: float, tolerance: float) -> float:
    """Take the value at `x`, and return the next place to try, or NaN when there is none."""
    _record(search, x, value if value < math.inf else math.inf)
    best, low, high = search[BEST], search[_LOW], search[_HIGH]
    least_step, middle = tolerance / 3, (low + high) / 2
    if max(best - low, high - best) <= 2 * least_step:
        return math.nan

    near = (best - search[_SECOND]) * (search[LEAST] - search[_AT_THIRD])
    far = (best - search[_THIRD]) * (search[LEAST] - search[_AT_SECOND])
    step = ((best - search[_SECOND]) * near - (best - search[_THIRD]) * far) / (2 * (far - near))
    shrinks = max(2 * abs(step), least_step) < abs(search[_EARLIER_STEP])
    if shrinks and low < best + step < high:  # The vertex of a parabola.
        search[_EARLIER_STEP] = search[_STEP]
        if min(best + step - low, high - best - step) < 2 * least_step:
            step = math.copysign(least_step, middle - best)
    else:
        search[_EARLIER_STEP] = (high if best < middle else low) - best
        step = _GOLDEN * search[_EARLIER_STEP]
    search[_STEP] = step
    return float(best + math.copysign(max(abs(step), least_step), step))


@lean
def _record(search: Reals, x: float, value: float) -> None:
    best = search[BEST]
    if math.isnan(search[LEAST]):
        search[LEAST] = search[_AT_SECOND] = search[_AT_THIRD] = value
    elif value <= search[LEAST]:
        search[_HIGH if x < best else _LOW] = best
        search[_THIRD], search[_AT_THIRD] = search[_SECOND], search[_AT_SECOND]
        search[_SECOND], search[_AT_SECOND] = best, search[LEAST]
        search[BEST], search[LEAST] = x, value
    else:
        search[_LOW if x < best else _HIGH] = x
        if value <= search[_AT_SECOND] or search[_SECOND] == best:
            search[_THIRD], search[_AT_THIRD] = search[_SECOND], search[_AT_SECOND]
            search[_SECOND], search[_AT_SECOND] = x, value
        elif value <= search[_AT_THIRD] or search[_THIRD] in (best, search[_SECOND]):
            search[_THIRD], search[_AT_THIRD] = x, value
