import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake.kernels.barcodes import Barcode, Barcodes
from lake.kernels.clade_calls import CallRules, Reads, call_clades, marker_reads
from lake.kernels.foreign_reads import WINDOW, Tallies, ordinary_sites
from lake.kernels.marker_evidence import MATE_REACH, error_rate, marker_weights

MARKERS = 500
# Which markers a relative lacks is a matter of chance, and not of where they lie.
ORDER = np.random.default_rng(0).permutation(MARKERS)
CLADE = Barcode("clade", None, ("a",), np.arange(MARKERS) * 1000, np.ones(MARKERS, np.uint8))
BARCODES = Barcodes.gather([CLADE], 2, np.zeros(MARKERS * 1000, np.uint8))


def simulate(depth, clade=0.0, relative=0.0, divergence=0.4, error=0.002, seed=0):
    rng = np.random.default_rng(seed)
    frequency = clade + relative * (np.arange(MARKERS) >= divergence * MARKERS)
    truth = np.stack([1 - frequency, frequency, *np.zeros((2, MARKERS))], axis=1)
    return rng.multinomial(rng.poisson(depth, MARKERS), truth * (1 - 4 * error) + error)


def call(counts, order=ORDER):
    (reads,), error = marker_reads(BARCODES, counts[order], 150)
    return call_reads(reads, error)


def call_reads(reads, error):
    return call_clades(BARCODES.nesting, [reads], error, CallRules())[0]


@pytest.mark.parametrize("depth", [1, 20, 2000])
@pytest.mark.parametrize("share", [0.3, 1])
def test_a_known_clade(depth, share):
    found = call(simulate(depth, clade=share))
    assert found.status == "present"
    assert found.abundance == pytest.approx(share, abs=0.05)
    assert found.divergence < 0.05
    assert found.novel_abundance == 0


@pytest.mark.parametrize("depth", [1, 20, 2000])
@pytest.mark.parametrize("error", [0.0001, 0.002, 0.01])
def test_errors_alone_are_no_clade(depth, error):
    found = call(simulate(depth, error=error))
    assert (found.status, found.abundance, found.divergence) == ("absent", 0, None)


@pytest.mark.parametrize("depth", [20, 2000])
def test_a_relative_alone_is_novel_even_when_errors_fill_its_zeros(depth):
    found = call(simulate(depth, relative=0.3))
    assert (found.status, found.abundance) == ("novel", 0)
    assert found.novel_abundance == pytest.approx(0.3, abs=0.02)
    assert found.divergence_low < 0.4 < found.divergence_high


def test_a_clade_beside_a_relative():
    found = call(simulate(20, clade=0.1, relative=0.6))
    assert found.status == "present"
    assert (found.abundance, found.novel_abundance) == pytest.approx((0.1, 0.6), abs=0.03)


@pytest.mark.parametrize("depth", [10, 200])
def test_two_members_add_up_when_one_lacks_a_few_markers(depth):
    found = call(simulate(depth, clade=0.2, relative=0.5, divergence=0.05))
    assert (found.abundance, found.novel_abundance) == pytest.approx((0.7, 0), abs=0.03)


@pytest.mark.parametrize("depth", [10, 100])
@pytest.mark.parametrize(("lacking", "status"), [(0.04, "present"), (0.2, "novel"), (0.4, "novel")])
def test_a_relative_does_not_hide_what_a_nearer_strain_lacks(depth, lacking, status):
    counts = simulate(depth, clade=0.3, relative=0.6, divergence=0.7)
    counts[: round(lacking * MARKERS)] = simulate(depth)[: round(lacking * MARKERS)]
    found = call(counts)
    assert found.status == status
    if status == "present":
        assert (found.abundance, found.novel_abundance) == pytest.approx((0.3, 0.6), abs=0.03)
    else:
        assert found.novel_abundance == pytest.approx(0.9, abs=0.03)
        assert found.divergence_low < 0.7 < found.divergence_high  # The commoner one's.


def test_deep_but_patchy_coverage_is_called():
    counts = simulate(50, clade=0.4)
    counts[MARKERS // 3 :] = 0
    assert call(counts).abundance == pytest.approx(0.4, abs=0.03)


def test_many_long_reads_over_one_cluster_of_markers_are_called():
    sites = np.arange(300) * 50
    reads = Reads(sites, np.full(300, 49), np.full(300, 50), marker_weights(sites, 10_000))
    assert call_reads(reads, 0.005).status == "present"


def test_a_few_markers_on_an_unrelated_strain_are_no_call():
    assert call(simulate(50, relative=0.8, divergence=0.99)).status == "absent"


@pytest.mark.parametrize("share", [0, 1])
@pytest.mark.parametrize("depth", [0, 0.003])
def test_a_read_or_two_is_too_little(depth, share):
    found = call(simulate(depth, clade=share))
    assert (found.status, found.abundance) == ("low_coverage", 0)
    assert found.abundance_high == 1


def test_in_shallow_reads_only_their_places_tell_imported_markers_from_a_rare_member():
    counts = simulate(0.3, relative=0.5, divergence=0.8)
    assert call(counts, order=np.arange(MARKERS)).probability < 0.01 < call(counts).probability


def test_a_relative_whose_markers_lie_in_tracts_is_still_a_relative():
    found = call(simulate(10, relative=0.9, divergence=0.6), order=np.arange(MARKERS))
    assert (found.status, found.divergence) == ("novel", pytest.approx(0.6, abs=0.03))


@pytest.mark.parametrize(("depth", "foreign"), [(0, 300), (0, 3), (0.25, 4), (2, 5), (8, 6)])
def test_foreign_reads_piled_on_a_conserved_gene_are_set_aside(depth, foreign):
    rng, length, gene = np.random.default_rng(1), 500_000, slice(100_000, 105_000)

    def coverage(depth):
        return np.convolve(rng.poisson(depth / 300, length), np.ones(300, int), "same")

    own, other = coverage(depth), np.zeros(length, int)
    other[gene] = coverage(foreign)[gene]
    mismatches = rng.binomial(own, 0.008) + rng.binomial(other, 0.04)
    tallies = Tallies(*(x.reshape(-1, WINDOW).sum(axis=1) * 1.0 for x in (own + other, mismatches)))
    sites = np.arange(0, length, 100)
    kept = ordinary_sites(sites, (own + other)[sites], tallies, 150)
    assert other[sites][kept].sum() <= 0.1 * other[sites].sum()
    assert kept.mean() > 0.95


def test_deep_but_patchy_coverage_is_no_pile():
    depths = np.random.default_rng(1).poisson(50, 3000) * (np.arange(3000) < 1000)
    tallies = Tallies(depths * 1.0 * WINDOW, depths * 0.01 * WINDOW)
    assert ordinary_sites(np.arange(3000) * WINDOW, depths, tallies, 150).all()


def test_intervals_cover_the_truth():
    rng = np.random.default_rng(1)
    covered = []
    for seed in range(200):
        share = rng.uniform(0.05, 0.95)
        found = call(simulate(rng.choice([1, 5, 20]), clade=share, seed=seed))
        covered.append(found.abundance_low <= share <= found.abundance_high)
    assert np.mean(covered) >= 0.9


@given(st.lists(st.tuples(st.integers(0, 5000), st.floats(0, 1)), min_size=1, max_size=40))
def test_any_counts_give_a_coherent_call(markers):
    depths = np.array([depth for depth, _ in markers])
    hits = np.array([int(depth * share) for depth, share in markers])
    found = call_reads(Reads(np.arange(len(hits)) * 3000, hits, depths, np.ones(len(hits))), 0.001)
    assert 0 <= found.abundance_low <= found.abundance <= found.abundance_high <= 1
    assert 0 <= found.probability <= 1
    assert (found.abundance > 0) == (found.status == "present")
    if found.divergence is not None:
        assert 0 <= found.divergence_low <= found.divergence <= found.divergence_high <= 1


@given(st.sets(st.integers(0, 2000), min_size=1), st.floats(1, 500))
def test_weights_are_one_over_the_markers_expected_on_a_pair(sites, read_length):
    sites = np.array(sorted(sites))
    apart = np.abs(sites[:, None] - sites)
    on_read = np.maximum(1 - apart / read_length, 0)
    on_mate = np.maximum(1 - apart / (MATE_REACH * read_length), 0) / MATE_REACH * (apart > 0)
    assert marker_weights(sites, read_length) == pytest.approx(1 / (on_read + on_mate).sum(axis=1))


def test_the_error_rate_comes_from_the_sample():
    counts = simulate(500, clade=0.5, error=0.004)
    counts[:5, 2] += 200  # A third allele, from some other strain.
    found = error_rate(counts, BARCODES.reference, CLADE.alleles)
    assert found == pytest.approx(0.004, rel=0.1)
