import tracemalloc

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from lake.kernels.dereplication import representatives
from lake.kernels.sequences import N, encode
from lake.kernels.simulation import mutate, random_genome


def by_single_linkage(alleles, merit, max_snvs):
    distances = [
        ((one != other) & (one != N) & (other != N)).sum()
        for row, one in enumerate(alleles)
        for other in alleles[row + 1 :]
    ]
    labels = fcluster(linkage(np.array(distances, float), "single"), max_snvs, "distance")
    return [max(np.flatnonzero(labels == label), key=merit.__getitem__) for label in labels]


def chosen(rows, merit, max_snvs):
    alleles = np.array([encode(row) for row in rows])
    return representatives(alleles, np.array(merit, float), max_snvs).tolist()


@pytest.mark.parametrize("sites", [40, 64, 65, 8192, 20_001])
@pytest.mark.parametrize("order", ["C", "F"])
def test_clusters_are_those_of_single_linkage(sites, order):
    rng = np.random.default_rng(sites)
    genomes = [random_genome(rng, sites)]
    for _ in range(39):
        genomes.append(mutate(rng, genomes[rng.integers(len(genomes))], rng.integers(20)))
    alleles = np.array(rng.permutation(genomes), order=order)
    alleles[rng.random(alleles.shape) < 0.05] = N
    merit = rng.integers(0, 4, len(alleles)).astype(float)
    for max_snvs in range(0, 21, 4):
        expected = by_single_linkage(alleles, merit, max_snvs)
        assert representatives(alleles, merit, max_snvs).tolist() == expected


def test_the_limit_is_inclusive_and_links_form_chains():
    rows = [b"AAAA", b"CCGG", b"CCAA"]
    assert chosen(rows, [1, 3, 2], max_snvs=2) == [1, 1, 1]
    assert chosen(rows, [1, 3, 2], max_snvs=1) == [0, 1, 2]


def test_a_missing_call_is_no_difference():
    assert chosen([b"ACGT", b"NNNT", b"ACGA"], [1, 1, 1], max_snvs=0) == [0, 0, 2]


def test_no_genomes_one_genome_and_no_sites():
    assert representatives(np.empty((0, 5), np.uint8), np.empty(0), 1).tolist() == []
    assert chosen([b"AC"], [0], max_snvs=1) == [0]
    assert chosen([b"", b""], [0, 1], max_snvs=0) == [1, 1]


def test_memory_is_small_beside_the_alignment():
    chosen([b"A", b"C"], [0, 0], max_snvs=0)  # Compiling takes memory of its own.
    alleles = np.zeros((100, 400_000), np.uint8)
    tracemalloc.start()
    found = representatives(alleles, np.zeros(100), 500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not found.any()
    assert peak < alleles.nbytes / 10
