"""One pangenome's rate of gene gain and loss, and Panstripe's regression, with their bootstraps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lake.kernels.sequences import Reals
from lake.kernels.tweedie_regression import LEAST_POWER, MOST_POWER, fit, model_covariance, refit

FEW_GENOMES = 30
POWERS = {"tweedie": None, "quasipoisson": 1.0, "gaussian": 0.0}
TERMS = {
    "intercept": ("intercept", "istip", "core", "depth", "istip:core"),
    "published": ("istip", "core", "depth", "istip:core"),
}
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class TurnoverRules:
    family: Literal["tweedie", "quasipoisson", "gaussian"] = "tweedie"
    replicates: Annotated[int, (100, 100_000)] = 1000


class Branches(NamedTuple):
    length: Reals
    depth: Reals
    """From the root to where the branch starts."""
    is_tip: NDArray[np.bool_]
    events: Reals

    def take(self, which: NDArray[np.bool_] | NDArray[np.int64] | slice) -> Branches:
        return Branches(
            self.length[which], self.depth[which], self.is_tip[which], self.events[which]
        )


class Rate(NamedTuple):
    status: str
    rate: float | None = None
    rate_low: float | None = None
    rate_high: float | None = None


class Coefficient(NamedTuple):
    term: str
    status: str
    estimate: float | None = None
    se: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    model_p_value: float | None = None
    power: float | None = None
    power_at_limit: bool | None = None
    dispersion: float | None = None
    replicates: int = 0


def design_of(branches: Branches, model: str) -> Reals:
    columns = {
        "intercept": np.ones(len(branches.length)),
        "istip": branches.is_tip,
        "core": branches.length,
        "depth": branches.depth,
        "istip:core": branches.is_tip * branches.length,
    }
    return np.column_stack([columns[term] for term in TERMS[model]])


def turnover_rate(branches: Branches, replicates: int) -> Rate:
    """Events on internal branches over their length. Errors of annotation fall on the tips.

    The interval is the bootstrap-t on a log scale, since a few large events skew the estimate.

    >>> inner = Branches(np.ones(4), np.zeros(4), np.zeros(4, bool), np.array([1.0, 2, 3, 6]))
    >>> turnover_rate(inner, 100).rate
    3.0
    """
    length, _, _, events = branches.take(~branches.is_tip)
    if not length.sum():
        return Rate("no_internal_branches")
    if np.count_nonzero(events) < 3:
        return Rate("few_events", float(events.sum() / length.sum()))

    def log_rate(counts: Reals) -> tuple[float, float]:
        total, span = counts @ events, counts @ length
        if not (total and span):
            return math.nan, math.nan
        return math.log(total / span), math.sqrt(counts @ (events / total - length / span) ** 2)

    centre, error = log_rate(np.ones(len(events)))
    others, errors = np.array([log_rate(c) for c in _resamples(len(events), replicates)]).T
    pivots = ((others - centre) / np.maximum(errors, 1e-12))[errors > 1e-12]
    tails = np.quantile(pivots, _TAILS, method="weibull") if len(pivots) else np.zeros(2)
    high, low = np.exp(np.minimum(centre - tails * error, 700)).tolist()
    return Rate("ok", float(events.sum() / length.sum()), low, high)


def regression(branches: Branches, model: str, rules: TurnoverRules) -> list[Coefficient]:
    """Each replicate draws branches again, and estimates everything again, the power too."""
    design, y, power = design_of(branches, model), branches.events, POWERS[rules.family]
    if (found := fit(design, y, power)).status != "ok":
        return [Coefficient(term, found.status) for term in TERMS[model]]
    counts = _resamples(len(y), rules.replicates)
    draws = refit(design, y, power, counts, found.coefficients)[1][:, : design.shape[1]]
    # A separated replicate stays, as a very large value on the side that it runs off to.
    draws = draws[np.isfinite(draws).all(axis=1)]
    errors = np.sqrt(model_covariance(found, design).diagonal())
    at_limit = power is None and min(found.power - LEAST_POWER, MOST_POWER - found.power) < 1e-3
    rows = []
    for term, estimate, error, its in zip(
        TERMS[model], found.coefficients, errors, draws.T, strict=True
    ):
        row = Coefficient(
            term,
            "unstable",
            estimate,
            error,
            power=found.power,
            power_at_limit=at_limit,
            dispersion=found.dispersion,
            replicates=len(its),
        )
        if len(its) >= 0.9 * rules.replicates and error > 0:
            low, high = np.quantile(its, _TAILS, method="weibull")
            beyond = min(np.count_nonzero(its <= 0), np.count_nonzero(its >= 0))
            row = row._replace(
                status="ok",
                p_value=min(2 * (beyond + 1) / (len(its) + 1), 1),
                ci_low=low,
                ci_high=high,
                model_p_value=2 * special.stdtr(len(y) - design.shape[1], -abs(estimate / error)),
            )
        rows.append(row)
    return rows


def _resamples(rows: int, replicates: int) -> Iterator[Reals]:
    """How often each row is drawn."""
    rng = np.random.default_rng(0)
    for _ in range(replicates):
        yield np.bincount(rng.integers(rows, size=rows), minlength=rows).astype(float)
