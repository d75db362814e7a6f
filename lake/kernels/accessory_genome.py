"""Views of a gene-presence matrix that need no tree: accumulation, and ordination."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from lake.kernels.sequences import Integers, Reals


def accumulation(presence: sparse.csr_array, orders: int) -> Integers:
    """[orders, genomes] The genes seen after each genome, in random orders, of [genes, genomes].

    >>> accumulation(sparse.csr_array(np.eye(3)), 2).tolist()
    [[1, 2, 3], [1, 2, 3]]
    """
    genomes, rng = presence.shape[1], np.random.default_rng(0)
    carriers = np.diff(presence.indptr)
    some = presence[np.flatnonzero((carriers > 0) & (carriers < genomes))]
    curves = np.full((orders, genomes), np.count_nonzero(carriers == genomes))
    for curve in curves if some.nnz else ():
        turns = rng.permutation(genomes).astype(np.int32)[some.indices]
        first = np.minimum.reduceat(turns, some.indptr[:-1])
        curve += np.bincount(first, minlength=genomes).cumsum()
    return curves


def ordination(presence: sparse.csr_array) -> tuple[Reals, Reals]:
    """[genomes, 2] The first principal components of [genes, genomes], and their variance shares.

    At least three genes must vary among at least three genomes.
    """
    matrix = presence.astype(np.float32)
    means = matrix.mean(axis=1).astype(np.float32)
    centred = LinearOperator(
        matrix.shape,
        matvec=lambda v: matrix @ v.ravel() - means * v.sum(),
        rmatvec=lambda u: matrix.T @ u.ravel() - means @ u.ravel(),
        dtype=np.float32,
    )
    _, sizes, axes = svds(centred, 2, rng=np.random.default_rng(0))
    order = np.argsort(-sizes)
    total = matrix.shape[1] * (means * (1 - means)).sum(dtype=float)
    return (axes.T * sizes)[:, order].astype(float), sizes[order].astype(float) ** 2 / total
