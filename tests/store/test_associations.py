"""The SQL statistics against SciPy and statsmodels, on seeded random cohorts."""

import warnings

import duckdb
import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

import lake
from benchmarks.synthetic_cohorts import lake_of_calls
from lake import InputError
from lake.jobs.outputs.files import write_csv
from lake.jobs.settings import DEFAULTS
from lake.kernels.clade_calls import CallRules, Reads, call_clades
from lake.kernels.tree_posterior import Nesting
from tests.small_species import rows

CLADES = 12


def near(value):
    return None if value is None or np.isnan(value) else pytest.approx(value, rel=1e-6, abs=1e-300)


class Study:
    """Cohorts of 1 to 600 samples, with ties, missing values, repeated subjects and lone groups."""

    def __init__(self, folder, seed):
        rng = np.random.default_rng(seed)
        sizes = {
            "big": 600,
            "mid": int(rng.integers(20, 80)),
            "small": 9,
            "one group": 12,
            "lone": 1,
        }
        self.cohort = np.repeat(list(sizes), list(sizes.values()))
        count = len(self.cohort)
        self.columns = {
            "sick": np.where(self.cohort == "one group", 1, rng.integers(2, size=count)),
            "site": np.where(
                self.cohort == "mid", rng.integers(1, 3, count), rng.integers(4, size=count)
            ),
            "age": rng.integers(20, 30 + 40 * seed, count),
        }
        missing = rng.random(count) < 0.1
        subject, depths = rng.integers(3 * count, size=count) // 2, rng.lognormal(2, 1, count)
        values = rng.random((count, CLADES)).round(1 + 2 * seed)
        values *= rng.random((count, CLADES)) < np.r_[0, 0.01, np.linspace(0.1, 1, CLADES - 2)]
        values[:, -1] *= self.columns["sick"]  # Tiny p-values.
        values[:, -2] = (values[:, -2] + self.columns["age"] / 10) / 20
        metadata = {
            name: np.where(missing, "NA", its.astype(str)) for name, its in self.columns.items()
        }
        metadata |= {"Subject.ID": subject, "region": np.char.str_len(self.cohort) % 2}
        self.lake, self.values = (
            lake_of_calls(folder, self.cohort.tolist(), metadata, depths, values),
            values,
        )

        deepest = {}
        for n in np.argsort(depths):
            if depths[n] >= DEFAULTS["features.min_depth"] and not missing[n]:
                deepest[self.cohort[n], subject[n]] = n
        self.kept = np.array(sorted(deepest.values()))

    def results(self, query):
        found = self.lake.sql(f"from {query}").to_dicts()
        assert len(found) == CLADES * (1 + len(set(self.cohort[self.kept])))
        return found

    def strata(self, row, variable):
        """The feature and the variable in each cohort that a row is of."""
        cohorts = [row["cohort"]] if row["cohort"] else np.unique(self.cohort[self.kept])
        places = [self.kept[self.cohort[self.kept] == name] for name in cohorts]
        assert row["n"] == row["n_subjects"] == sum(map(len, places)) <= row["n_samples"]
        return [
            (self.values[own, int(row["feature"][1:])], self.columns[variable][own])
            for own in places
        ]


@pytest.fixture(scope="module", params=range(3))
def study(request, tmp_path_factory):
    return Study(tmp_path_factory.mktemp("study"), request.param)


def telling(strata):
    return [(y, x) for y, x in strata if np.ptp(y * 1.0) and np.ptp(x)]


def score_test(strata):
    """The stratified test as a quadratic form, from the covariance of a permutation."""
    levels = np.unique(np.concatenate([x for _, x in strata]))
    total, covariance = 0, 0
    for scores, x in strata:
        member = x[:, None] == levels
        total += (scores - scores.mean()) @ member
        covariance += len(x) * np.var(scores) * np.cov(member.T)
    return total @ np.linalg.pinv(covariance, 1e-10) @ total, np.linalg.matrix_rank(
        covariance, 1e-10 * covariance.max()
    )


def check_stratified(row, strata):
    statistic, freedom = score_test(strata)
    apart, freedom_apart = np.sum([score_test([its]) for its in strata], axis=0)
    assert row["p_value"] == near(stats.chi2.sf(statistic, freedom))
    assert row["heterogeneity_p"] == near(
        stats.chi2.sf(max(apart - statistic, 0), freedom_apart - freedom)
    )


@pytest.mark.parametrize("variable", ["sick", "site"])
def test_rank_tests(study, variable):
    for row in (found := study.results(f"rank_test('clade', '{variable}')")):
        strata = telling(study.strata(row, variable))
        if len(strata) > 1:
            check_stratified(row, [(stats.rankdata(y) / (len(y) + 1), x) for y, x in strata])
        elif not strata:
            assert row["p_value"] is None
            assert row["note"]
        elif (
            len(groups := [strata[0][0][strata[0][1] == its] for its in np.unique(strata[0][1])])
            == 2
        ):
            u, p_value = stats.mannwhitneyu(groups[1], groups[0], method="asymptotic")
            assert row["p_value"] == near(p_value)
            assert row["effect"] == pytest.approx(
                2 * u / len(groups[0]) / len(groups[1]) - 1, abs=1e-9
            )
        else:
            h, p_value = stats.kruskal(*groups)
            assert (row["p_value"], row["effect"]) == (
                near(p_value),
                pytest.approx(h / (len(strata[0][0]) - 1)),
            )
    own = [row for row in found if row["cohort"] == "big" and row["p_value"] is not None]
    p_values = np.array([row["p_value"] for row in own])
    assert [row["q_value"] for row in own] == list(
        map(near, stats.false_discovery_control(p_values))
    )
    assert [row["bonferroni"] for row in own] == list(map(near, np.minimum(p_values * len(own), 1)))
    assert variable != "sick" or p_values.min() < 1e-50


@pytest.mark.parametrize("variable", ["sick", "site"])
def test_prevalence_tests(study, variable):
    for row in study.results(f"prevalence_test('clade', '{variable}')"):
        everything = [((y > 0.01) * 1.0, x) for y, x in study.strata(row, variable)]
        tables = [stats.contingency.crosstab(x, y).count for y, x in telling(everything)]
        if len(tables) > 1:
            check_stratified(row, telling(everything))
            if variable == "sick":
                theirs = StratifiedTable(tables)
                with np.errstate(divide="ignore"):
                    assert row["effect"] == near(theirs.oddsratio_pooled)
                assert row["p_value"] == near(stats.chi2.sf(theirs.test_null_odds().statistic, 1))
        elif not tables:
            assert (row["p_value"], bool(row["note"])) == (None, True)
        elif len(tables[0]) == 2:
            odds, p_value = stats.fisher_exact(tables[0])
            assert row["p_value"] == near(p_value)
            assert row["effect"] == near(odds) or row["n_groups"] > 2
        else:
            assert row["p_value"] == near(stats.chi2_contingency(tables[0]).pvalue)
            assert row["effect"] == near(stats.contingency.association(tables[0]))


def test_correlation_tests(study):
    for row in study.results("correlation_test('clade', 'AGE')"):
        strata = telling(study.strata(row, "age"))
        found = np.array([(*stats.spearmanr(y, x), len(y) - 1) for y, x in strata]).reshape(-1, 3).T
        if len(strata) > 1:
            mean = np.average(found[0], weights=found[2])
            assert (row["effect"], row["p_value"]) == (
                near(mean),
                near(2 * stats.norm.sf(abs(mean) * found[2].sum() ** 0.5)),
            )
            assert row["heterogeneity_p"] == near(
                stats.chi2.sf(found[2] @ (found[0] - mean) ** 2, len(strata) - 1)
            )
        elif strata and abs(found[0, 0]) < 1 - 1e-9:
            assert (row["effect"], row["p_value"]) == (
                pytest.approx(found[0, 0], abs=1e-9),
                near(found[1, 0]),
            )
        elif not strata:
            assert (row["effect"], row["p_value"]) == (None, None)


def test_kolmogorov_smirnov_on_divergences(study):
    found = study.lake.sql("from divergence_test('sick') where p_value is not null").to_dicts()
    assert len(found) > CLADES
    for row in found:
        own = []
        for name in [row["cohort"]] if row["cohort"] else np.unique(study.cohort):
            places = study.kept[study.cohort[study.kept] == name]
            y, x = study.values[places, int(row["feature"][1:])], study.columns["sick"][places]
            if all(map(len, groups := [y[(x == its) & (y > 0)] for its in (0, 1)])):
                with warnings.catch_warnings(action="ignore"):
                    own.append(stats.ks_2samp(*groups))
        with np.errstate(divide="ignore"):
            combined = stats.combine_pvalues([its[1] for its in own]).pvalue
        assert row["p_value"] == near(combined)
        assert not row["cohort"] or row["effect"] == near(own[0][0])


def test_samples_can_be_narrowed_and_variables_derived(study):
    query = """with older as (select cohort, sample_id, age >= 25 as age
        from samples where cohort = 'big')
        from prevalence_by('clade', 'age', among := 'older')
        where feature = 'c5' and cohort is null"""
    own = study.kept[study.cohort[study.kept] == "big"]
    for row in (found := study.lake.sql(query).to_dicts()):
        y = study.values[own[(study.columns["age"][own] >= 25) == row["level"]], 5]
        assert [
            row[n] for n in ("n_subjects", "prevalence", "mean_abundance", "median_abundance")
        ] == pytest.approx([len(y), np.mean(y > 0.01), y.mean(), np.median(y)])
    assert len(found) == 2
    query = (
        "select effect from rank_test('clade', 'sick'{}) where feature = 'c5' and cohort is null"
    )
    assert rows(study.lake, query.format(", baseline := 1"))[0][0] == near(
        -rows(study.lake, query.format(""))[0][0]
    )
    query = "select effect from feature_test('clade', 'clade', 'c7') where feature = 'c7'"
    assert {round(effect, 9) for (effect,) in rows(study.lake, query) if effect is not None} == {1}


@pytest.mark.parametrize("test", ["rank", "prevalence", "correlation"])
def test_a_variable_of_whole_cohorts_is_called_a_study_effect(study, test):
    query = f"select p_value, note from {test}_test('clade', 'region'{{}})"
    query += " where feature = 'c5' and cohort is null"
    for option, has_p_value in (("", False), (", stratify := false", True)):
        ((p_value, note),) = rows(study.lake, query.format(option))
        assert "cannot be told from a study effect" in note
        assert (p_value is not None) == has_p_value


def test_mistakes_are_named_and_shallow_samples_are_missing(tmp_path):
    opened = lake_of_calls(
        tmp_path, ["a"] * 3, {"age": ["30s", "41", "52"]}, np.array([9, 9, 2.9]), np.zeros((3, 1))
    )
    assert rows(opened, "select sample_id, value from features order by 1") == [
        ("s0", 0),
        ("s1", 0),
    ]
    opened.config("features.min_depth", 2, reference="sp")
    assert len(rows(opened, "from features")) == 3
    for query, cause in (
        ("correlation_test('clade', 'age')", "age has '30s', which is no number"),
        ("rank_test('clades', 'age')", "unknown kind clades"),
        ("rank_test('clade', 'ag.*')", r"ag\.\*"),
        ("rank_test('clade', 'age', baseline := 'x')", "no chosen sample has the baseline x"),
        ("feature_test('clade', 'taxon', 'x')", "has no taxon x"),
        ("rank_test('clade', age)", "name in quotes"),
        ("type_test('clade')", "has no centroids"),
        (
            "(with two as (select cohort, sample_id, x from samples, range(2) t(x)) "
            "from rank_test('clade', 'x', among := 'two'))",
            "several values of x",
        ),
    ):
        with pytest.raises((InputError, duckdb.Error), match=cause):
            rows(opened, f"from {query}")


def test_a_few_carriers_in_a_small_group_are_no_discovery(tmp_path):
    rng, group = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [220, 140, 30, 10])
    values = rng.uniform(0.1, 1, (400, 500)) * (rng.random((400, 500)) < 0.005)
    values[:, 0] = (np.arange(400) >= 392) / 2
    metadata = {"site": group, "rare": (group == 3) * 1, "dose": (group == 3) * rng.random(400)}
    opened = lake_of_calls(tmp_path, ["a"] * 400, metadata, np.full(400, 9.0), values)
    assert (
        np.sum(stats.mannwhitneyu(*np.split(values[:, values.any(axis=0)], [390])).pvalue < 1e-4)
        > 1
    )
    for test, variable in (
        ("rank", "rare"),
        ("rank", "site"),
        ("prevalence", "site"),
        ("correlation", "dose"),
    ):
        query = f"select feature, test, p_value from {test}_test('clade', '{variable}')"
        ((feature, used, p_value),) = rows(
            opened, f"{query} where cohort is null and q_value < 0.05"
        )
        assert (feature, used) == ("c0", "binomial bound")
        assert p_value == near((4 if variable == "site" else 2) * stats.binom.sf(7, 8, 10 / 400))
        assert p_value > stats.hypergeom.sf(7, 400, 10, 8)
    query = "with t as (select *, hash(sample_id) / 2 x from samples) "
    with pytest.raises(duckdb.Error, match="too many for groups"):
        rows(opened, f"{query} from rank_test('clade', 'x', among := 't')")


def test_cohorts_that_lack_a_level_keep_the_effect_on_one_scale(tmp_path):
    site = np.r_[np.arange(30) % 3, np.arange(30) % 2, np.zeros(10, int)]
    values = (site == 0)[:, None] / 2
    cohorts = ["a"] * 30 + ["b"] * 30 + ["c"] * 10
    opened = lake_of_calls(tmp_path, cohorts, {"site": site}, np.full(70, 9.0), values)
    for test in ("rank", "prevalence"):
        query = f"select effect, note from {test}_test('clade', 'site') where cohort is null"
        assert rows(opened, query) == [(near(1), "the variable varies in only 2 of the 3 cohorts")]
    query = """with others as (from samples where cohort = 'a')
        select n from feature_test('clade', 'clade', 'c0', among := 'others', stratify := false)"""
    assert rows(opened, query) == [(30,)]


def test_profiles_depth_and_resolution_are_no_association(tmp_path):
    rng, opened, table = np.random.default_rng(0), lake.open(tmp_path / "lake"), tmp_path / "t.csv"
    names = [f"Lactobacillus sp{n}" for n in range(150)]
    shares, deep = rng.dirichlet(np.geomspace(2, 0.01, 150), 300), np.arange(300) % 2
    counts = rng.multinomial(np.r_[8, np.where(deep, 20_000, 1000)[1:]], shares)
    write_csv(table, [["sample_id", *names], *([f"s{n}", *its] for n, its in enumerate(counts))])
    opened.add_profiles("a", table)
    sheet = [["sample_id", "deep", "other"], *([f"s{n}", deep[n], n // 2 % 2] for n in range(300))]
    opened.add_metadata("a", write_csv(table, sheet))
    for test in ("rank", "correlation"):
        query = "select avg((p_value < 0.05)::int), max(detection_limit), max(n) "
        query += f"from {test}_test('taxon', '{{}}')"
        ((share, limit, n),) = rows(opened, query.format("deep"))
        assert (share <= 0.07, limit, n) == (True, 0.005, 299)
        assert rows(opened, query.format("other"))[0][1] is None
    relative = counts / counts.sum(axis=1, keepdims=True)
    assert np.mean(stats.mannwhitneyu(relative[::2], relative[1::2]).pvalue < 0.05) > 0.2

    coarse = [["sample_id", "g_Lactobacillus", "Gardnerella vaginalis"], ["x", 900, 100]]
    opened.add_profiles("b", write_csv(table, coarse))
    query = "select cohort, count(distinct feature), count(*) filter (feature like 'Gardn%') "
    query += "from features group by 1 order by 1"
    assert rows(opened, query) == [("a", 151, 299), ("b", 2, 1)]


def called(rng, shares, depths):
    """A clade of 150 markers in each sample, through the real caller. Results are drawn from a
    pool for each depth and share, since thousands are needed."""
    lone, pool = Nesting(np.array([-1]), np.array([True, True]), np.array([False])), {}

    def one(share, depth):
        reads = rng.poisson(depth, 150)
        evidence = Reads(
            np.arange(150) * 5000, rng.binomial(reads, share + 0.0005), reads, np.ones(150)
        )
        return call_clades(lone, [evidence], 0.001, CallRules())[0].abundance

    found = np.zeros(shares.shape)
    for share in np.unique(shares):
        for depth in np.unique(depths):
            pool = [one(share, depth) for _ in range(12)]
            own = (shares == share) & (depths[:, None] == depth)
            found[own] = rng.choice(pool, own.sum())
    return found


def test_null_cohorts_with_study_effects_repeats_and_uneven_depth(tmp_path):
    rng, subjects, clades = np.random.default_rng(0), 400, 600
    cohort = np.arange(subjects) % 4
    sick = rng.random(subjects) < np.array([0.2, 0.4, 0.6, 0.8])[cohort]
    carried = rng.random((subjects, clades)) < rng.uniform(0.05, 0.7, (4, clades))[cohort]
    shares = carried * rng.choice([0.05, 0.15, 0.4, 0.9], (subjects, clades))
    whose = np.repeat(np.arange(subjects), rng.integers(1, 2 + 4 * sick))
    steps = np.array([0.1, 0.3, 1, 3, 10, 30])
    depths = steps[(rng.normal(3.2 - sick[whose], 1.2)).round().clip(0, 5).astype(int)]
    metadata = {
        "subject": whose,
        "sick": sick[whose],
        "age": (rng.normal(40 + 5 * cohort + 10 * sick, 5))[whose].round(),
    }
    opened = lake_of_calls(
        tmp_path,
        cohort[whose].astype(str).tolist(),
        metadata,
        depths,
        values := called(rng, shares[whose], depths),
    )
    for test, variable in (("rank", "sick"), ("prevalence", "sick"), ("correlation", "age")):
        query = f"select avg((p_value < 0.05)::int) from {test}_test('clade', '{variable}')"
        query += " group by cohort is null"
        assert max(rows(opened, query))[0] <= 0.07, test
    naive = stats.mannwhitneyu(values[sick[whose]], values[~sick[whose]]).pvalue
    assert np.mean(naive < 0.05) > 0.3
