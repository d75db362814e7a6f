"""What the SQL tests need and DuckDB lacks: tail probabilities, and the inverse of a matrix."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

_CELLS = "STRUCT(spread DOUBLE, cells STRUCT(place BIGINT, size DOUBLE, deviation DOUBLE)[])[]"


def register(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    """Each is NULL where it has no value."""
    function, parameters, result = FUNCTIONS[name]
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    connection.create_function(name, function, parameters, result, **options)


def _tail(chance: Callable[[Any, Any], Any]) -> tuple[Callable[..., pa.Array], list[Any], Any]:
    def function(statistic: pa.ChunkedArray, freedom: pa.ChunkedArray) -> pa.Array:
        x, size = statistic.to_numpy(), freedom.to_numpy()
        valid, found = ~np.isnan(x) & (size > 0), np.full(len(x), np.nan)
        found[valid] = chance(x[valid], size[valid])
        return pa.array(found, mask=np.isnan(found))

    return function, ["DOUBLE", "DOUBLE"], "DOUBLE"


def _chi2(x: Any, freedom: Any) -> Any:
    from scipy import special

    return special.chdtrc(freedom, x)


def _t(t: Any, freedom: Any) -> Any:
    """Two-sided."""
    from scipy import special

    return 2 * special.stdtr(freedom, -np.abs(t))


def _binomial_tail(
    seen: pa.ChunkedArray, trials: pa.ChunkedArray, chance: pa.ChunkedArray
) -> pa.Array:
    """Of `seen` or more."""
    from scipy import special

    least, total = seen.to_numpy(), trials.to_numpy()
    found = special.betainc(least, total - least + 1, chance.to_numpy())
    return pa.array(np.where(least > 0, found, 1), from_pandas=True)


def _ks_chance(strata: pa.ChunkedArray) -> pa.Array:
    """From how many subjects of each of two groups have each value."""
    from scipy import stats

    def of_one(cells: list[dict[str, Any]]) -> float:
        values, counts, is_first = np.array([list(cell.values()) for cell in cells]).T
        values, is_first = (np.repeat(its, counts.astype(int)) for its in (values, is_first > 0))
        with warnings.catch_warnings(action="ignore"):  # Of the change to the asymptotic form.
            return float(stats.ks_2samp(values[is_first], values[~is_first]).pvalue)

    return pa.array([its and of_one(its) for its in strata.to_pylist()], pa.float64())


def _stratified_chi2(features: pa.ChunkedArray) -> pa.Array:
    """[statistic, degrees of freedom] From each stratum's groups, when there are over two."""

    def of_one(strata: list[dict[str, Any]]) -> list[float]:
        places = sorted({cell["place"] for stratum in strata for cell in stratum["cells"]})
        total, covariance = np.zeros(len(places)), np.zeros((len(places), len(places)))
        for stratum in strata:
            own, sizes, deviations = np.array([list(cell.values()) for cell in stratum["cells"]]).T
            rows = np.searchsorted(places, own)
            total[rows] += deviations
            covariance[np.ix_(rows, rows)] += stratum["spread"] * (
                np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum()
            )
        values, vectors = np.linalg.eigh(covariance)
        kept = values > 1e-10 * values.max()
        return [float(((total @ vectors[:, kept]) ** 2 / values[kept]).sum()), float(kept.sum())]

    return pa.array([its and of_one(its) for its in features.to_pylist()], pa.list_(pa.float64()))


FUNCTIONS: dict[str, tuple[Callable[..., pa.Array], list[Any], Any]] = {
    "chi2_tail": _tail(_chi2),
    "t_tail": _tail(_t),
    "binomial_tail": (_binomial_tail, ["DOUBLE"] * 3, "DOUBLE"),
    "ks_chance": (_ks_chance, ["STRUCT(y DOUBLE, n BIGINT, is_first BOOLEAN)[]"], "DOUBLE"),
    "stratified_chi2": (_stratified_chi2, [_CELLS], "DOUBLE[]"),
}
