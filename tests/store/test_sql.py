import csv
import datetime
import gzip
import io
import json
import os
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import lake
from lake.store.connection import view_names
from tests.small_species import rows


def add(opened, folder, cohort, sheet):
    (folder / "a.fq").touch()
    (folder / "sheet.csv").write_text(sheet)
    opened.add_samples(cohort, folder / "sheet.csv")


@pytest.fixture
def opened(tmp_path):
    opened = lake.open(tmp_path / "lake")
    add(
        opened,
        tmp_path,
        "one",
        'sample_id;fastq_1;Subject.ID;Age;BMI;visit;it\'s "x";cohort\n'
        "001;a.fq;07;30;21,5;25.01.2024;=1+1;A\n"
        "2;a.fq;NA;41;NA;01.02.2024;-3;B\n",
    )
    return opened


def test_metadata_is_typed_and_shared_between_cohorts(opened, tmp_path):
    query = "select cohort, sample_id, subject, age, bmi, visit from samples order by all"
    assert rows(opened, query) == [
        ("one", "001", "07", 30, 21.5, datetime.date(2024, 1, 25)),
        ("one", "2", None, 41, None, datetime.date(2024, 2, 1)),
    ]
    assert rows(opened, "select sheet_cohort from samples order by all") == [("A",), ("B",)]
    add(opened, tmp_path, "two", "sample_id,fastq_1,age,bmi\n001,a.fq,30s,22\n")
    assert rows(opened, "select age, bmi from samples where sample_id = '001' order by cohort") == [
        ("30", 21.5),
        ("30s", 22.0),
    ]


def test_adding_a_sheet_again_corrects_only_its_cells(opened, tmp_path):
    earlier = opened.sql("select subject, age, bmi from samples order by sample_id")
    add(opened, tmp_path, "one", "sample_id,fastq_1,age\n001,a.fq,31\n")
    assert earlier.fetchall() == [("07", 30, 21.5), (None, 41, None)]
    assert rows(opened, "select subject, age, bmi from samples order by sample_id") == [
        ("07", 31, 21.5),
        (None, 41, None),
    ]


def test_an_empty_result_and_a_slip_get_a_hint(opened, strainlake):
    assert "until `refresh`" in strainlake("--lake", opened.uri, "sql", "from clade_calls").stderr
    with pytest.raises(lake.InputError, match=r"Is it clade_calls\?"):
        opened.sql("from clade_call")


def test_every_view_binds_alone_and_is_listed(opened):
    listed = {name for (name,) in rows(opened, "show tables")}
    macros = "show tables; select function_name from duckdb_functions() where not internal"
    views = set(view_names()) - {name for (name,) in rows(opened, macros)}
    assert listed >= views
    sizes = {name: len(rows(opened, f'FROM "{name.upper()}"')) for name in views}
    assert (sizes["samples"], sizes["clade_calls"], sizes["snapshots"]) == (2, 0, 1)


def test_a_query_opens_only_its_own_tables_and_files(species, scheduler, tmp_path):
    opened = species.lake(tmp_path / "lake", "")
    opened.add_samples(
        "c", [*species.reads(tmp_path / "x", a=1), *species.reads(tmp_path / "y", a=1)]
    )
    opened.refresh(scheduler=scheduler)
    shutil.rmtree(tmp_path / "lake/tables/coverage")
    for path in (tmp_path / "lake/tables/pileups").glob("*/*/*.parquet"):
        if pq.ParquetFile(path).read()["sample_id"][0].as_py() == "y":
            path.unlink()
    query = "select count(*) > 0 from pileups where sample_id = 'x'"
    assert rows(lake.open(opened.uri), query) == [(True,)]


QUERY = 'select sample_id, age, "it\'s ""x""" as note from samples order by 1;'


@pytest.mark.parametrize(("name", "separator"), [("csv", ","), ("tsv", "\t")])
def test_formulas_stay_text_in_delimited_output(opened, strainlake, name, separator):
    process = strainlake("--lake", opened.uri, "sql", QUERY, "--format", name)
    assert list(csv.reader(io.StringIO(process.stdout), delimiter=separator)) == [
        ["sample_id", "age", "note"],
        ["001", "30", "'=1+1"],
        ["2", "41", "-3"],
    ]


def test_other_formats_keep_values_as_they_are(opened, strainlake, tmp_path):
    expected = [
        {"sample_id": "001", "age": 30, "note": "=1+1"},
        {"sample_id": "2", "age": 41, "note": "-3"},
    ]
    environment = os.environ | {"STRAINLAKE_URI": opened.uri}
    assert (
        json.loads(strainlake("sql", QUERY, "--format", "json", env=environment).stdout) == expected
    )
    strainlake("sql", QUERY, "-o", tmp_path / "it's.parquet", env=environment)
    assert pq.read_table(tmp_path / "it's.parquet").to_pylist() == expected
    strainlake("sql", "from range(3)", "-o", tmp_path / "a.tsv.gz", env=environment)
    assert gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()) == b"range\n0\n1\n2\n"
    assert strainlake("sql", QUERY, "-o", tmp_path / "a.xlsx", env=environment).returncode == 2


def test_a_table_shows_every_column_and_says_when_it_leaves_rows_out(opened, strainlake):
    columns = "range as n, 1 / 3 as n, 'a' || chr(10) as t, null::double as x"
    query = f"select {columns} from range({{}}) order by 1 desc"
    process = strainlake("sql", query.format(11), "--lake", opened.uri)
    assert process.stdout.splitlines()[:3] == [
        " n         n  t       x",
        "10  0.333333  a\\n  NULL",
        " 9  0.333333  a\\n  NULL",
    ]
    assert not process.stderr
    process = strainlake("sql", query.format(100_001), "--lake", opened.uri)
    assert len(process.stdout.splitlines()) == 1 + 100_000
    assert "first 100,000 rows" in process.stderr


@pytest.mark.parametrize(
    "query",
    ["selec 1", "from nothing", "delete from samples", "select visit::int from samples", ""],
)
def test_a_faulty_query_is_refused_and_spares_the_output_file(opened, strainlake, tmp_path, query):
    (tmp_path / "out.csv").write_text("earlier")
    process = strainlake("--lake", opened.uri, "sql", query, "-o", tmp_path / "out.csv")
    assert (process.returncode, len(process.stderr.splitlines())) == (2, 1)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_help_loads_no_engine():
    code = "import sys, lake.jobs.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pyarrow", "duckdb", "dask", "numba"} & set(loaded.stdout.split())
