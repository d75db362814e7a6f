"""Principal coordinates of Bray-Curtis dissimilarities, and PERMANOVA within cohorts."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist, squareform

from lake.kernels.regression import STUDY_EFFECT, Term, coded
from lake.kernels.sequences import Integers, Reals

AXES, PERMUTATIONS = 3, 999
_COLUMNS_AT_ONCE, _MOST_FOR_ALL_AXES = 256, 500


def gower_matrix(abundances: Reals) -> Reals:
    """From [samples, features], of which no sample is all zeros."""
    matrix = squareform(pdist(abundances, "braycurtis") ** 2 / -2)
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return np.asarray(matrix)


def principal_coordinates(gower: Reals) -> tuple[Reals, Reals]:
    """[samples, AXES], and each axis's share of the summed squared dissimilarities."""
    if len(gower) <= _MOST_FOR_ALL_AXES:
        values, vectors = np.linalg.eigh(gower)
    else:
        values, vectors = eigsh(gower, AXES, which="LA", v0=np.cos(np.arange(len(gower))))
    values, vectors = values[: -AXES - 1 : -1].clip(0), vectors[:, : -AXES - 1 : -1]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), range(AXES)])
    return vectors * signs * np.sqrt(values), values / (np.trace(gower) or 1)


def permanova(gower: Reals, name: str, values: NDArray[Any], cohorts: Integers) -> Term:
    """One term, after the cohorts' own differences. Samples are only swapped within a cohort."""
    result = Term(name, n=len(gower), n_subjects=len(gower))
    columns = [column - column.mean() for _, column in coded(name, values) if np.ptp(column)]
    if not columns:
        return result._replace(status="the term does not vary")
    studies = linalg.orth((cohorts[:, None] == np.unique(cohorts)) * 1.0)
    design = np.column_stack(columns) / np.linalg.norm(columns, axis=1)
    left, sizes, _ = np.linalg.svd(design - studies @ (studies.T @ design), full_matrices=False)
    if not (basis := left[:, sizes > 1e-8]).size:
        return result._replace(status=STUDY_EFFECT)
    within = np.trace(gower) - np.sum(studies * (gower @ studies))
    explained, freedom = (
        np.sum(basis * (gower @ basis)),
        len(gower) - studies.shape[1] - basis.shape[1],
    )
    if freedom < 1 or within - explained <= 1e-12:
        return result._replace(status="too few samples")

    rng, places, beyond = np.random.default_rng(0), np.argsort(np.argsort(cohorts, stable=True)), 0
    orders = (np.lexsort((rng.random(len(gower)), cohorts))[places] for _ in range(PERMUTATIONS))
    while some := list(itertools.islice(orders, _COLUMNS_AT_ONCE // basis.shape[1] + 1)):
        moved = np.hstack([basis[order] for order in some])
        sums = (moved * (gower @ moved)).sum(axis=0).reshape(len(some), -1).sum(axis=1)
        beyond += int(np.count_nonzero(sums >= explained - 1e-9 * within))
    return result._replace(
        estimate=explained / np.trace(gower),
        statistic=explained / basis.shape[1] / ((within - explained) / freedom),
        p_value=(beyond + 1) / (PERMUTATIONS + 1),
    )
