"""The published model against a plain sampler and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from lake.kernels.zero_inflated import (
    PublishedRules,
    divergence_density,
    fit_bayesian,
    fit_maximum_likelihood,
)

RULES = PublishedRules()
FORMS = [fit_bayesian, fit_maximum_likelihood]
CHAINS, BURN_IN, STEPS, BATCHES = 256, 500, 1000, 16
STANDARD_ERRORS = 5  # With 16 batches, chance alone exceeds this once in 6000 comparisons.


def simulate(markers, depth, abundance, divergence, shape, seed=0):
    """A `shape` of None gives depths that vary less than Poisson counts."""
    rng = np.random.default_rng(seed)
    if shape is None:
        depths = rng.binomial(round(2 * depth), 0.5, markers)
    else:
        depths = rng.poisson(rng.gamma(shape, depth / shape, markers))
    carried = np.arange(markers) >= round(divergence * markers)
    return rng.binomial(depths, abundance * carried), depths


def with_errors(hits, depths):
    """A stray hit in place of each zero, so that hits are far more dispersed than depths."""
    return np.maximum(hits, 1), depths


CASES = {
    "shallow known": simulate(1000, 0.5, 0.5, 0.0, 5),
    "shallow novel": simulate(1000, 2, 0.5, 0.4, 5),
    "very shallow, many markers": simulate(50_000, 0.05, 0.5, 0.2, 5),
    "barely seen": simulate(600, 0.05, 0.6, 0.0, 5),
    "deep known": simulate(300, 40, 0.3, 0.03, 8),
    "deep borderline": simulate(200, 40, 0.3, 0.34, 8),
    "very deep novel": simulate(60, 5000, 0.3, 0.4, 10),
    "over-dispersed": simulate(400, 6, 0.4, 0.3, 0.5),
    "under-dispersed": simulate(300, 4, 0.4, 0.3, None),
    "eleven markers, all seen": simulate(11, 30, 0.5, 0.0, 10),
    "one hit on every marker": (np.ones(5000, np.int64), np.full(5000, 3)),
    "hits more dispersed than depths": with_errors(*simulate(60, 300, 0.5, 0.3, 20)),
}


def shape_of(depths):
    excess = depths.var(ddof=1) - depths.mean()
    return min(depths.mean() ** 2 / excess, 1e6) if excess > 0 else 1e6


def plain_likelihood(hits):
    values, repeats = np.unique(hits, return_counts=True)

    def log_likelihood(divergence, rate, shape):
        divergence, rate, shape = (np.asarray(x)[..., None] for x in (divergence, rate, shape))
        there = np.log1p(-divergence) + stats.nbinom.logpmf(values, shape, shape / (shape + rate))
        with np.errstate(divide="ignore"):
            lacking = np.log(divergence * (values == 0))
        return (np.logaddexp(there, lacking) * repeats).sum(axis=-1)

    return log_likelihood


def sample_posterior(hits, depths):
    """Metropolis chains. Returns divergences and abundances, each [batches, draws]."""
    rng = np.random.default_rng(1)
    log_likelihood, centre = plain_likelihood(hits), shape_of(depths)

    # The chains move in log(1 - divergence), log rate and log shape, hence the Jacobian.
    def log_posterior(points):
        kept, rate, shape = np.exp(np.minimum(points, [0, 50, 50])).T
        prior = 20 * (shape * special.digamma(centre) - special.gammaln(shape))
        total = log_likelihood(1 - kept, rate, shape) + prior + np.log(kept * shape)
        return np.where(points[:, 0] <= 0, total, -np.inf)

    start = [-0.3, np.log(hits.mean()) + 0.3, np.log(centre)]
    points = start + rng.uniform(-0.2, 0.2, (CHAINS, 3))
    heights, draws = log_posterior(points), []
    for step in range(BURN_IN + STEPS):
        if step < BURN_IN and step % 25 == 0:
            proposal = 1.2 * np.linalg.cholesky(np.cov(points.T))
        trials = points + rng.normal(size=points.shape) @ proposal.T
        reached = log_posterior(trials)
        accept = -rng.exponential(size=CHAINS) < reached - heights
        points, heights = (
            np.where(accept[:, None], trials, points),
            np.where(accept, reached, heights),
        )
        draws.append(points)
    kept, rates, _ = np.exp(draws[BURN_IN:]).T.reshape(3, BATCHES, -1)
    return 1 - kept, rates / depths.mean()


def shortest_interval(draws):
    ordered, inside = np.sort(draws), int(0.95 * len(draws))
    start = (ordered[inside:] - ordered[:-inside]).argmin()
    return ordered[start], ordered[start + inside]


def assert_agrees(found, batches, grid_error):
    """`found` is within Monte Carlo error of the mean of independent `batches`."""
    error = np.std(batches, axis=0, ddof=1) / np.sqrt(BATCHES)
    gap = np.abs(found - np.mean(batches, axis=0))
    np.testing.assert_array_less(gap, STANDARD_ERRORS * error + grid_error)


def assert_is_mode(found, draws):
    """`found` is in or beside the fullest window that is half a standard deviation wide."""
    width, ordered = draws.std() / 2, np.sort(draws, axis=None)
    starts = np.linspace(ordered[0], np.quantile(ordered, 0.99), 100)
    held = np.searchsorted(ordered, starts + width) - np.searchsorted(ordered, starts)
    fullest = starts[held.argmax()]
    assert fullest - width / 4 <= found <= fullest + width * 5 / 4


@pytest.mark.parametrize("case", CASES)
def test_bayesian_form_matches_a_sampler(case):
    fit = fit_bayesian(*CASES[case], RULES)
    divergences, abundances = sample_posterior(*CASES[case])
    assert_agrees(fit.probability, (divergences < 0.35).mean(axis=1), 0.001)
    for draws, mode, interval in [
        (divergences, fit.divergence, (fit.divergence_low, fit.divergence_high)),
        (abundances, fit.abundance, (fit.abundance_low, fit.abundance_high)),
    ]:
        intervals = [np.minimum(shortest_interval(batch), 1) for batch in draws]
        assert_agrees(interval, intervals, 0.01 * draws.std())
        assert_is_mode(mode, draws)

    grid, density = divergence_density(*CASES[case])
    mean = np.trapezoid(grid * density, grid)
    assert_agrees(mean, divergences.mean(axis=1), 0.01 * divergences.std())


@pytest.mark.parametrize("case", CASES)
def test_maximum_likelihood_matches_an_optimiser(case):
    hits, depths = CASES[case]
    fit = fit_maximum_likelihood(hits, depths, RULES)
    log_likelihood, shape = plain_likelihood(hits), shape_of(depths)

    def cost(divergence, abundance):
        return -log_likelihood(divergence, abundance * depths.mean(), shape)

    def least(function, most):
        options = {"xatol": 1e-9}
        return optimize.minimize_scalar(function, bounds=(0, most), options=options).fun

    best = optimize.minimize(
        lambda x: cost(np.sin(x[0]) ** 2, np.exp(x[1])),
        [0.5, -1],
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-6},
    )
    assert fit.divergence == pytest.approx(np.sin(best.x[0]) ** 2, abs=1e-3)
    assert fit.abundance == pytest.approx(min(np.exp(best.x[1]), 1), rel=1e-3)

    cutoff = best.fun + stats.chi2.ppf(0.95, 1) / 2
    ends = [
        (end == 0, least(lambda abundance, end=end: cost(end, abundance), 100))
        for end in (fit.divergence_low, fit.divergence_high)
    ] + [
        (end == 1, least(lambda divergence, end=end: cost(divergence, end), 1))
        for end in (fit.abundance_low, fit.abundance_high)
    ]
    for at_bound, reached in ends:
        assert reached < cutoff if at_bound else reached == pytest.approx(cutoff, abs=0.005)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("divergence", [0.0, 0.4])
@pytest.mark.parametrize("shape", [3, None])
def test_the_largest_clades_recover_the_truth(form, divergence, shape):
    fit = form(*simulate(50_000, 5000, 0.3, divergence, shape), RULES)
    assert fit.present == (divergence == 0)
    assert fit.divergence == pytest.approx(divergence, abs=0.001)
    assert fit.abundance == pytest.approx(0.3, rel=0.01)
    lacking = round(divergence * 50_000)
    if lacking:
        exact = stats.beta.interval(0.95, lacking + 1, 50_001 - lacking)
        assert (fit.divergence_low, fit.divergence_high) == pytest.approx(exact, abs=2e-5)


@pytest.mark.parametrize("markers", [100, 150])
def test_the_higher_of_two_peaks_in_the_shape_is_used(markers):
    """The prior's peak, near a shape of 1000, wins with fewer markers, and the hits' with more."""
    hits = np.tile([1, 600], markers // 2)
    depths = np.tile([955, 1045], markers // 2)
    shapes = np.geomspace(0.01, 2000, 20_000)
    heights = plain_likelihood(hits)(0.0, hits.mean(), shapes)
    heights += 20 * (shapes * special.digamma(shape_of(depths)) - special.gammaln(shapes))
    shape = shapes[heights.argmax()]
    error = np.sqrt((hits.mean() + hits.mean() ** 2 / shape) / markers) / depths.mean()
    fit = fit_bayesian(hits, depths, RULES)
    assert fit.abundance_high - fit.abundance_low == pytest.approx(2 * 1.96 * error, rel=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_more_than_ten_markers_must_be_seen(form):
    def seen(markers):
        return (np.arange(40) < markers).astype(np.int64), np.full(40, 2)

    assert form(*seen(10), RULES) is None
    assert form(*seen(11), RULES) is not None
    assert form(*seen(10), replace(RULES, min_markers_seen=10)) is not None
    assert form(*seen(0), replace(RULES, min_markers_seen=0)) is None


@pytest.mark.parametrize("form", FORMS)
def test_max_divergence_separates_the_clade_from_a_relative(form):
    counts = simulate(1000, 40, 0.5, 0.45, 8)
    rules = replace(RULES, max_interval_start=1.0)
    strict, lenient = form(*counts, rules), form(*counts, replace(rules, max_divergence=0.55))
    assert (strict.present, lenient.present) == (False, True)
    assert (strict.probability, lenient.probability) == pytest.approx((0, 1), abs=1e-6)
    assert strict.abundance == lenient.abundance == pytest.approx(0.5, abs=0.03)


def test_min_probability_is_the_least_that_passes():
    counts = CASES["barely seen"]
    probability = fit_bayesian(*counts, RULES).probability
    assert 0.1 < probability < 0.9
    assert fit_bayesian(*counts, replace(RULES, min_probability=probability)).present
    assert not fit_bayesian(*counts, replace(RULES, min_probability=probability + 0.01)).present


def test_only_the_bayesian_form_needs_an_interval_that_starts_low():
    counts = simulate(1000, 40, 0.5, 0.2, 8)
    fit = fit_bayesian(*counts, RULES)
    assert fit.probability > 0.99
    assert not fit.present
    assert fit_bayesian(*counts, replace(RULES, max_interval_start=0.2)).present
    likeliest = fit_maximum_likelihood(*counts, RULES)
    assert likeliest.divergence_low > RULES.max_interval_start
    assert likeliest.present


def test_without_hits_the_density_is_the_prior():
    grid, density = divergence_density(np.zeros(20, np.int64), np.zeros(20, np.int64))
    assert (grid[0], grid[-1]) == (0, 1)
    assert (density == 1).all()


READS = st.integers(0, 3) | st.integers(0, 100) | st.integers(0, 100_000)
MARKERS = st.integers(1, 12) | st.integers(1, 20_000)


@settings(max_examples=150)
@given(st.lists(st.tuples(READS, READS, MARKERS), min_size=1, max_size=6))
@example([(1, 0, 1)])
@example([(1, 0, 11), (0, 0, 50_000)])
@example([(5000, 0, 11), (0, 0, 50_000)])
@example([(1, 0, 50_000), (0, 100_000, 1)])
def test_any_counts_give_a_coherent_fit(groups):
    hits, misses, markers = np.array(groups).T
    hits, depths = np.repeat(hits, markers), np.repeat(hits + misses, markers)
    for form in FORMS:
        fit = form(hits, depths, replace(RULES, min_markers_seen=1))
        assert (fit is None) == (not hits.any())
        if fit is not None:
            assert [type(value) for value in fit] == [bool] + [float] * 7
            assert 0 < fit.abundance_low <= fit.abundance <= fit.abundance_high <= 1
            assert 0 <= fit.divergence_low <= fit.divergence <= fit.divergence_high <= 1
            assert fit.divergence_low < fit.divergence_high
            assert (0.5 if fit.present else 0) <= fit.probability <= 1

    grid, density = divergence_density(hits, depths)
    assert (np.diff(grid) > 0).all()
    assert (density >= 0).all()
    assert np.trapezoid(density, grid) == pytest.approx(1)
