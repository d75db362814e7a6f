import functools
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from lake.formats.genome_files import read_genome_file
from lake.kernels import dendrograms
from lake.kernels.abundance_models import (
    Spectrum,
    expected_octaves,
    fit_models,
    octaves,
    spectrum_of,
)
from lake.kernels.poisson_lognormal import log_probabilities
from tests.pangenomes import records

SETS = {"published": "published.counts", "panel": "panel.counts", "archaea": "archaea.pfam_matrix"}


def log_integral(logged, low, high):
    """By adaptive quadrature, out from the peak to where the integrand has vanished."""
    peak = optimize.minimize_scalar(
        lambda x: -logged(x), bounds=(low, high), options={"xatol": 1e-9}
    ).x
    top = logged(peak)
    ends = [optimize.brentq(lambda x: logged(x) - top + 45, peak, far) for far in (low, high)]
    parts = (
        integrate.quad(lambda x: math.exp(logged(x) - top), peak, end, epsabs=0, epsrel=1e-11)[0]
        for end in ends
    )
    return top + math.log(sum(map(abs, parts)))


def by_quadrature(count, mu, sigma):
    def normal(x):
        return -(((x - mu) / sigma) ** 2) / 2

    own = log_integral(lambda x: count * x - math.exp(x) + normal(x), -120, 20) - math.lgamma(
        count + 1
    )
    seen = log_integral(lambda x: math.log(-math.expm1(-math.exp(x))) + normal(x), -120, 120)
    return own - seen


@given(st.floats(0, 4).map(lambda power: round(10**power)), st.floats(-15, 8), st.floats(0.05, 6))
@example(10_000, -3, 2)
@example(1, -15, 6)
@example(1, 8, 0.05)
def test_probabilities_are_those_of_adaptive_quadrature(count, mu, sigma):
    (logged,), *slopes = log_probabilities(counts := np.array([float(count)]), mu, sigma)
    assert logged == pytest.approx(by_quadrature(count, mu, sigma), abs=1e-8)
    moves = (
        ((mu + h, sigma) for h in (-1e-6, 1e-6)),
        ((mu, sigma * math.exp(h)) for h in (-1e-6, 1e-6)),
    )
    for (slope,), (before, after) in zip(slopes, moves, strict=True):
        rise = log_probabilities(counts, *after)[0, 0] - log_probabilities(counts, *before)[0, 0]
        assert slope == pytest.approx(rise / 2e-6, rel=1e-4, abs=1e-3)


@functools.cache
def spectra(folder, name):
    (found,) = read_genome_file(str(folder / f"{SETS[name]}.tsv.gz"), "Pfam")
    return {
        genome: spectrum_of(found.table.counts[[n]].data)
        for n, genome in enumerate(found.table.genomes)
    }


@pytest.mark.parametrize("name", SETS)
def test_fits_are_the_references_or_better(data, name):
    for row in records(data / f"domains/expected/{name}.sads.tsv"):
        spectrum, tight = spectra(data / "domains", name)[row["genome"]], row["tight_loglik"]
        lognormal, binomial, series = fit_models(spectrum)
        assert lognormal.status == "ok"
        if row["genome"] == "GCA_000010525.1":  # Its reference is 0.0012 above its own integral.
            logs = [by_quadrature(n, row["tight_mu"], row["tight_sig"]) for n in spectrum.counts]
            assert tight - spectrum.families @ logs == pytest.approx(0.0012, abs=1e-4)
            tight = spectrum.families @ logs
        assert lognormal.loglik >= tight - 1e-3
        assert (lognormal.mu, lognormal.sigma) == pytest.approx(
            (row["tight_mu"], row["tight_sig"]), abs=0.01
        )
        assert binomial.loglik >= max(row["nbinom_loglik"], series.loglik) - 1e-3
        expected = row["ls_alpha"], row["ls_loglik"], row["ls_aic"]
        if row["ls_alpha"] < row["n_families"] - 0.01:
            assert (series.alpha, series.loglik, series.aic) == pytest.approx(expected, rel=1e-6)
        else:  # sads searches no higher than the number of families.
            law = stats.logser(row["n_domains"] / (row["n_domains"] + row["ls_alpha"]))
            assert spectrum.families @ law.logpmf(spectrum.counts) == pytest.approx(expected[1])
            assert series.loglik > row["ls_loglik"]
        assert lognormal.chosen or name == "archaea"


@pytest.mark.parametrize(
    ("model", "truth", "draw"),
    [
        (0, {"mu": -1, "sigma": 1.5}, lambda rng: rng.poisson(rng.lognormal(-1, 1.5, 6000))),
        (1, {"size": 1.5, "q": 0.8}, lambda rng: rng.negative_binomial(1.5, 0.2, 3000)),
        (2, {"q": 0.9, "alpha": 3000 / math.log(10)}, lambda rng: rng.logseries(0.9, 3000)),
    ],
)
def test_each_model_is_chosen_on_its_own_draws_and_its_errors_are_true(model, truth, draw):
    rng = np.random.default_rng(0)
    fits = [fit_models(spectrum_of(draw(rng)))[model] for _ in range(150)]
    assert np.mean([its.chosen for its in fits]) > 0.8
    assert min(its.r_squared for its in fits) > 0.97
    for name, value in truth.items():
        scores = [(getattr(its, name) - value) / getattr(its, f"{name}_se") for its in fits]
        assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.25)


def test_octaves_and_the_other_models_likelihoods_are_scipys():
    counts = np.random.default_rng(1).negative_binomial(0.8, 0.002, 2000)
    _, binomial, series = fit_models(spectrum := spectrum_of(counts := counts[counts > 0]))
    edges = np.r_[0, 2 ** np.arange(len(observed := octaves(spectrum)))]
    assert observed.tolist() == np.histogram(counts, edges + 0.5)[0].tolist()
    for found, law in (
        (binomial, stats.nbinom(binomial.size, 1 - binomial.q)),
        (series, stats.logser(series.q)),
    ):
        assert found.loglik == pytest.approx((law.logpmf(counts) - law.logsf(0)).sum())
        shares = np.diff(law.cdf(edges)) / law.sf(0)
        assert expected_octaves(found, len(observed)) == pytest.approx(shares, rel=1e-3)


@given(
    st.dictionaries(
        st.floats(0, 6).map(lambda p: round(10**p)), st.sampled_from([1, 2, 30, 20_000]), max_size=5
    )
)
@example({1: 20_000, 2: 1})
@example({1: 20_000, 10**6: 1})
@example({999_999: 30, 10**6: 30})
def test_an_extreme_distribution_gets_a_status(families):
    fits = fit_models(Spectrum(*np.array(sorted(families.items()), float).reshape(-1, 2).T))
    assert sum(its.chosen for its in fits) == (fits[0].aic is not None)
    for its in fits:
        assert (its.status == "ok") == ((its.mu_se or its.q_se) is not None)
        assert all(math.isfinite(value) for value in its if isinstance(value, float))


@given(st.integers(0, 10**6), st.integers(3, 30))
def test_a_dendrograms_paths_are_its_heights_however_it_is_untangled(seed, size):
    rng = np.random.default_rng(seed)
    points, names = rng.normal(size=(size, 3)) * [1, 100, 1e-4], [f"{n:02}" for n in range(size)]
    expected = hierarchy.linkage(pdist(points, "seuclidean"), "ward")
    for linkage in (
        (ours := dendrograms.ward(points)),
        dendrograms.untangled(ours, hierarchy.single(points))[0],
    ):
        tree = dendrograms.tree_of_linkage(linkage, names)
        order = np.argsort(tree.tip_names)
        assert dendrograms.path_lengths(tree)[np.ix_(order, order)] == pytest.approx(
            squareform(hierarchy.cophenet(expected))
        )
        assert dendrograms.common_nodes(linkage, expected) == 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=40))
def test_information_and_purity_follow_their_definitions(pairs):
    first, second = np.array(pairs).T
    joint = stats.contingency.crosstab(first, second).count / len(pairs)
    shared = stats.entropy(joint.ravel(), np.outer(joint.sum(axis=1), joint.sum(axis=0)).ravel())
    mean = (stats.entropy(joint.sum(axis=0)) + stats.entropy(joint.sum(axis=1))) / 2
    assert dendrograms.mutual_information(first, second) == pytest.approx(
        shared / mean if mean else 1, abs=1e-9
    )
    assert dendrograms.purity(first, second) == pytest.approx(joint.max(axis=1).sum())


def test_correlations_of_two_small_dendrograms():
    one, other = (
        hierarchy.single(np.array(its)[:, None]) for its in ([0.0, 1, 3, 7], [0.0, 2, 3, 7])
    )
    assert dendrograms.common_nodes(one, other) == 6 / 7
    expected = np.corrcoef([1, 2, 4, 2, 4, 4], [2, 2, 4, 1, 4, 4])[0, 1]
    assert dendrograms.cophenetic_correlation(one, other) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_common_nodes_are_those_with_the_same_tips(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((30, 2))
    pair = [hierarchy.ward(points + rng.normal(0, 0.05, points.shape)) for _ in range(2)]
    one, other = (
        {frozenset(node.pre_order()) for node in hierarchy.to_tree(its, rd=True)[1]} for its in pair
    )
    assert dendrograms.common_nodes(*pair) == len(one & other) / len(one)
