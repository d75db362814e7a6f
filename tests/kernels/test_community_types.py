"""The sparse kernels against plain statements of their mathematics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import pdist

from lake.kernels.community_clusters import bray_curtis, cluster, davies_bouldin
from lake.kernels.community_types import classify, largest_taxa, shannon_bits
from lake.kernels.nested_ranks import containment, nesting, remainders


def profiles(seed, samples=30, taxa=12):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 50, (samples, taxa)) * (rng.random((samples, taxa)) < 0.4)
    counts[np.arange(samples), rng.integers(0, taxa, samples)] += 1
    return counts / counts.sum(axis=1, keepdims=True)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_similarities_are_yue_and_claytons(seed, types):
    samples, centroids = profiles(seed), profiles(seed + 1, types)
    found = classify(sparse.csr_array(samples), centroids)
    theta = np.array([[p @ q / (((p - q) ** 2).sum() + p @ q) for q in centroids] for p in samples])
    ranked = [[*sorted(row, reverse=True), 0] for row in theta]
    assert found.similarities == pytest.approx(theta, abs=1e-12)
    assert found.score == pytest.approx([row[0] for row in ranked])
    assert found.margin == pytest.approx([row[0] - row[1] for row in ranked], abs=1e-12)


@given(st.integers(0, 10**6))
def test_diversity_distances_and_largest_taxa(seed):
    dense = profiles(seed)
    matrix = sparse.csr_array(dense)
    assert shannon_bits(matrix) == pytest.approx(stats.entropy(dense, base=2, axis=1))
    assert bray_curtis(matrix) == pytest.approx(pdist(dense, "braycurtis"), abs=1e-11)
    starts, columns = largest_taxa(matrix, 3)
    expected = [[n for n in np.argsort(-row, kind="stable")[:3] if row[n]] for row in dense]
    assert [its.tolist() for its in np.split(columns, starts[1:-1])] == expected


@given(st.integers(0, 10**6))
def test_the_score_is_davies_and_bouldins(seed):
    dense, labels = profiles(seed), np.arange(30) % 4
    centres = [dense[labels == n].mean(axis=0) for n in range(4)]
    spreads = [np.linalg.norm(dense[labels == n] - centres[n], axis=1).mean() for n in range(4)]
    worst = [
        max(
            (spreads[i] + spreads[j]) / np.linalg.norm(centres[i] - centres[j])
            for j in {*range(4)} - {i}
        )
        for i in range(4)
    ]
    assert davies_bouldin(sparse.csr_array(dense), labels) == pytest.approx(np.mean(worst))


def test_clusters_are_those_of_a_plain_ward():
    dense = profiles(0, 40)
    squares, groups = {}, {n: [n] for n in range(40)}
    for i in groups:
        squares |= {(i, j): (np.abs(dense[i] - dense[j]).sum() / 2) ** 2 for j in groups}
    while len(groups) > 5:
        i, j = min(((i, j) for i in groups for j in groups if i < j), key=squares.get)
        a, b = len(groups[i]), len(groups[j])
        for k in groups.keys() - {i, j}:
            c = len(groups[k])
            merged = (a + c) * squares[i, k] + (b + c) * squares[j, k] - c * squares[i, j]
            squares[i, k] = squares[k, i] = merged / (a + b + c)
        groups[i] += groups.pop(j)
    labels, scores = cluster(sparse.csr_array(dense), 5)
    assert {frozenset(np.flatnonzero(labels == n)) for n in range(5)} == {
        *map(frozenset, groups.values())
    }
    assert np.bincount(labels).tolist() == sorted(map(len, groups.values()), reverse=True)
    assert list(scores) == list(range(2, 21))


@pytest.mark.parametrize("types", [2, 4, 7])
def test_the_number_of_plain_types_is_found(types):
    rng = np.random.default_rng(types)
    truth = np.arange(140) % types
    dense = np.array([rng.dirichlet(1 + 60 * (np.arange(9) == its)) for its in truth])
    labels, _ = cluster(sparse.csr_array(dense))
    assert len(set(zip(truth, labels, strict=True))) == len(set(labels)) == types


@given(st.integers(0, 10**6))
def test_nested_counts_give_back_each_taxons_own(seed):
    rng = np.random.default_rng(seed)
    leaves = {("top", *map(str, rng.integers(0, 3, 3))) for _ in range(8)}
    paths = sorted({leaf[:depth] for leaf in leaves for depth in range(1, 5)})
    own = rng.integers(0, 4, (5, len(paths))).astype(float)
    nested = sparse.csr_array(own @ [[its[: len(p)] == p for p in paths] for its in paths])
    assert nesting(nested, paths) == "yes"
    assert np.array_equal(remainders(nested, containment(paths)).toarray(), own)
    assert nesting(sparse.csr_array(own), paths) == "no"
