"""Each kind of table, as text and in a workbook."""

import codecs
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import h5py
import openpyxl
import pytest

from lake import InputError
from lake.formats import distance_files, sheets, texts, workbooks
from lake.formats.biom import parse_biom
from lake.formats.cell_types import type_column
from lake.formats.centroids import parse_centroids
from lake.formats.covariate_sheets import read_covariates
from lake.formats.gene_matrices import read_matrix
from lake.formats.genome_files import read_genome_file
from lake.formats.isolate_sheets import read_isolates
from lake.formats.level_files import read_labels
from lake.formats.listings import read_listing
from lake.formats.metadata_sheets import read_metadata
from lake.formats.profile_tables import Reading
from lake.formats.profiles import read_profiles
from lake.formats.tables import table_lines

GENOMES, TAXA = ["a", "b", "c"], ["Lactobacillus iners", "Prevotella bivia"]


def samples(uri):
    return {its.sample_id: its.metadata for its in read_listing(uri, None, ".").samples}


def metadata(uri):
    return {its.sample_id: its.metadata for its in read_metadata(uri, None, None, [], False)}


def centroids(uri):
    found = parse_centroids(uri, table_lines(uri))
    return found.types, found.taxa, found.shares.tolist()


def profiles(uri):
    [(_, _, found)] = read_profiles([uri], Reading())
    return found.samples, found.names, found.values.toarray().tolist()


def genes(uri):
    found = read_matrix(uri, GENOMES)
    return found.genes, found.genomes, found.presence().tolist()


def domains(uri):
    [found] = read_genome_file(uri, "Pfam")
    return found.table.genomes, found.table.domains, found.table.counts.toarray().tolist()


def distances(uri):
    names, matrix = distance_files.read_distances(uri, GENOMES)
    return {
        name: dict(zip(names, row, strict=True))
        for name, row in zip(names, matrix.tolist(), strict=True)
    }


def levels(uri):
    return read_labels(uri, GENOMES)[0]


DISTANCES = {
    "a": {"a": 0, "b": 0.5, "c": 2},
    "b": {"a": 0.5, "b": 0, "c": 3},
    "c": {"a": 2, "b": 3, "c": 0},
}
GENES = ["g1", "g2"], GENOMES, [[1, 1, 0], [1, 0, 0]]
KINDS = {
    "samples": (
        samples,
        [["sample", "bam", "age"], ["001", "a.bam", 3], ["s", "b.bam", None]],
        {"001": {"age": "3"}, "s": {"age": ""}},
    ),
    "isolates": (
        lambda uri: {name: its.outgroup for name, its in read_isolates([], [], uri).items()},
        [["genome", "assembly", "outgroup"], ["a", "a.fa", True], ["b", "b.fa", False]],
        {"a": True, "b": False},
    ),
    "metadata": (
        metadata,
        [["sample_id", "seen"], ["s", date(2024, 2, 1)], ["t", None], ["Total", 1]],
        {"s": {"seen": "2024-02-01"}, "t": {"seen": ""}},
    ),
    "genomes": (
        lambda uri: {its.genome: its.length for its in read_genome_file(uri, "Pfam")},
        [["genome", "length"], ["a", 4e6], ["b", 2000], ["Total", 4002000]],
        {"a": 4_000_000, "b": 2000},
    ),
    "covariates": (
        lambda uri: read_covariates(uri, [], GENOMES),
        [["pangenome", "site"], ["a", "sé"], ["b", "se\u0301"], ["c", "gut"]],
        {"a": {"site": "sé"}, "b": {"site": "sé"}, "c": {"site": "gut"}},
    ),
    "levels": (levels, [["a", "x\u00a0y"], ["b", "x y"], ["c", -1]], {"x y": ["a", "b"]}),
    "centroids": (
        centroids,
        [["sub_CST", *TAXA], ["I", 0.75, 0.25], ["II", 0, 1]],
        (["I", "II"], TAXA, [[0.75, 0.25], [0, 1]]),
    ),
    "profiles": (
        profiles,
        [["sample", *TAXA], ["s", 5, 7], ["t", 9, None]],
        (["s", "t"], TAXA, [[5, 7], [9, 0]]),
    ),
    "genes": (genes, [["Gene", *GENOMES], ["g1", 1, 2, 0], ["g2", 1, 0, 0]], GENES),
    "loci": (
        genes,
        [
            ["Gene", "Non-unique Gene name", "Annotation", *GENOMES],
            ["g1", None, "a kinase", "A_1", "B_1", None],
            ["g2", None, "a porin", "A_2", None, None],
        ],
        GENES,
    ),
    "domains": (
        domains,
        [["genome", "domain", "count"], ["a", "PF00001", 2], ["b", "PF00002", 1]],
        (["a", "b"], ["PF00001", "PF00002"], [[2, 0], [0, 1]]),
    ),
    "distances": (
        distances,
        [[None, *GENOMES], *([name, *row.values()] for name, row in DISTANCES.items())],
        DISTANCES,
    ),
    "pairs": (distances, [["a", "b", 0.5], ["a", "c", 2], ["b", "c", 3]], DISTANCES),
}


def as_text(rows, separator=","):
    lines = (separator.join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join(lines) + "\n"


def book_of(**tables):
    book = openpyxl.Workbook()  # Its first worksheet stays empty.
    for title, rows in tables.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def packed(book, *edits):
    """`edits` are patterns in the worksheets' XML, and what takes their place."""
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source:
        parts = {name: source.read(name).decode() for name in source.namelist()}
    for pattern, replacement in edits:
        name = "xl/worksheets/sheet2.xml"
        parts[name], count = re.subn(pattern, replacement, parts[name])
        assert count
    return zipped(parts)


def zipped(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


def untidy_book(rows):
    """The table is at B3 under a title, among notes and a hidden copy, and its size is wrong."""
    book = book_of(
        data=[["My study"], [], *([None, *row] for row in rows)], old=rows, notes=[["x"]]
    )
    book["old"].sheet_state = "hidden"
    book["data"]["XFD9000"].number_format = "0.0"
    return packed(book, ('<dimension ref="[^"]*"', '<dimension ref="A1:B2"'))


FORMS = {
    "workbook": lambda rows: packed(book_of(data=rows)),
    "untidy workbook": untidy_book,
    "declared separator": lambda rows: "sep=;\r\n" + as_text(rows, ";"),
    "unicode text": lambda rows: as_text(rows, "\t").replace("\n", "\r\n").encode("utf-16"),
    "pasted": lambda rows: f"```csv\n{as_text(rows, ', ')}```\n",
    "export details": lambda rows: f"# Exported: today\n# Source: lab\n{as_text(rows)}",
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / "t")

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_table_reads_the_same_however_it_was_saved(saved, kind, form):
    read, rows, expected = KINDS[kind]
    assert read(saved(FORMS[form](rows))) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\r1,2\rs,médian\r".encode("cp1252"), r"line 3 is not UTF-8, at 's,m\\xe9dian'"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        ("é,b\n1,2\n".encode("utf-16-be"), "UTF-16 without a byte-order mark"),
    ],
    ids=["code page", "unmarked", "unmarked with accents"],
)
def test_other_encodings_get_one_message_from_every_reader(saved, kind, content, message):
    with pytest.raises(InputError, match=f'{message}.*"CSV UTF-8".*xlsx'):
        KINDS[kind][0](saved(content))


def test_lines_are_counted_across_chunks():
    chunks = [codecs.BOM_UTF8 + b"a\r", b"\nb\xc3", b"\xa9\r", b"\xe9t\xe9"]
    assert "".join(texts.decode("t", chunks[:3])) == "a\nbé\n"
    with pytest.raises(InputError, match="line 3 is not"):
        list(texts.decode("t", chunks))


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (genes, "Gene,a,b,c\ng1,1E+00,2.00E+00,0E+00\ng2,1,0,0\n", GENES),
        (genes, "Name,Genomes,,x\nGene,a,b,c\ng1,1,1,0\ng2,1,0,0\n", GENES),
        (genes, "Gene|a|b|c\ng1|1|1|0\ng2|1|0|0\n", GENES),
        (distances, "c,b,a,name\n2,0.5,0,a\n3,0,0.5,b\n0,3,2,c\n", DISTANCES),
        (distances, "a,a,NA\na,b,0.5\na,c,2\nb,c,3\n", DISTANCES),
        (levels, "sep=,\na,x\nb,y;z\n", {"x": ["a"], "y;z": ["b"]}),
        (metadata, "id\tweight, kg\ns\t1,5\n", {"s": {"weight, kg": "1,5"}}),
        (metadata, "id;;\ns;;\n", {"s": {}}),
        (samples, "sample,bam\ntotal,a.bam\n", {"total": {}}),
    ],
)
def test_awkward_layouts(saved, read, text, expected):
    assert read(saved(text)) == expected


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (profiles, f"sample,{','.join(TAXA)},\ns,1,2,3\nt,2,2,4\n", "column 4 has no heading"),
        (profiles, f"sample,{','.join(TAXA)}\ns,1,2\nt,2,2\nu", "line 4 has 1 cells"),
        (centroids, f"{','.join(TAXA)}\n0.5,0.5\n0.1,0.9\n", "no column of the types' names"),
        (metadata, "id,Body,\nid,mass,height\ns,1,2\n", "its header goes on in line 2"),
    ],
)
def test_layouts_that_would_be_misread_are_refused(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_an_accent_is_one_value_however_it_is_encoded():
    assert set(type_column("site", ["sé", "se\u0301"]).values.values()) == {"sé"}


@pytest.mark.parametrize(
    ("value", "shown_as", "text"),
    [
        (datetime(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30:00"),
        (time(9, 30), "h:mm", "09:30:00"),
        (timedelta(hours=26, seconds=5), "[h]:mm:ss", "26:00:05"),
        (0.1 + 0.7, "General", "0.8"),
        (1234567.891, "#,##0", "1234567.891"),
        (0.25, "0%", "0.25"),
        (7, "000", "007"),
        (7, '"S"000', "S007"),
        (7.5, "000", "7.5"),
        (True, "General", "TRUE"),
        ("#DIV/0!", "General", "#DIV/0!"),
        ("one \n two\tthree_x000D_\n", "General", "one two three"),
        ('"big", 5" wide', "General", '"big", 5" wide'),
    ],
)
def test_cells_of_a_workbook(saved, value, shown_as, text):
    book = book_of(data=[["id", "value"], ["s", value]])
    book["data"]["B2"].number_format = shown_as
    assert metadata(saved(packed(book))) == {"s": {"value": text}}


def test_a_whole_float_has_no_point(saved):
    content = packed(book_of(data=[["id", "n"], [12, 1]]), ("<v>12</v>", "<v>12.0</v>"))
    assert metadata(saved(content)) == {"12": {"n": "1"}}


def test_merged_cells_fill_down_and_not_across(saved):
    book = book_of(data=[["id", "x", "y"], ["s", "p"], ["t"], ["u"]])
    book["data"].merge_cells("B2:C3")
    assert list(table_lines(saved(packed(book))))[1:] == ["s\tp\t", "t\tp\t", "u\t\t"]


def test_a_formula_needs_its_stored_result(saved):
    book = book_of(data=[["id", "n"], ["s", "=1+1"]])
    with pytest.raises(InputError, match="cell B2 of 'data' has a formula that was never calc"):
        metadata(saved(packed(book)))
    assert metadata(saved(packed(book, ("<v ?/>|<v></v>", "<v>2</v>")))) == {"s": {"n": "2"}}
    assert metadata(saved(packed(book, ('r="B2"', 'r="B2" t="str"')))) == {"s": {"n": ""}}


def test_a_line_in_a_message_is_the_worksheets_row(saved):
    with pytest.raises(InputError, match="line 5 has no sample_id"):
        samples(saved(untidy_book([["sample", "bam"], ["s", "a.bam"], [None, "b.bam"]])))


def test_of_several_tables_only_the_header_can_choose(saved):
    _, rows, expected = KINDS["samples"]
    key = [["column", "meaning"], ["age", "years"]]
    assert samples(saved(packed(book_of(key=key, data=rows)))) == expected
    with pytest.raises(InputError, match="worksheets 'one', 'two'; hide all but one"):
        samples(saved(packed(book_of(key=key, one=rows, two=rows))))


OLD_OFFICE = bytes.fromhex("d0cf11e0a1b11ae1")


@pytest.mark.parametrize("read", [samples, profiles])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OLD_OFFICE + "Workbook".encode("utf-16-le"), r"such as \.xls,.*save it as \.xlsx"),
        (OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "protected by a password"),
        (zipped({"mimetype": "", "content.xml": ""}), r"\.ods; save it as \.xlsx"),
        (zipped({"a.csv": "a,b"}), "is a zip archive and no workbook"),
        (packed(book_of()), "all empty or hidden"),
        (packed(book_of(data=[[1]]))[:-50], "truncated or damaged workbook"),
        (packed(book_of(data=[[1]]), ("</row>", "")), "truncated or damaged workbook"),
        (packed(book_of(data=[[1]]), ('row r="1"', 'row r="9999999999"')), "damaged workbook"),
    ],
    ids=["xls", "password", "ods", "zip", "empty", "cut", "malformed", "endless"],
)
def test_a_workbook_that_cannot_be_read_is_refused_with_its_cause(saved, read, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


@pytest.mark.parametrize(
    ("module", "limit", "value", "read", "content"),
    [
        (workbooks, "MAX_BYTES", 10**6, genes, zipped({"xl/a.xml": " " * 10**7})),
        (workbooks, "MAX_CELLS", 11, genes, FORMS["workbook"](KINDS["genes"][1])),
        (sheets, "MAX_CELLS", 5, metadata, "id,a,b\ns\nt\n"),
        (texts, "_LONGEST_LINE", 10**6, metadata, "id," * 10**6),
        (distance_files, "MAX_PHYLIP_GENOMES", 2, distances, "3\na\nb 1\nc 1 2\n"),
    ],
    ids=["unpacked", "worksheet", "sheet", "line", "phylip"],
)
def test_limits(saved, monkeypatch, module, limit, value, read, content):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match="limit of"):
        read(saved(content))


def test_a_small_biom_file_that_unpacks_past_the_limit_is_refused():
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.create_dataset("sample/matrix/data", (10**10,), float, chunks=(10**4,))
    with pytest.raises(InputError, match="limit of 1,000 MB"):
        parse_biom("t", content.getvalue())
