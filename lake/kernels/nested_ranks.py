"""Tables in which a taxon's value includes those of the taxa within it, as MetaPhlAn's do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Nesting = Literal["yes", "no", "maybe", "unseen"]

_ROUNDING = 0.002
"""By which the rounded parts of a taxon may exceed it: as a share of it, and of 1% of a sample."""


def containment(paths: Sequence[tuple[str, ...]]) -> sparse.csr_array:
    """[taxa, taxa] 1 where a column's taxon is the nearest listed one that contains the row's."""
    places = {path: place for place, path in enumerate(paths)}
    pairs = []
    for place, path in enumerate(paths):
        above = (places.get(path[:depth]) for depth in range(len(path) - 1, 0, -1))
        if (parent := next((its for its in above if its is not None), None)) is not None:
            pairs.append((place, parent))
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(pairs)), (rows, columns)), shape=(len(paths),) * 2)


def remainders(values: sparse.csr_array, within: sparse.csr_array) -> sparse.csr_array | None:
    """What each taxon has beyond its parts, or None if some taxon has less than they do.

    >>> within = containment([("g",), ("g", "a"), ("g", "b")])
    >>> remainders(sparse.csr_array([[10.0, 6, 3]]), within).toarray().tolist()
    [[1.0, 6.0, 3.0]]
    """
    parts = (values @ within).tocoo()
    if not parts.nnz:
        return values
    wholes = values[parts.row, parts.col]
    # Counts have no rounding, so a single read that is left over is real.
    exact = np.array_equal(values.data, values.data.round())
    largest = values.max(axis=1).toarray()[parts.row]
    slack = 0 if exact else _ROUNDING * (wholes + largest / 100)
    if (parts.data > wholes + slack).any():
        return None
    taken = np.where(wholes - parts.data <= slack, wholes, parts.data)
    left = values - sparse.csr_array((taken, (parts.row, parts.col)), shape=values.shape)
    left.eliminate_zeros()
    return left


def nesting(values: sparse.csr_array, paths: Sequence[tuple[str, ...]]) -> Nesting:
    """Whether no taxon has less than its parts, and whether that can be an accident.

    In other tables a genus beside its species holds only the reads that reached no species.
    """
    within = containment(paths)
    left, parts = remainders(values, within), (values @ within).tocoo()
    if left is None or not parts.nnz:
        return "no" if left is None else "unseen"
    listed, rests = set(paths), left[parts.row, parts.col]
    from_the_top = all(path[:-1] in listed for path in paths if len(path) > 1)
    if np.mean(rests == 0) >= 0.25 or (from_the_top and max(map(len, paths)) > 2):
        return "yes"
    return "maybe" if parts.nnz >= 3 and np.median(parts.data / rests.clip(1e-300)) > 1 else "no"


def has_unplaced_ranks(values: sparse.csr_array, low: NDArray[np.bool_]) -> bool:
    """Whether the taxa that are not `low` hold as much as those do, in every sample.

    Without lineages, that is all that shows a phylum to include the species beside it.
    """
    lower, higher = values @ low, values @ ~low
    return bool(lower.any() and (higher >= (1 - _ROUNDING) * lower).all())
