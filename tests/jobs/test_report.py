import numpy as np
import pytest

import lake
from benchmarks.synthetic_cohorts import lake_of_calls
from lake import InputError
from lake.jobs.outputs.files import write_csv
from tests.report_page import Page
from tests.small_species import rows

ODD = "<script>it's $x$ & 東京 {{ 1 }}"


@pytest.fixture(scope="module")
def small(species, scheduler, tmp_path_factory):
    """Five samples and one that fails, with names that HTML, SQL and Matplotlib could misread."""
    folder = tmp_path_factory.mktemp("report")
    opened = lake.open(folder / "<b>lake")
    opened.add_reference(ODD, species.fasta, species.assemblies("ab"))
    sheet = [["sample_id", "fastq_1", "fastq_2", ODD, "read_count"]]
    for n in range(5):
        reads = species.reads(folder / f"s{n}", n, **{"ab"[n % 2]: 6})
        sheet.append([f"<i>{n}", *reads, ["<u>ill", "well\x07"][n % 2], n])
    opened.add_samples(ODD, write_csv(folder / "sheet.csv", sheet))
    (folder / "secret.fastq").write_text("@a\nACGT\n+\nFFFF\n@b\nACGT\n")
    opened.add_samples("other", folder / "secret.fastq")
    assert len(opened.refresh(scheduler=scheduler).failed) == 1
    return opened


def test_users_text_stays_text_and_nothing_is_loaded(small, tmp_path):
    small.report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "b", "i", "u"}
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert page.tables["cohorts"][1:] == [[ODD, "5", "5", "5", "0", "0"], ["other", *"11001"]]
    assert ODD in page.labels("cohorts")
    assert "<i>3" in page.labels("composition-of-script-it-s-x-1")
    assert "secret.fastq" in page.tables["failures"][1][-1]
    assert {row[3] for row in page.tables["top-associations"][1:]} == {ODD}
    assert "Not tested: 'read_count'" in page.text
    assert page.tables["main-clades-of-script-it-s-x-1"][1][1:3] == ["3", "a1, a2, a3"]
    assert "No rates." in page.text
    for panel, query in page.queries.items():
        assert len(rows(small, query)) >= max(len(page.tables[panel]) - 1, 1)


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_one_cohort_with_its_figures_as_files(small, tmp_path, kind, start):
    small.report(
        tmp_path / "r.html",
        cohort=ODD,
        variables="Read Count",
        figures=tmp_path / "f",
        figure_format=kind,
    )
    page = Page(tmp_path / "r.html")
    assert "secret" not in page.text
    assert "other" not in page.labels("cohorts")
    assert {row[3] for row in page.tables["top-associations"][1:]} == {"read_count"}
    assert {path.name for path in (tmp_path / "f").iterdir()} == {
        f"{n}.{kind}" for n in page.figures
    }
    assert all(path.read_bytes().startswith(start) for path in (tmp_path / "f").iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cohort": "x"}, "no cohort 'x'"),
        ({"variables": "x"}, "no 'x'"),
        ({"figure_format": "x"}, "not 'x'"),
    ],
)
def test_a_refusal_leaves_an_earlier_report(small, tmp_path, options, cause):
    (tmp_path / "r.html").write_text("earlier")
    with pytest.raises(InputError, match=cause):
        small.report(tmp_path / "r.html", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_lake_that_was_never_refreshed(species, tmp_path):
    species.lake(tmp_path / "lake").report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "unit(s) of work to do" in page.text
    assert (list(page.tables), page.figures) == (["references"], {})


def test_five_thousand_samples_make_a_small_page(tmp_path):
    rng, count = np.random.default_rng(0), 5000
    sick = rng.random(count) < 0.5
    shares = rng.dirichlet([0.1] * 40, count)
    shares[:, 7] *= sick
    cohorts = [f"study {n}" for n in rng.zipf(1.8, count) % 30]
    opened = lake_of_calls(tmp_path, cohorts, {"sick": sick}, rng.lognormal(2, 1, count), shares)
    opened.report(tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2 * 10**6
    assert "14 rarer clades" in page.labels("composition-of-sp")
    assert max(map(len, page.tables.values())) == 26
    assert max(len(page.labels(panel)) for panel in page.figures) < 80
    assert page.tables["top-associations"][1][2:4] == ["c7", "sick"]
