"""The joint posterior against plain enumeration, and calls on simulated trees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lake.kernels import frequency_grids
from lake.kernels import tree_posterior as model
from lake.kernels.barcodes import Barcode, Barcodes
from lake.kernels.clade_calls import CallRules, call_clades, marker_reads
from lake.kernels.clade_posterior import posterior
from lake.kernels.frequency_grids import likelihood
from lake.kernels.marker_evidence import summarise

SPACING = 997


def barcodes_of(parents, markers, rng, cultured=()):
    """Every leaf has an isolate, as does each clade in `cultured`."""
    count = len(parents)
    members = [[str(c)] * (c not in parents or c in cultured) for c in range(count)]
    for clade in reversed(range(count)):
        if parents[clade] is not None:
            members[parents[clade]] += members[clade]
    sites = np.sort(rng.permutation(count * markers).reshape(count, markers)) * SPACING
    clades = [
        Barcode(str(c), parents[c], tuple(members[c]), sites[c], np.ones(markers, np.uint8))
        for c in range(count)
    ]
    genomes = len({genome for clade in clades for genome in clade.members})
    return Barcodes.gather(clades, genomes, np.zeros(count * markers * SPACING, np.uint8))


def sample(barcodes, strains, depth, rng, error=0.002):
    """`strains` are (clade, divergence, abundance)."""
    frequency = np.zeros(len(barcodes.sites))
    for clade, divergence, abundance in strains:
        places = rng.permutation(barcodes.places[clade])
        frequency[places[round(divergence * len(places)) :]] += abundance
        while (clade := barcodes.clades[clade].parent) is not None:
            frequency[barcodes.places[clade]] += abundance
    frequency = frequency.clip(0, 1)
    truth = np.stack([1 - frequency, frequency, 0 * frequency, 0 * frequency], axis=1)
    return rng.multinomial(rng.poisson(depth, len(frequency)), truth * (1 - 4 * error) + error)


def calls_of(barcodes, counts):
    return call_clades(barcodes.nesting, *marker_reads(barcodes, counts, 150), CallRules())


@pytest.fixture
def coarse_grid(monkeypatch):
    """Few enough abundances to list every way of sharing them out."""
    for module in (frequency_grids, model):
        monkeypatch.setattr(module, "STEPS", 5)
    frequency_grids._blur.cache_clear()
    yield 5
    frequency_grids._blur.cache_clear()


def plain_marginals(nesting, evidence, steps):
    """For each clade: the probability of each abundance, of a lone relative, and of both."""
    count = len(evidence)
    own = np.where(nesting.cultured, 1, model.UNCULTURED)
    unit = model.TOTAL_ODDS / (own.sum() + model.RELATIVE * count) / steps
    # One axis for each clade's members, and one for those and its relatives together.
    axes = np.indices([steps + 1] * 2 * count, sparse=True)
    inside, entering = [*axes[:count], steps], axes[count:]

    weight, relatives_shares = 1.0, []
    for place in (*range(count), -1):
        left = inside[place] - sum(entering[c] for c in np.flatnonzero(nesting.parent == place))
        weight = weight * ((left == 0) + (left > 0) * own[place] * unit)
    for clade, (absent, members, relative, both) in enumerate(evidence):
        lower, upper = (
            np.array([likelihood(box[None], np.ones(1)) for box in ranges]) for ranges in both[1:3]
        )
        with_relative = (lower.T * both.mass) @ upper / 2
        with_relative[0] = likelihood(relative.upper, relative.mass)
        with_relative *= model.RELATIVE * unit
        alone = (
            likelihood(members.upper, members.mass) + both.mass * model._stray_odds(both) @ lower
        )
        alone += likelihood(relative.upper, relative.mass * model._loss_odds(relative))
        alone[0] = absent.mass.sum() + relative.mass @ model._stray_odds(relative)
        table = with_relative + np.diag(alone + model.MISLEADING)
        weight = weight * table[inside[clade], entering[clade]]
        relatives_shares.append(with_relative / np.maximum(table, 1e-300))

    weight /= weight.sum()
    for clade, share in enumerate(relatives_shares):
        pairs = weight.sum(axis=tuple(set(range(2 * count)) - {clade, count + clade}))
        yield pairs.sum(axis=1), (pairs * share)[0].sum(), (pairs * share)[1:].sum()


@pytest.mark.parametrize("seed", range(8))
def test_two_passes_equal_a_sum_over_every_mixture(coarse_grid, seed):
    rng = np.random.default_rng(seed)
    parents = [[None, 0, 0, None], [None, 0, 1, None], [None, None, None, 2]][seed % 3]
    barcodes = barcodes_of(parents, 40, rng, cultured=[0] * (seed % 2))
    strains = [(rng.integers(4), rng.choice([0, 0.5]), share) for share in (0.2, 0.2, 0.6)]
    reads, error = marker_reads(
        barcodes, sample(barcodes, strains, rng.choice([0.2, 1, 3]), rng), 150
    )
    evidence = [posterior(summarise(*its), error) for its in reads]
    expected = plain_marginals(barcodes.nesting, evidence, coarse_grid)
    for found, plain in zip(model.marginals(barcodes.nesting, evidence), expected, strict=True):
        assert found.abundance == pytest.approx(plain[0], abs=1e-4)
        assert (found.relative.mass.sum(), found.both.mass.sum()) == pytest.approx(
            plain[1:], abs=1e-4
        )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("error", [0.0003, 0.003])
def test_at_2000x_a_relative_is_novel(seed, error):
    rng = np.random.default_rng(seed)
    barcodes = barcodes_of([None, 0, 0, None], 300, rng)
    counts = sample(barcodes, [(1, 0.4, 0.3), (3, 0, 0.7)], 2000, rng, error)
    parent, clade, sister, other = calls_of(barcodes, counts)
    assert marker_reads(barcodes, counts, 150)[1] == pytest.approx(error, rel=0.1)
    assert (clade.status, sister.status) == ("novel", "absent")
    assert clade.divergence_low < 0.4 < clade.divergence_high
    found = parent.abundance, clade.novel_abundance, other.abundance
    assert found == pytest.approx((0.3, 0.3, 0.7), abs=0.005)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("divergence", [0.25, 0.4, 0.7])
def test_a_clade_beside_its_relative_is_both(seed, divergence):
    rng = np.random.default_rng(seed)
    barcodes = barcodes_of([None, 0, 0, None], 400, rng)
    counts = sample(barcodes, [(1, 0, 0.1), (1, divergence, 0.6), (3, 0, 0.3)], 20, rng)
    clade = calls_of(barcodes, counts)[1]
    assert (clade.abundance, clade.novel_abundance) == pytest.approx((0.1, 0.6), abs=0.03)


def test_a_strain_between_the_two_sides_of_the_root_is_novel_on_both():
    rng, sites = np.random.default_rng(0), np.arange(600) * SPACING
    sides = [
        Barcode(name, None, (name,), sites, np.full(600, n, np.uint8))
        for n, name in enumerate("ab")
    ]
    barcodes = Barcodes.gather(sides, 2, np.zeros(600 * SPACING, np.uint8))
    second = 0.2 + 0.8 * (rng.random(600) < 0.4)
    counts = rng.multinomial(20, np.stack([1 - second, second, 0 * second, 0 * second], axis=1))
    a, b = calls_of(barcodes, counts)
    assert (a.status, b.status) == ("novel", "present")
    found = a.novel_abundance, b.novel_abundance, b.abundance
    assert found == pytest.approx((0.8, 0.8, 0.2), abs=0.02)


def test_shallow_mixtures_on_a_large_tree():
    rng = np.random.default_rng(3)
    parents = [None, None, *(n // 2 for n in range(60))]
    barcodes = barcodes_of(parents, 300, rng)
    truths, calls = [], []
    for depth in (0.5, 1, 2, 5) * 2:
        shares = rng.dirichlet([2] * 4)
        leaves = rng.choice(np.arange(30, 62), 4, replace=False)
        strains = [(leaf, 0, share) for leaf, share in zip(leaves, shares, strict=True)]
        calls += calls_of(barcodes, sample(barcodes, strains, depth, rng))
        truths += [
            sum(share for leaf, _, share in strains if str(leaf) in clade.members)
            for clade in barcodes.clades
        ]
    truth, (found, low, high) = np.array(truths), np.array([call[1:4] for call in calls]).T
    right = np.sum((truth > 0) & (found > 0))
    assert right / np.sum(found > 0) >= 0.98
    assert 2 * right / (np.sum(found > 0) + np.sum(truth > 0)) >= 0.97
    assert np.mean(((low <= truth) & (truth <= high))[found > 0]) >= 0.9


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from([0.1, 2, 30, 3000]))
def test_counts_that_fit_no_tree_still_give_calls_that_do(seed, count, depth):
    rng = np.random.default_rng(seed)
    parents = [None if (p := rng.integers(-1, c)) < 0 else int(p) for c in range(count)]
    barcodes = barcodes_of(parents, 30, rng)
    counts = np.zeros((len(barcodes.sites), 4), int)
    for places in barcodes.places:
        depths = rng.poisson(depth * rng.choice([0, 1, 1]), 30)
        frequency = rng.choice([0, 1, rng.random()]) * (rng.random(30) >= rng.choice([0, 0, 0.5]))
        counts[places, 1] = rng.binomial(depths, frequency)
        counts[places, 0] = depths - counts[places, 1]
    calls = calls_of(barcodes, counts)
    for clade, call in [(None, None), *enumerate(calls)]:
        children = [child for child, parent in zip(calls, parents, strict=True) if parent == clade]
        assert sum(child.abundance for child in children) <= (call.abundance if call else 1)
        if call:
            assert 0 <= call.abundance_low <= call.abundance <= call.abundance_high <= 1
            assert (call.abundance > 0) == (call.status == "present")


def test_without_reads_nothing_is_ruled_out_however_many_clades_there_are():
    barcodes = barcodes_of([None] * 100, 20, np.random.default_rng(0))
    calls = calls_of(barcodes, np.zeros((2000, 4), int))
    assert {(call.status, call.abundance_high) for call in calls} == {("low_coverage", 1)}


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_clade_is_present_though_recombination_has_thinned_its_parent(seed):
    rng = np.random.default_rng(seed)
    barcodes = barcodes_of([None, 0, 0, None], 400, rng)
    counts = sample(barcodes, [(1, 0, 1)], 30, rng)
    counts[rng.permutation(barcodes.places[0])[:120]] = 30, 0, 0, 0
    parent, clade, *_ = calls_of(barcodes, counts)
    assert min(parent.probability, clade.probability, clade.abundance) > 0.97
    assert parent.divergence == pytest.approx(0.3, abs=0.03)


def test_markers_on_a_strain_from_elsewhere_are_measured_and_are_no_relative():
    rng = np.random.default_rng(0)
    barcodes = barcodes_of([None, 0, 0, None], 400, rng)
    counts = sample(barcodes, [(3, 0, 1)], 10, rng)
    counts[rng.permutation(barcodes.places[1])[:100]] = 0, 10, 0, 0
    _, clade, sister, _ = calls_of(barcodes, counts)
    assert (clade.status, clade.novel_abundance, sister.divergence) == ("absent", 0, None)
    assert clade.divergence == pytest.approx(0.75, abs=0.03)
