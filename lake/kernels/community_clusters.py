"""Finding types in a cohort, as VALENCIA's were: Ward's clustering of Bray-Curtis distances."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from lake.kernels.compiling import lean
from lake.kernels.sequences import Integers, Reals

MOST_CLUSTERS = 20


class Clustering(NamedTuple):
    labels: Integers
    """From 0, the largest cluster first."""
    scores: dict[int, float]
    """The Davies-Bouldin score of each number of clusters. Lower is better."""


def cluster(profiles: sparse.csr_array, clusters: int | None = None) -> Clustering:
    """Without a number of `clusters`, the best from 2 to 20. Equal profiles stay together.

    It takes 16 bytes for each pair of samples.
    """
    tree = linkage(bray_curtis(profiles), "ward")
    # With a cluster for each sample, the score would be a perfect 0.
    tried = {*range(2, min(MOST_CLUSTERS, max(profiles.shape[0] // 2, 2)) + 1), clusters or 2}
    cuts = {size: fcluster(tree, size, "maxclust") - 1 for size in sorted(tried)}
    scores = {n: davies_bouldin(profiles, cut) for n, cut in cuts.items() if cut.max() + 1 == n}
    labels = cuts[clusters or min(scores, key=scores.__getitem__, default=2)]
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    return Clustering(np.argsort(np.lexsort((firsts, -sizes)))[labels], scores)


def averages(profiles: sparse.csr_array, labels: Integers) -> Reals:
    """[labels, taxa]"""
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    return np.asarray((members @ profiles).toarray() / np.bincount(labels)[:, None])


def davies_bouldin(profiles: sparse.csr_array, labels: Integers) -> float:
    """With Euclidean distances between profiles, as is usual."""
    centres = averages(profiles, labels)
    towards = (profiles @ centres.T)[np.arange(len(labels)), labels]
    squares = profiles.power(2).sum(axis=1) - 2 * towards + np.square(centres).sum(axis=1)[labels]
    spreads = np.bincount(labels, np.sqrt(squares.clip(0))) / np.bincount(labels)
    apart = cdist(centres, centres)
    apart[apart == 0] = np.inf
    return float(((spreads[:, None] + spreads) / apart).max(axis=1).mean())


def bray_curtis(profiles: sparse.csr_array) -> Reals:
    """Of each pair of rows that sum to 1, in SciPy's condensed order.

    >>> bray_curtis(sparse.csr_array([[0.5, 0.5, 0], [0.25, 0, 0.75], [0.5, 0.5, 0]]))
    array([0.75, 0.  , 0.75])
    """
    by_taxon, count = profiles.tocsc().sorted_indices(), profiles.shape[0]
    distances = np.ones(count * (count - 1) // 2)
    starts, taxa = profiles.indptr.astype(int), profiles.indices.astype(int)
    bounds, samples = by_taxon.indptr.astype(int), by_taxon.indices.astype(int)
    _take_shared(starts, taxa, bounds[:-1].copy(), bounds[1:], samples, by_taxon.data, distances)
    # Rounding must not tell equal profiles apart.
    return distances.round(12, out=distances).clip(0, out=distances)


@lean
def _take_shared(
    starts: Integers,
    taxa: Integers,
    reached: Integers,
    ends: Integers,
    samples: Integers,
    shares: Reals,
    distances: Reals,
) -> None:
    """Only the pairs that both have a taxon are visited, so rare taxa cost next to nothing."""
    count, at = len(starts) - 1, 0
    for sample in range(count):
        for taxon in taxa[starts[sample] : starts[sample + 1]]:
            own = shares[reached[taxon]]
            reached[taxon] += 1
            for entry in range(reached[taxon], ends[taxon]):
                distances[at + samples[entry] - sample - 1] -= min(own, shares[entry])
        at += count - sample - 1
