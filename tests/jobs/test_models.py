"""Metadata, models, and the ways out of the lake."""

import re
from pathlib import Path

import duckdb
import numpy as np
import polars
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import lake
from benchmarks.synthetic_cohorts import lake_of_calls
from lake import InputError
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.runner import Options, refresh
from lake.jobs.stages.models import MODEL
from lake.kernels.permanova import gower_matrix, permanova
from lake.kernels.regression import regress
from lake.store.connection import catalogue
from lake.store.location import Location
from lake.store.snapshots import Store
from tests.manual import recipes
from tests.pangenomes import records
from tests.small_species import rows


@pytest.fixture(scope="module")
def vaginal(data, scheduler, tmp_path_factory):
    opened = lake.open(tmp_path_factory.mktemp("vaginal") / "lake")
    opened.add_metadata("all", data / "communities/all_samples_metadata.csv.gz")
    for row in records(data / "communities/expected/glmm_fits.tsv"):
        if (name := row["model"]).startswith("cst_"):
            opened.add_model(name, "mixed", ["Race", "age"], outcome=f"cst = '{name[4:]}'")
    opened.add_model("ph_gt_4.5", "mixed", "subCST", outcome="ph > 4.5")
    assert not opened.refresh(scheduler=scheduler).failed
    return opened


def test_mixed_models_are_lme4s(vaginal, data):
    found = vaginal.sql("from model_results").to_dicts()
    by_term = {(r["model"], r["term"] + (r["level"] or "")): r for r in found}
    expected = [
        r for r in records(data / "communities/expected/glmm_coefficients.tsv") if r["nAGQ"] == 25
    ]
    assert len(expected) == sum(row["status"] == "ok" for row in found)
    for row in expected:
        ours = by_term[row["model"], row["term"].replace("(Intercept)", "intercept")]
        assert abs(ours["estimate"] - row["estimate"]) < 0.02 * row["se"], row
        assert ours["se"] == pytest.approx(row["se"], rel=0.02)
    for row in records(data / "communities/expected/glmm_fits.tsv"):
        if row["nAGQ"] == 25:
            ours = by_term[row["model"], "intercept"]
            assert (ours["n"], ours["n_subjects"]) == (row["n_obs"], row["n_subjects"])
            assert (ours["loglik"], ours["subject_sd"]) == pytest.approx(
                (row["loglik"], row["re_sd"]), abs=0.02
            )
    assert by_term["cst_III", "age"]["statistic"] == pytest.approx(-3.23, abs=0.005)
    assert by_term["cst_IV-A", "RaceAsian"]["status"] == "separated"


def test_the_cookbooks_vaginal_recipes_run(vaginal, strainlake):
    for recipe in recipes("VALENCIA", vaginal, strainlake):
        assert rows(vaginal, recipe), recipe


def test_regressions_and_permanova_follow_their_definitions(tmp_path, scheduler):
    rng, count = np.random.default_rng(0), 90
    cohort, dose, site = (
        np.arange(count) % 2,
        rng.normal(size=count).round(3),
        rng.choice(["arm", "leg"], count),
    )
    values = rng.random((count, 5)) * (rng.random((count, 5)) < 0.6)
    values[:, 0] += 0.8 * (site == "leg") + 0.02
    metadata = {
        "Dose (mg)": dose,
        "site": np.where(dose > 1, np.char.upper(site), site),
        "region": cohort,
    }
    opened = lake_of_calls(
        tmp_path, cohort.astype(str).tolist(), metadata, np.full(count, 9.0), values
    )
    for method in ("linear", "logistic", "permanova"):
        opened.add_model(method, method, ["dose (mg)", "site", "region"], kind="clade")
    opened.add_model("bad", "logistic", "site", outcome="dose (mg)")

    def fitted():
        with Cluster(
            (store := Store(Location.parse(opened.uri))).location, None, scheduler
        ) as cluster:
            return refresh(store, [MODEL], cluster, Options())

    assert ["must be true or false" in error for error in fitted().failed.values()] == [True]
    found = {
        (r["model"], r["feature"], r["term"]): r
        for r in opened.sql("from model_results").to_dicts()
    }
    design = np.column_stack([np.ones(count), cohort, dose, site == "leg"])
    for method, fits in (
        (
            "linear",
            [
                sm.OLS(values[:, 2], design).fit(cov_type=its, use_t=True)
                for its in ("HC3", "nonrobust")
            ],
        ),
        ("logistic", [sm.Logit(values[:, 2] > 0.01, design).fit(disp=False)]),
    ):
        for place, term in enumerate(("intercept", "cohort", "dose (mg)", "site")):
            theirs = fits[np.argmax([its.bse[place] for its in fits])]
            ours = [found[method, "c2", term][name] for name in ("estimate", "se", "p_value")]
            assert ours == pytest.approx(
                [theirs.params[place], theirs.bse[place], theirs.pvalues[place]], rel=1e-4
            )
        assert found[method, "c2", "region"]["status"] == "cannot be told from a study effect"
    assert found["logistic", "c0", "site"]["status"] == "the outcome does not vary"

    squares = squareform(pdist(values, "braycurtis")) ** 2
    centring = np.eye(count) - 1 / count
    gower = -centring @ squares @ centring / 2
    left = [
        np.trace(gower - x @ np.linalg.pinv(x) @ gower)
        for x in (design[:, :2], design[:, [0, 1, 3]])
    ]
    by_site = found["permanova", None, "site"]
    assert by_site["statistic"] == pytest.approx((left[0] - left[1]) / left[1] * (count - 3))
    assert by_site["p_value"] == 0.001 < 0.05 < found["permanova", None, "dose (mg)"]["p_value"]
    assert found["permanova", None, "region"]["status"] == "cannot be told from a study effect"
    sizes, axes = np.linalg.eigh(gower)
    first = rows(opened, "select abs(pcoa1) from ordinations order by sample_id[2:]::int")
    assert np.ravel(first) == pytest.approx(np.abs(axes[:, -1]) * sizes[-1] ** 0.5)

    opened.remove("model", "bad")
    assert not fitted().done
    opened.config("features.min_depth", 10)
    assert fitted().done == {"model": 9}
    assert not rows(opened, "from model_results")
    with pytest.raises(InputError, match="sex"):
        opened.add_model("x", "linear", "sex", kind="clade")
    with pytest.raises(InputError, match="give --term for each"):
        opened.add_model("x", "linear", "site,region", kind="clade")


def test_regressions_are_not_fooled_by_small_groups_or_by_separation():
    rng, each, case = np.random.default_rng(0), np.arange(200), (np.arange(200) < 20) * 1.0
    outcomes = rng.random((300, 200)) * (rng.random((300, 200)) < 0.1)
    assert (
        np.mean([regress("linear", y, {"x": case}, each)[1].p_value < 0.05 for y in outcomes])
        <= 0.07
    )
    alone = np.where(each, "a", "b")
    assert [its.status for its in regress("linear", outcomes[0], {"x": alone}, each)] == [
        "ok",
        "too few samples",
    ]

    dose = rng.normal(size=200)
    y = (rng.random(200) < 1 / (1 + np.exp(-dose))) * (1 - case)
    assert regress("mixed", y, {"dose": dose}, each) == regress("logistic", y, {"dose": dose}, each)
    for values in (case, np.where(case, "ill", "well")):
        found = {its.term: its for its in regress("logistic", y, {"x": values, "dose": dose}, each)}
        rest = sm.Logit(y[20:], sm.add_constant(dose[20:])).fit(disp=False)
        assert found["dose"].estimate == pytest.approx(rest.params[1])
        assert found["x"].status == "separated"
        table = stats.contingency.crosstab(case, y).count
        assert stats.fisher_exact(table).pvalue <= found["x"].p_value < 1e-4


def test_permanova_is_not_fooled_by_cohorts():
    rng, cohorts, p_values = np.random.default_rng(1), np.arange(60) % 3, []
    for _ in range(100):
        gower = gower_matrix(rng.random((60, 4)) + 3 * np.eye(4)[cohorts])
        p_values.append(permanova(gower, "x", rng.normal(cohorts), cohorts).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_sheets_are_typed_matched_and_corrected(tmp_path, caplog):
    opened, sheet = lake.open(tmp_path / "lake"), tmp_path / "sheet.csv"
    (tmp_path / "p.csv").write_text(
        "sample_id,Lactobacillus iners,Gardnerella vaginalis\n001,500,500\n002,900,0\n"
    )
    opened.add_profiles("a", tmp_path / "p.csv", source="16S")
    sheet.write_text(
        "Study A\nid;Sample;Subject.ID;AGE;pH\n1;001;P1;30;4,5\n2;002;P1;not collected;5\n"
        "3;003;P2;41;NA\n"
    )
    opened.add_metadata("a", sheet)
    assert "1 row(s) match no sample, and are left out: '003'" in caplog.text
    query = "select cohort, sample_id, subject, age, ph from samples order by all"
    assert rows(opened, query) == [("a", "001", "P1", 30, 4.5), ("a", "002", "P1", None, 5)]
    assert rows(
        opened, "select feature, value from features where sample_id = '002' order by 1"
    ) == [("Gardnerella vaginalis", 0), ("Lactobacillus iners", 1)]

    sheet.write_text("tube,woman,Age\nx,W1,30s\ny,W2,missing\n")
    with pytest.raises(InputError, match="name it with --id"):
        opened.add_metadata("b", sheet)
    with pytest.raises(InputError, match="no row matches a sample of cohort 'a'"):
        opened.add_metadata("a", sheet, id="tube")
    opened.add_metadata("b", sheet, id="tube", subject="Woman")
    assert "Sheets give 'age' different types" in caplog.text
    assert [row[2:4] for row in rows(opened, query)] == [
        ("P1", "30"),
        ("P1", None),
        ("W1", "30s"),
        ("W2", None),
    ]
    sheet.write_text("sample,age\nx,35\nx,35\n")
    opened.add_metadata("b", sheet)
    assert rows(opened, query)[2] == ("b", "x", "W1", 35, None)
    sheet.write_text("sample,age\n001,35\n001,36\n")
    with pytest.raises(InputError, match="line 2 and line 3 differ in the 'age'"):
        opened.add_metadata("a", sheet)
    opened.add_metadata("c", sheet)
    assert [row[1:4] for row in rows(opened, query)[4:]] == [
        ("001", "001", 35),
        ("001 (2)", "001", 36),
    ]
    sheet.write_text("Run,Sample Name,age\nSRR1,001,50\nSRR2,001,50\n")
    opened.add_metadata("a", sheet)
    assert rows(opened, "select run, age from samples where run is not null") == [("SRR1;SRR2", 50)]
    assert opened.verify().faults == []


def test_later_sheets_keep_subjects_describe_them_and_mend_a_type(tmp_path, caplog):
    opened, sheet = lake.open(tmp_path / "lake"), tmp_path / "sheet.csv"

    def add(text, **options):
        sheet.write_text(text)
        opened.add_metadata("c", sheet, **options)
        return "".join(
            row[0] for row in rows(opened, "select subject from samples order by sample_id")
        )

    assert add("sample,Subject.ID,age\na,P,30s\nb,P,31\nc,Q,40\n") == "PPQ"
    assert add("sample,Patient\na,yes\nb,yes\nc,no\n") == "PPQ"
    assert add("sample,donor_id\na,X\nb,X\nc,X\n") == "PPQ"
    assert "keep their subjects" in caplog.text
    assert add("sample,Subject.ID\nb,Q\n") == "PQQ"
    add("Subject.ID,bmi\nP,20\nQ,25\n")
    add("sample,age\na,35\n")
    assert rows(opened, "select age, bmi from samples order by sample_id") == [
        (35, 20),
        (31, 25),
        (40, 25),
    ]
    assert add("sample,donor_id\nc,X\nD,Y\n", subject="donor id") == "YPQX"
    assert "1 row(s) match no sample, and are new samples: 'D'" in caplog.text
    with pytest.raises(InputError, match="is it 'c'"):
        opened.add_metadata("C", sheet)
    opened.add_metadata("c2", sheet)
    assert "2 of its samples have the names of samples in 'c'" in caplog.text


def test_other_clients_read_the_lake(strainlake, tmp_path):
    (sheet := tmp_path / "s.csv").write_text("sample_id,note\na,=1+1\nb,x;y\n")
    (opened := lake.open(tmp_path / "lake")).add_metadata("c", sheet)
    script = "create view v as\nfrom samples;\n"
    script += "select note from v where note != 'x;\ny' order by 1; select '=é'::enum('=é') e;\n"
    script += "-- a comment; no more\n.list\n"
    process = strainlake("--lake", opened.uri, "sql", "--format", "csv", input=script)
    assert process.stdout.startswith("note\n'=1+1\nx;y\ne\n'=é\n"), process.stderr
    assert re.search(r"^rank_test +macro +\(kind, variable\)", process.stdout, re.M)
    assert strainlake("--lake", opened.uri, "sql", input="from nothing;").returncode == 2
    assert [entry["name"] for entry in catalogue() if not entry["meaning"]] == []

    assert (
        strainlake(
            "--lake", opened.uri, "export", "duckdb", "-o", tmp_path / "it's.duckdb"
        ).returncode
        == 0
    )
    Path(opened.uri).rename(tmp_path / "moved")
    with duckdb.connect(tmp_path / "it's.duckdb", read_only=True) as stock:
        assert stock.sql("select sample_id, note from samples order by 1").fetchall() == [
            ("a", "=1+1"),
            ("b", "x;y"),
        ]
        assert stock.sql("from clade_calls").fetchall() == []
    table = polars.read_delta(str(tmp_path / "moved/tables/metadata"))
    assert sorted(table["text"]) == ["=1+1", "x;y"]
