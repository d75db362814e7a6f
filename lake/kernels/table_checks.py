"""Signs, in its numbers alone, that a table holds something other than abundances."""

from __future__ import annotations

import numpy as np
from scipy import sparse

_LEAST_SIGNS = 5
"""Values, or samples of several taxa, that chance does not explain."""


def transformation(values: sparse.csr_array) -> str | None:
    """What has plainly been done to [samples, taxa] abundances, if anything.

    >>> transformation(sparse.csr_array(np.log1p([[1.0, 2, 3, 5, 8, 400]])))
    'logarithms'
    """
    mixed = np.diff(values.indptr) > 1
    if mixed.sum() >= _LEAST_SIGNS:
        if (values.data == 1).all():
            return "only presence and absence"
        # The squares of shares also sum to nearly 1 where one taxon dominates.
        squares, largest = values.power(2).sum(axis=1)[mixed], values.sum(axis=1).max()
        if np.allclose(squares, 1, atol=0.002) and largest > 1.05:
            return "square roots, as after the Hellinger transformation"
    for base in (np.e, 2, 10):
        small = np.unique(values.data[values.data < np.emath.logn(base, 100)])
        counts = base ** small[small % 1 > 0] - 1
        if len(counts) >= _LEAST_SIGNS and np.allclose(counts, counts.round().clip(1), atol=0.01):
            return "logarithms"
    return None


def beside_shares(values: sparse.csr_array) -> list[int]:
    """The columns of whole numbers, where the others sum to 1 or 100 without them.

    >>> beside_shares(sparse.csr_array([[0.25, 0.75, 2], [0.5, 0.5, 3]]))
    [2]
    """
    whole = np.bincount(values.indices, values.data % 1, values.shape[1]) == 0
    rest = values @ ~whole
    is_complete = any(np.allclose(rest[rest > 0], total, rtol=0.01) for total in (1, 100))
    beside = whole & ((rest > 0) @ values > 0)
    return np.flatnonzero(beside).tolist() if is_complete else []
