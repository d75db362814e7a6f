import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from lake.kernels import tweedie
from lake.kernels.gene_turnover import TERMS, Branches, TurnoverRules, design_of, regression
from lake.kernels.tweedie_regression import fit, influences, model_covariance, refit
from tests.pangenomes import branches, records


def drawn(rng, means, dispersion, power):
    counts = rng.poisson(means ** (2 - power) / (dispersion * (2 - power)))
    return rng.gamma(
        counts * (2 - power) / (power - 1), dispersion * (power - 1) * means ** (power - 1)
    )


@given(st.floats(-2, 3.5), st.floats(-1, 1), st.floats(-2, 1.5), st.floats(1.01, 1.99))
def test_the_density_is_a_poisson_mixture_of_gammas(y, mean, dispersion, power):
    y, mean, dispersion = 10**y, 10 ** (y + mean), 10**dispersion
    expected = mean ** (2 - power) / (dispersion * (2 - power))
    counts = np.arange(1, 3 * y ** (2 - power) / (dispersion * (2 - power)) + 200, dtype=int)
    scale = dispersion * (power - 1) * mean ** (power - 1)
    amounts = stats.gamma.logpdf(y, counts * (2 - power) / (power - 1), scale=scale)
    plain = special.logsumexp(stats.poisson.logpmf(counts, expected) + amounts)

    values = np.array([y, 0.01, 3000])  # The others stretch the tables that all share.
    (base, *_), (slope, *_) = tweedie.log_base(values, dispersion, power)
    found = base - tweedie.misfit(np.array(y), np.array(mean), power) / dispersion
    assert found == pytest.approx(plain, abs=1e-6, rel=1e-8)
    around = [
        tweedie.log_base(values, dispersion * np.exp(by), power)[0][0] for by in (-1e-6, 1e-6)
    ]
    assert slope == pytest.approx((around[1] - around[0]) / 2e-6, rel=1e-4, abs=1e-3)


def test_quantile_residuals_are_normal_under_the_model():
    rng = np.random.default_rng(0)
    y = drawn(rng, means := rng.lognormal(1, 1, 3000), 2.0, 1.5)
    assert stats.kstest(tweedie.quantile_residuals(y, means, 2.0, 1.5), "norm").pvalue > 0.05
    assert stats.kstest(tweedie.quantile_residuals(y, means * 1.3, 2.0, 1.5), "norm").pvalue < 1e-4


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 1.2, 1.5, 1.9]))
def test_a_fit_at_a_known_power_is_statsmodels(seed, power):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(80), rng.random(80) < 0.5, rng.normal(size=80)])
    y = drawn(rng, np.exp(design @ [1, 0.5, 0.4]), 1.5, 1.5)
    named = {0: sm.families.Gaussian(), 1: sm.families.Poisson()}
    family = named.get(power) or sm.families.Tweedie(var_power=power)
    model = sm.GLM(y, design, family)
    theirs, ours = model.fit(scale="X2", tol=1e-10, tol_criterion="params"), fit(design, y, power)
    assert ours.coefficients == pytest.approx(theirs.params, abs=1e-6)
    assert ours.dispersion == pytest.approx(theirs.scale, rel=1e-6)
    assert model_covariance(ours, design) == pytest.approx(theirs.cov_params(), abs=1e-6)
    # Weighted least squares on the working residuals has the same HC3.
    weights = theirs.mu ** (2 - power) if power else 1
    robust = sm.WLS(theirs.resid_working, design, weights).fit(cov_type="HC3").cov_params()
    assert (moves := influences(ours, design, y)).T @ moves == pytest.approx(robust, abs=1e-6)


def test_both_models_are_rs_wherever_it_converged_inside_the_range(data):
    folder, compared = data / "pangenomes", 0
    for row in records(folder / "datasets.tsv"):
        its = branches(folder, name := row["dataset"])
        for model, ending in (("published", ""), ("intercept", "_intercept")):
            theirs = {r["term"]: r for r in records(folder / name / f"coefficients{ending}.tsv")}
            ours = fit(design := design_of(its, model), its.events)
            assert ours.status == "ok"
            if theirs["p"].get("converged", row["converged"]) and theirs["p"]["estimate"] < 1.999:
                estimates, errors = np.array(
                    [(theirs[t]["estimate"], theirs[t]["se"]) for t in TERMS[model]]
                ).T
                assert np.abs((ours.coefficients - estimates) / errors).max() < 0.02, (name, model)
                assert model_covariance(ours, design).diagonal() ** 0.5 == pytest.approx(
                    errors, rel=0.01
                )
                compared += 1
    assert compared == 87


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson"])
@pytest.mark.parametrize("name", ["example", "efaecalis_pp2"])
def test_the_other_families_are_rs(data, family, name):
    ours = regression(branches(data / "pangenomes", name), "published", TurnoverRules(family, 100))
    theirs = records(data / f"pangenomes/{name}/coefficients_{family}.tsv")
    for mine, row in zip(ours, theirs, strict=True):
        assert (mine.term, mine.status) == (row["term"], "ok")
        assert (mine.estimate, mine.se) == pytest.approx((row["estimate"], row["se"]), rel=1e-3)
        assert np.log(mine.model_p_value) == pytest.approx(np.log(row["p_value"]), rel=0.01)


def test_replicates_are_rs_on_its_resamples(data):
    its, folder = branches(data / "pangenomes", "example"), data / "pangenomes/example"
    rows = [[*row.values()] for row in records(folder / "bootstrap_indices.tsv.gz")]
    counts = [np.bincount(np.array(row) - 1, minlength=98) for row in rows]
    design = design_of(its, "published")
    ours = refit(design, its.events, None, counts, fit(design, its.events).coefficients)[1]
    theirs = np.array([[*row.values()] for row in records(folder / "bootstrap_replicates.tsv.gz")])
    inside = theirs[: len(ours), 4] > 1.011
    assert inside.mean() > 0.99
    assert (np.abs(ours - theirs[: len(ours)]) / theirs.std(axis=0))[inside].max() < 0.02


@pytest.mark.parametrize("name", ["example", "efaecalis_pp2"])
def test_intervals_are_rs_within_the_noise_of_resampling(data, name):
    ours = regression(branches(data / "pangenomes", name), "published", TurnoverRules())
    for mine, row in zip(ours, records(data / f"pangenomes/{name}/bootstrap_ci.tsv"), strict=False):
        # An end from 1,000 replicates has an error of about 2.2% of the width, in each.
        noise = 3.5 * 0.031 * (row["ci_hi"] - row["ci_lo"])
        assert (mine.ci_low, mine.ci_high) == pytest.approx((row["ci_lo"], row["ci_hi"]), abs=noise)
        assert (mine.p_value < 0.05) == (mine.ci_low > 0 or mine.ci_high < 0)


@pytest.mark.parametrize("model", TERMS)
@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda b: b._replace(events=b.events * b.is_tip), "separated"),
        (lambda b: b._replace(events=b.events * ~b.is_tip), "separated"),
        (lambda b: b._replace(events=b.events * 0), "no_events"),
        (lambda b: b.take(b.is_tip), "not_identifiable"),
        (lambda b: b.take(slice(0, 4)), "not_identifiable"),
    ],
)
def test_a_fit_without_an_estimate_says_why_and_has_no_p_value(model, change, status):
    rng = np.random.default_rng(0)
    whole = Branches(
        rng.random(60), rng.random(60), np.arange(60) % 2 == 0, rng.poisson(5, 60) * 1.0
    )
    found = regression(change(whole), model, TurnoverRules())
    assert {(its.status, its.p_value, its.ci_low) for its in found} == {(status, None, None)}
