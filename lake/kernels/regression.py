"""Regression of one outcome on numbers and categories, with a result for each term."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lake.kernels.mixed_logistic import fit_mixed
from lake.kernels.sequences import Integers, Reals

COHORT = "cohort"
STUDY_EFFECT = "cannot be told from a study effect"
_LARGEST_ERROR = 30.0
"""In log odds, across a term's range. Beyond it, the estimate is running off to infinity."""

Terms = Mapping[str, NDArray[Any]]
"""Reals, or text for categories."""


class Term(NamedTuple):
    term: str
    level: str = ""
    baseline: str | None = None
    status: str = "ok"
    estimate: float | None = None
    se: float | None = None
    statistic: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int = 0
    n_subjects: int = 0
    subject_sd: float | None = None
    loglik: float | None = None


def coded(name: str, values: NDArray[Any]) -> list[tuple[Term, Reals]]:
    """A term's columns. Categories are compared with the first in order."""
    if values.dtype.kind == "f":
        return [(Term(name), values)]
    first, *others = np.unique(values).tolist() or [""]
    return [(Term(name, level, first), (values == level) * 1.0) for level in others]


def regress(method: str, y: Reals, terms: Terms, subjects: Integers) -> list[Term]:
    """`method` is linear, logistic or mixed. A term COHORT, if there is one, must be the first.

    >>> y, dose = np.array([1.0, 3, 5, 7.5, 9]), np.arange(5.0)
    >>> [(t.term, round(t.estimate, 2)) for t in regress("linear", y, {"dose": dose}, np.arange(5))]
    [('intercept', 1.0), ('dose', 2.05)]
    """
    if not len(y) or np.ptp(y) == 0:
        fault, sizes = "the outcome does not vary", {"n": len(y), "n_subjects": len(set(subjects))}
        return [Term(name, status=fault, **sizes) for name in terms if name != COHORT]  # type: ignore[arg-type]
    kept, results = np.ones(len(y), bool), []
    # A category that has only one outcome has no finite odds, and says nothing of the other terms.
    for name, values in terms.items() if method != "linear" else ():
        for level in np.unique(values[kept]).tolist() if values.dtype.kind != "f" else ():
            if np.ptp(y[own := kept & (values == level)]) == 0:
                results.append(Term(name, level, status="separated"))
                kept &= ~own
    y, subjects = y[kept], subjects[kept]

    fitted, columns = [Term("intercept")], [np.ones(len(y))]
    for name, values in terms.items() if len(y) else ():
        own = coded(name, values[kept])
        if not own and name != COHORT and not any(its.term == name for its in results):
            results.append(Term(name, status="the term does not vary"))
        for term, column in own:
            if _adds_to(columns, column):
                fitted.append(term)
                columns.append(column)
                continue
            studies = [
                c
                for its, c in zip(fitted, columns, strict=True)
                if its.term in ("intercept", COHORT)
            ]
            fault = "the other terms imply it" if _adds_to(studies, column) else STUDY_EFFECT
            results.append(
                term._replace(status=fault if np.ptp(column) else "the term does not vary")
            )
    if len(y) < len(columns) + 2:
        results += [term._replace(status="too few samples") for term in fitted[1:]]
    else:
        results = _fit(method, y, np.column_stack(columns), subjects, fitted) + results
    return [its._replace(n=len(y), n_subjects=len(set(subjects))) for its in results]


def _adds_to(columns: list[Reals], column: Reals) -> bool:
    design = np.column_stack([*columns, column])
    design = design / np.maximum(np.abs(design).max(axis=0), 1e-300)
    return bool(np.linalg.matrix_rank(design.T @ design, hermitian=True) > len(columns))


def _fit(method: str, y: Reals, design: Reals, subjects: Integers, terms: list[Term]) -> list[Term]:
    freedom, deviation = np.inf, None
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # The status says it.
        if method == "mixed":
            estimates, errors, deviation, loglik, converged = fit_mixed(design, y, subjects)
        else:
            from statsmodels.genmod.families import Binomial
            from statsmodels.genmod.generalized_linear_model import GLM
            from statsmodels.regression.linear_model import OLS

            if method == "linear":
                # Abundances are mostly zero, and nothing like normal with one variance.
                found, freedom = OLS(y, design).fit(cov_type="HC3"), len(y) - design.shape[1]
            else:
                found = GLM(y, design, Binomial()).fit()
            estimates, errors, loglik = found.params, found.bse, found.llf
            converged = getattr(found, "converged", True)
    separated = method != "linear" and not (errors * np.ptp(design, axis=0) < _LARGEST_ERROR).all()
    if separated or not converged:
        return [
            term._replace(status="separated" if separated else "not converged") for term in terms
        ]
    results, reach = [], special.stdtrit(freedom, 0.975)
    for term, estimate, error in zip(terms, estimates.tolist(), errors.tolist(), strict=True):
        term = term._replace(
            estimate=estimate, subject_sd=deviation, loglik=loglik if np.isfinite(loglik) else None
        )
        if not 0 < error < np.inf:
            results.append(term._replace(status="too few samples"))
            continue
        p_value = 2 * special.stdtr(freedom, -abs(estimate / error))
        low, high = estimate - reach * error, estimate + reach * error
        results.append(
            term._replace(
                se=error, statistic=estimate / error, p_value=p_value, ci_low=low, ci_high=high
            )
        )
    return results
