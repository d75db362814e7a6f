import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake.kernels.base_calls import differences
from lake.kernels.core_sites import CoreRules, align_core
from lake.kernels.read_calls import ReadCallRules, call_from_reads, repeated_sites
from lake.kernels.sequences import Genome, N


@given(st.integers(0, 10**6), st.integers(0, 4))
def test_calls_follow_the_papers_filters(seed, margin):
    rng, length = np.random.default_rng(seed), 40
    counts = rng.poisson(rng.choice([0.05, 0.7], (length, 1, 1)), (length, 2, 4))
    counts[np.arange(length), :, rng.integers(0, 4, length)] += rng.integers(0, 25, (length, 2))
    events = [(s, min(s + rng.integers(0, 6), length)) for s in rng.integers(0, length, 3)]
    events = [event for event in events for _ in range(rng.integers(1, 15))]
    indels = np.array(
        [np.bincount(ends, minlength=length + 1) for ends in zip(*events, strict=True)]
    )

    expected = []
    for site, strands in enumerate(counts):
        alleles, depth = strands.sum(axis=0), strands.sum()
        near = sum(start - margin <= site < end + margin for start, end in events)
        spanning = depth + sum(start <= site < end for start, end in events)
        sound = (
            min(strands.sum(axis=1)) >= 3
            and max(alleles) >= 0.85 * depth
            and 3 * depth >= 30 * (depth - max(alleles))
            and near <= 0.33 * spanning
        )
        expected.append(alleles.argmax() if sound else N)
    assert call_from_reads(counts, indels, ReadCallRules(indel_margin=margin)).tolist() == expected


@pytest.mark.parametrize(("deep", "kept"), [(2, True), (3, False)])
def test_a_site_that_is_a_repeat_in_most_isolates_is_not_core(deep, kept):
    reference = Genome.from_contigs([("c", b"A" * 100)])
    depths = np.where(np.arange(100) // 10 == 5, 70, 30)
    assert np.flatnonzero(repeated_sites(depths, ReadCallRules())).tolist() == [*range(50, 60)]
    variant = np.isin(np.arange(100), (20, 55))
    genomes = {
        str(n): differences(reference, (variant * (n % 2)).astype(np.uint8)) for n in range(5)
    }
    repeats = {str(n): (np.full(int(n < deep), 50), np.full(int(n < deep), 10)) for n in range(5)}
    found = align_core(reference.codes, genomes, repeats, CoreRules())
    assert found.sites.tolist() == ([20, 55] if kept else [20])
