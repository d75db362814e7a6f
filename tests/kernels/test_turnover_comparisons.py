import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, sparse

from benchmarks.pangenome_trials import halves, reconstructed, simulated
from lake.kernels import tweedie
from lake.kernels.accessory_genome import accumulation, ordination
from lake.kernels.double_glm import double_fit, likelihood_ratio
from lake.kernels.gene_turnover import (
    TERMS,
    Branches,
    TurnoverRules,
    design_of,
    regression,
    turnover_rate,
)
from lake.kernels.meta_regression import meta_regression
from lake.kernels.pangenome_simulation import Exchange
from lake.kernels.phylogeny import prune
from lake.kernels.turnover_comparisons import associate, compare
from lake.kernels.tweedie_regression import fit
from tests.pangenomes import branches, records


def by_term(first, second, replicates=100):
    return {its.term: its for its in compare(first, second, replicates)[0]}


def pangenome(rng, genomes=100, **exchange):
    return reconstructed(*simulated(rng, genomes, Exchange(**exchange)))


def test_halves_of_one_pangenome_seldom_differ(data):
    """Panstripe's differ in 88%. `benchmarks.gain_loss` has two more pangenomes."""
    rng, whole = np.random.default_rng(1), branches(data / "pangenomes", "efaecalis_pp2")
    # With 40 deals, a p-value is under 0.05 in 2 of 41 splits if the test is exact.
    found = [by_term(*halves(rng, whole), 40)["rate"].p_value for _ in range(500)]
    assert np.mean(np.array(found) < 0.05) <= 0.08


def test_swapping_changes_only_the_sign_and_units_change_nothing(data):
    pair = [branches(data / "pangenomes", f"efaecalis_{name}") for name in ("pp2", "pp6")]
    there, back = by_term(*pair), by_term(*pair[::-1])
    for term, its in there.items():
        assert back[term] == its._replace(
            estimate=-its.estimate, ci_low=-its.ci_high, ci_high=-its.ci_low
        )
    days = by_term(*(its._replace(length=its.length * 365, depth=its.depth * 365) for its in pair))
    assert days["rate"].estimate == pytest.approx(there["rate"].estimate, abs=1e-6)


def test_an_outgroup_is_no_difference_in_rate(data):
    own = branches(data / "pangenomes", "ecoli_cladeC1")
    stems = Branches(
        np.array([20.0, 50]), np.zeros(2), np.array([False, True]), np.array([150.0, 200])
    )
    rooted = Branches(
        *map(np.concatenate, zip(stems, own._replace(depth=own.depth + 20), strict=True))
    )
    assert np.exp(by_term(own, rooted)["rate"].estimate) == pytest.approx(1, abs=0.1)
    far = own._replace(length=own.length + 1000)
    assert by_term(own, far)["rate"].status == "no_common_length"


def test_longer_branches_are_not_taken_for_larger_events():
    rng = np.random.default_rng(12)

    def drawn(scale):
        length = rng.exponential(scale, 198)
        sizes = [rng.geometric(1 / 3, rng.poisson(4 * its)).sum() for its in length]
        return Branches(
            length, rng.random(198) * scale, np.arange(198) % 2 == 0, np.array(sizes, float)
        )

    assert by_term(drawn(0.3), drawn(3))["event_size"].status == "unlike_branches"
    found = [by_term(drawn(0.5), drawn(1))["event_size"] for _ in range(40)]
    assert np.mean([(its.p_value or 1) < 0.05 for its in found]) <= 0.15


def test_a_doubled_rate_is_found():
    rng = np.random.default_rng(2)
    found = [
        by_term(pangenome(rng, errors=2), pangenome(rng, errors=4, rate=2e-3)) for _ in range(25)
    ]
    assert np.mean([its["rate"].p_value < 0.05 for its in found]) >= 0.8
    assert np.exp(np.mean([its["rate"].estimate for its in found])) == pytest.approx(2, rel=0.1)


def test_larger_events_and_more_errors_each_show_in_their_own_term():
    rng = np.random.default_rng(3)
    usual = pangenome(rng, 300)
    larger = by_term(usual, pangenome(rng, 300, mean_size=6, rate=5e-4))
    assert np.exp(larger["event_size"].estimate) == pytest.approx(2, rel=0.15)
    assert larger["event_size"].likelihood_p_value < 1e-6 < larger["event_size"].p_value < 0.05
    noisy = by_term(usual, pangenome(rng, 300, errors=10))
    assert noisy["tips"].p_value < 0.05 < min(noisy["rate"].p_value, larger["rate"].p_value)


@pytest.mark.parametrize("rate", [5e-4, 1e-3, 1e-2])
def test_the_rate_holds_under_annotation_error_and_in_a_subclade(rate):
    rng, found = np.random.default_rng(4), {}
    for errors in (0, 1, 10):
        runs = [pangenome(rng, rate=rate, errors=errors) for _ in range(10)]
        found[errors] = np.mean([turnover_rate(its, 100).rate for its in runs])
    inside = []
    for _ in range(20):
        tree, presence = simulated(rng, 200, Exchange(rate, errors=1))
        starts, ends = tree.tip_ranges()
        node = np.argmin(np.where(ends - starts >= 30, ends - starts, np.inf))
        own = slice(starts[node], ends[node])
        clade = reconstructed(prune(tree, tree.tip_names[own]), presence[:, own])
        inside.append(turnover_rate(clade, 100).rate)
    assert [*found.values(), np.mean(inside)] == pytest.approx([rate * 15_000] * 4, rel=0.1)


def test_the_rates_interval_covers_the_truth():
    rng = np.random.default_rng(5)
    found = [turnover_rate(pangenome(rng, 50, sets=2000, core_genes=0), 200) for _ in range(200)]
    assert 0.9 <= np.mean([its.rate_low < 6 < its.rate_high for its in found]) <= 0.99


def test_errors_alone_give_no_rate_and_no_p_value():
    its = pangenome(np.random.default_rng(6), rate=0, errors=1, sets=100_000)
    assert turnover_rate(its, 100) == ("few_events", 0, None, None)
    assert {c.status for m in TERMS for c in regression(its, m, TurnoverRules())} == {"separated"}
    other = pangenome(np.random.default_rng(7))
    assert {(c.status, c.p_value) for c in by_term(its, other).values()} == {("separated", None)}


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(3, 14), st.sampled_from([0.0, 0.5, 0.9]))
def test_tiny_and_sparse_trees_get_a_number_or_a_status(seed, genomes, zeros):
    rng = np.random.default_rng(seed)
    pair = [pangenome(rng, genomes, sets=int(rng.choice([50, 5000])), core_genes=0) for _ in "ab"]
    pair = [
        its._replace(length=its.length * (rng.random(len(its.length)) >= zeros)) for its in pair
    ]
    rows = [
        *by_term(*pair).values(),
        *regression(pair[0], "intercept", TurnoverRules(replicates=100)),
    ]
    for row in rows:
        assert (row.status == "ok") == (row.p_value is not None)
        assert all(np.isfinite(value) for value in row if isinstance(value, float))


def test_a_joint_glm_of_two_pangenomes_is_rs(data):
    folder = data / "pangenomes"
    rows = records(folder / "comparisons/ordinary_glm_pairs.tsv")
    for row in (row for row in rows if row["own_intercepts"]):
        pair = [branches(folder, row[side]) for side in "AB"]
        design = linalg.block_diag(*(design_of(its, "intercept") for its in pair))
        beta = fit(design, np.concatenate([its.events for its in pair])).coefficients
        assert abs(beta[7] - beta[2] - row["core_diff"]) < 0.02 * row["se"]


@pytest.mark.parametrize("term", ["dispersion", "event_size"])
def test_the_likelihood_ratio_is_that_of_a_plain_search(term):
    rng = np.random.default_rng(8)
    pair = double_fit([pangenome(rng, 40), pangenome(rng, 40, mean_size=4, rate=3e-3)]).lineages
    power = pair[0].mean.power

    def cost(values, tied):
        total = 0
        for its, beta, logged in zip(
            pair, values[2:].reshape(2, 5), values[[0, 1 - tied]], strict=True
        ):
            dispersion = np.exp(
                logged - (term == "event_size") * (power - 1) * np.mean(its.design @ beta)
            )
            misfits = tweedie.misfit(its.events, np.exp(its.design @ beta), power)
            total += (
                misfits / dispersion - tweedie.log_base(its.events, dispersion, power)[0]
            ).sum()
        return total

    start = np.r_[1, 1, pair[0].mean.coefficients, pair[1].mean.coefficients]
    free, tied = (optimize.minimize(cost, start, args=(tied,)).fun for tied in (0, 1))
    assert likelihood_ratio(*pair, term) == pytest.approx(2 * (tied - free), abs=1e-3)


@given(st.integers(0, 10**6))
def test_a_meta_regression_is_least_squares_with_no_scatter_left_over(seed):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(12), rng.normal(size=12)])
    estimates, variances = rng.normal(0, 3, 12), rng.uniform(0.05, 0.5, 12)
    ours = meta_regression(design, estimates, variances)
    theirs = sm.WLS(estimates, design, 1 / (variances + ours.scatter)).fit()
    assert (theirs.scale, theirs.df_resid) == pytest.approx((1, ours.freedom))
    assert ours.coefficients == pytest.approx(theirs.params)
    assert ours.covariance == pytest.approx(theirs.cov_params())


def test_a_label_that_is_dealt_to_lineages_at_random_seldom_matters(data):
    rows, rng = (
        records(data / "pangenomes/comparisons/gpsc_covariates.tsv"),
        np.random.default_rng(9),
    )
    lineages = double_fit([branches(data / "pangenomes", row["dataset"]) for row in rows]).lineages
    invasive = np.array([[row["invasive"]] for row in rows], float)
    found = [associate(lineages, {"x": rng.permutation(invasive)})[0][2] for _ in range(300)]
    assert {its.term for its in found} == {"rate"}
    assert np.mean([its.p_value < 0.05 for its in found]) <= 0.08


def test_covariates_are_fitted_together():
    rng = np.random.default_rng(10)
    dose, kind = rng.random(24) * 1000, np.arange(24) % 3
    rates = 1e-3 * np.exp(dose / 1000) * np.array([1, 1, 3])[kind]
    lineages = double_fit([pangenome(rng, 60, rate=rate) for rate in rates]).lineages
    covariates = {"dose": dose[:, None], "kind": (kind[:, None] == [1, 2]) * 1.0}
    found = {(n, c): its for n, c, its in associate(lineages, covariates) if its.term == "rate"}
    for key, truth in {("dose", 0): 1e-3, ("kind", 0): 0, ("kind", 1): np.log(3)}.items():
        assert abs(found[key].estimate - truth) < 3 * found[key].se
    assert max(found["kind", None].p_value, found["dose", 0].p_value) < 1e-4
    twice = associate(lineages, covariates | {"again": dose[:, None] * 2})
    assert {its.status for *_, its in twice} == {"not_identifiable"}
    few = associate(lineages[:3], {"dose": dose[:3, None]})
    assert {its.status for *_, its in few} == {"too_few_pangenomes"}


def test_accumulation_and_ordination_follow_their_definitions():
    presence = simulated(np.random.default_rng(11), 20, Exchange(sets=500, errors=2))[1]
    unseen = np.cumprod(1 - presence.sum(axis=1)[:, None] / np.arange(20, 0, -1), axis=1)
    curves = accumulation(sparse.csr_array(presence), 2000)
    assert curves.mean(axis=0) == pytest.approx((1 - unseen).sum(axis=0), abs=0.5)
    left, sizes, _ = np.linalg.svd(presence.T - presence.mean(axis=1), full_matrices=False)
    places, shares = ordination(sparse.csr_array(presence))
    assert np.abs(places) == pytest.approx(np.abs(left * sizes)[:, :2], abs=1e-3)
    assert shares == pytest.approx(sizes[:2] ** 2 / (sizes**2).sum(), rel=1e-3)
