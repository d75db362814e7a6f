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
    if method == "mixed" and len(set(subjects)) == len(y):
        method = "logistic"  # Nothing tells a subject's intercept from chance.
    kept, separated = (np.ones(len(y), bool), []) if method == "linear" else _separated(y, terms)
    results = _regress_rest(
        method, y[kept], {name: its[kept] for name, its in terms.items()}, subjects[kept]
    )
    results = [
        its
        for its in results
        if its.estimate is not None or not any(its.term == term.term for term in separated)
    ]
    loglik = next((its.loglik for its in results if its.loglik is not None), None)
    for term in separated:
        if term.baseline is not None or terms[term.term].dtype.kind == "f":
            full = loglik if kept.any() else 0.0
            term = term._replace(
                p_value=_chance_of_separation(method, y, terms, subjects, term, full)
            )
        results.append(term)
    sizes = {"n": int(kept.sum()), "n_subjects": len(set(subjects[kept]))}
    return [its._replace(**sizes) for its in results]  # type: ignore[arg-type]


def _separated(y: Reals, terms: Terms) -> tuple[NDArray[np.bool_], list[Term]]:
    """The other samples, and the categories that have only one outcome.

    Those have no finite odds, and say nothing of the other terms. Two numbers are categories too.
    """
    kept, found = np.ones(len(y), bool), []
    for name, values in terms.items():
        levels = np.unique(values[kept]).tolist()
        if values.dtype.kind == "f" and len(levels) != 2:
            continue
        uniform = [level for level in levels if np.ptp(y[kept & (values == level)]) == 0]
        if uniform and len(levels) == 2:
            found.append(coded(name, values[kept])[0][0]._replace(status="separated"))
        else:
            found += [Term(name, level, status="separated") for level in uniform]
        kept &= ~np.isin(values, uniform)
    return kept, found


def _chance_of_separation(
    method: str, y: Reals, terms: Terms, subjects: Integers, term: Term, loglik: float | None
) -> float | None:
    """By the likelihood ratio or, if that is larger as it is with few cases, by Fisher's test."""
    from scipy import stats

    if term.term == COHORT or loglik is None:
        return None
    others = {name: values for name, values in terms.items() if name != term.term}
    kept = _separated(y, others)[0]
    values = terms[term.term][kept]
    without = _regress_rest(
        method, y[kept], {n: v[kept] for n, v in others.items()}, subjects[kept]
    )
    table = stats.contingency.crosstab(values, y[kept]).count
    if not without or without[0].loglik is None or table.shape != (2, 2):
        return None
    ratio = special.chdtrc(1, max(2 * (loglik - without[0].loglik), 0))
    return float(max(ratio, stats.fisher_exact(table).pvalue))


def _regress_rest(method: str, y: Reals, terms: Terms, subjects: Integers) -> list[Term]:
    """Fit the terms that can be told apart."""
    fitted, columns, results = [Term("intercept")], [np.ones(len(y))], []
    for name, values in terms.items():
        own = coded(name, values) if len(y) else []
        if not own and name != COHORT:
            results.append(
                Term(name, status="the term does not vary" if len(y) else "too few samples")
            )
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
        return results + [term._replace(status="too few samples") for term in fitted[1:]]
    return _fit(method, y, np.column_stack(columns), subjects, fitted) + results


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

            found = (OLS(y, design) if method == "linear" else GLM(y, design, Binomial())).fit()
            estimates, errors, loglik = found.params, found.bse, found.llf
            if method == "linear":
                # Abundances have no one variance. But robust errors alone take a small group
                # that is all zeros for certain.
                spread = found.model.pinv_wexog
                alone = np.einsum("ij,ji->i", design, spread) > 1 - 1e-9
                errors, freedom = np.fmax(errors, found.HC3_se), found.df_resid
                # One sample that a term fits exactly shows nothing of its variance.
                errors[
                    (np.abs(spread[:, alone]) * np.ptp(design, axis=0)[:, None] > 1e-6).any(axis=1)
                ] = np.inf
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
