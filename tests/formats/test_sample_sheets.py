import gzip

import pytest

from lake import InputError
from lake.formats import sheets
from lake.formats.cell_types import type_column
from lake.formats.listings import read_listing
from lake.formats.read_file_names import from_file_names
from lake.formats.sample_sheets import refuse_repeats

CLEAN = "sample_id,fastq_1,fastq_2,site\n001,a_1.fq,a_2.fq,gut\nS 2,b.fq,,médian\n"


def read(tmp_path, content, name="sheet.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return summary(read_listing(str(tmp_path / name), None, ".").samples, f"{tmp_path}/")


def summary(samples, prefix):
    return {
        s.sample_id: (
            [[u.removeprefix(prefix) for u in run.values()] for run in s.runs],
            s.metadata,
        )
        for s in samples
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,,\n", ",,\n")),
        CLEAN.rstrip(),
        CLEAN.replace("001", "#q2:types,categorical,categorical,categorical\n001"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        'Sample list with BAM paths, "final\nexported today,,,\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("sample_id,fastq_1,fastq_2,site", "#Sample ID,FASTQ_1,Fastq 2,SITE"),
        CLEAN.replace("S 2", "# a note\nsample_id,fastq_1,fastq_2,site\nS 2"),
        CLEAN.replace(",,", ",NA,").replace("001", '"001"').replace("b.fq", ".\\b.fq"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == {
        "001": ([["a_1.fq", "a_2.fq"]], {"site": "gut"}),
        "S 2": ([["b.fq"]], {"site": "médian"}),
    }


@pytest.mark.parametrize(
    ("content", "runs", "metadata"),
    [
        ("sample,fastq_1,age\ns,a.fq,3\ns,b.fq,\n", [["a.fq"], ["b.fq"]], {"age": "3"}),
        ("sample,fastq_1,fastq_2\ns,a;b,c;d\n", [["a", "c"], ["b", "d"]], {}),
        ("sample,run,bam\ns,r1,a.bam\ns,r2,b.bam\n", [["a.bam"], ["b.bam"]], {"run": "r1;r2"}),
    ],
)
def test_several_runs_of_a_sample(tmp_path, content, runs, metadata):
    assert read(tmp_path, content) == {"s": (runs, metadata)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header line has the columns sample_id and fastq_1 or bam"),
        ("sample_id,reads\ns,a.fq\n", "columns fastq_1 or bam; line 1 has 'sample_id', 'reads'"),
        ("sample_id,bam\n", "no rows"),
        ("sample_id,bam\n,a.bam\n", "line 2 has no sample_id"),
        (
            "sample_id,bam\ns,a.bam\n\ns,b.bam\n",
            "line 4: sample 's' is repeated, with another file",
        ),
        ("sample_id,fastq_1,age\ns,a,3\ns,b,4\n", "another age: '3', then '4'"),
        ("sample_id,run,fastq_1,subject\ns,1,a,p\ns,2,b,q\n", "another subject"),
        ("sample_id,fastq_1,bam\ns,a.fq,a.bam\n", "has fastq_1 and bam"),
        ("sample_id,fastq_1,fastq_2\ns,,b.fq\n", "has fastq_2; give"),
        ("sample_id,fastq_1,fastq_2\ns,a.fq,a.fq\n", "the same file"),
        ("sample_id,fastq_1\ns,a.bam\n", "put it in a `bam` column"),
        ("sample_id,bam,age,Age\ns,a,1,2\n", "more than one column is headed 'age'"),
        ("sample_id,bam,bmi\ns,a,21,5\n", "line 2 has 4 cells"),
        ('sample_id,bam,note\ns,a,"open\nt,b,x\n', "line 2 has a stray or unclosed quote"),
        (CLEAN.encode("cp1252"), "line 3 is not UTF-8"),
    ],
)
def test_a_faulty_sheet_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"sheet.csv: .*{message}"):
        read(tmp_path, content)


def test_a_sheet_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 10**6)
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read(tmp_path, gzip.compress(CLEAN.encode() * 20_000))


def test_bare_files_are_named_and_paired():
    names = (
        "a_R2.fq.gz a_R1.fq.gz b_1.FASTQ b_2.FASTQ b.fastq c_R1_001.fq d_1.bam e.v1.2.cram f_3.fq"
    )
    found = summary(from_file_names([f"/x/{name}" for name in names.split()]), "/x/")
    assert {name: [sorted(run) for run in runs] for name, (runs, _) in found.items()} == {
        "a": [["a_R1.fq.gz", "a_R2.fq.gz"]],
        "b": [["b_1.FASTQ", "b_2.FASTQ"], ["b.fastq"]],
        "c": [["c_R1_001.fq"]],
        "d_1": [["d_1.bam"]],
        "e.v1.2": [["e.v1.2.cram"]],
        "f_3": [["f_3.fq"]],
    }


@pytest.mark.parametrize(
    "suffix",
    ["_R{0}.trimmed", "_{0}P", "_R{0}_val_{0}", "_{0}_val_{0}", ".R{0}_001_paired", ".{0}"],
)
def test_trimmed_mates_are_paired(suffix):
    names = [f"s_1{suffix.format(mate)}.fq" for mate in (1, 2)]
    found = summary(from_file_names([f"/{name}" for name in [*names, "s_1_2U.fq"]]), "/")
    assert found == {"s_1": ([names, ["s_1_2U.fq"]], {})}


def test_a_misspelt_second_mate_column_is_refused(tmp_path):
    (tmp_path / "b.fq").touch()
    with pytest.raises(InputError, match="'fatsq_2' names reads that would not be used"):
        read(tmp_path, "sample_id,fastq_1,fatsq_2\ns,a.fq,b.fq\n")


@pytest.mark.parametrize(
    "names",
    [
        ["/x/a.bam", "/y/a.bam"],
        ["/x/a.fq", "/x/a.fq.gz"],
        ["/a.fq", "/a.bam"],
        ["/a_2.fq"],
        ["/a_R1_x.fq", "/a_R2_x.fq"],
    ],
)
def test_bare_files_that_clash_or_lack_a_mate_are_refused(names):
    with pytest.raises(InputError, match=r"is repeated|no first mate|could be its mate"):
        refuse_repeats(from_file_names(names))


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["30", "-4", "NA", "not collected", ""], "BIGINT", ["30", "-4", None, None, None]),
        (["1.234", "2", "1e-3"], "DOUBLE", ["1.234", "2", "0.001"]),
        (["1,234", "0,5"], "DOUBLE", ["1.234", "0.5"]),
        (["1,234", "1,234,567", "12 000"], "BIGINT", ["1234", "1234567", "12000"]),
        (["1.234,5", "2.000"], "DOUBLE", ["1234.5", "2000"]),
        (["TRUE", "false"], "BOOLEAN", ["true", "false"]),
        (["01/02/2024", "25/02/2024"], "DATE", ["2024-02-01", "2024-02-25"]),
        (["1/2/2024", "2/25/2024 0:00"], "DATE", ["2024-01-02", "2024-02-25"]),
        (["01.02.2024"], "DATE", ["2024-02-01"]),
        (["1-Feb-24"], "DATE", ["2024-02-01"]),
        (["30.0", "100.0", "#DIV/0!"], "BIGINT", ["30", "100", None]),
        (["007", "008", "12"], "VARCHAR", ["007", "008", "12"]),
        (["12345678901234567890"], "VARCHAR", ["12345678901234567890"]),
    ],
)
def test_a_column_gets_the_one_type_that_fits(cells, kind, values):
    column = type_column("x", cells)
    assert (column.type, list(map(column.values.get, cells)), column.doubt) == (kind, values, None)


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["1,234"], "'1,234' could be 1234 or 1.234"),
        (["01/02/2024"], "could be 2024-02-01 or 2024-01-02"),
        (["45316"], "a spreadsheet's day number"),
        (["30s", "41", "52"], "'30s' is not a DOUBLE"),
        (["2024-01-25", "25.02.2024"], "spelt in several ways"),
    ],
)
def test_a_doubtful_column_stays_text_and_says_why(cells, doubt):
    column = type_column("visit_date", cells)
    assert (column.type, column.values) == ("VARCHAR", {cell: cell for cell in cells})
    assert doubt in column.doubt


def test_identifiers_stay_text():
    assert type_column("host_subject_id", ["1.10", "1.1"]).type == "VARCHAR"
