import pytest

from lake.errors import InputError
from lake.formats.level_files import read_labels

GENOMES = {"001", "a b", "c", "d"}


@pytest.mark.parametrize(
    "text",
    [
        "001\tx, é\na b\tx, é\nc\t2\nd\t-1\n",
        '\ufeff001,"x, é"\r\na b,"x, e\u0301"\r\n,\r\nc,2\r\nd,\r\n,\r\n',
        "Major lineages;\n\n001;x, é\n# Not sure.\na b;x, é\nc.fna.gz;2\nd;NA",
        "Lineages, 2024\nIsolate\tPhylogroup\n001\tx, é\na b\tx, é\nc\t2\nd\t-1\n",
        "Note\tLabel\tGenome ID\nok\tx, é\t001\n\tx, é\ta b\n\t2\tc\n\t-1\td\n",
        "x, é\t001\nx, é\ta b\n2\tc\n-1\td\n",
        '001 "x, é"\n"a b" "x, é"\nc 2\nd -1\n',
    ],
)
def test_level_files_as_people_save_them(tmp_path, text):
    (tmp_path / "level").write_bytes(text.encode())
    found = read_labels(str(tmp_path / "level"), GENOMES)
    assert found == ({"2": ["c"], "x, é": ["001", "a b"]}, sorted(GENOMES))


def test_a_label_that_reads_like_a_heading_is_a_label(tmp_path):
    (tmp_path / "level").write_text("c,x\nd,isolate\n")
    assert read_labels(str(tmp_path / "level"), GENOMES)[0] == {"isolate": ["d"], "x": ["c"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c,LGV\nd,lgv\n", "'LGV' and 'lgv' could be one label or two"),
        ("c,LGV\n1,LGV\n", "no genome named '1'"),
        ("c\nd\n", "no line has both a genome and a label"),
        ("c,x,y\n", "head these two genome and label"),
    ],
)
def test_doubtful_level_files_are_refused(tmp_path, text, message):
    (tmp_path / "level").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(str(tmp_path / "level"), GENOMES)
