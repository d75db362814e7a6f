import gzip
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake import InputError
from lake.formats.fasta import read_reference
from lake.formats.tree_syntax import MAX_INTERNAL_NODES, MAX_TIPS
from lake.formats.trees import format_newick, parse_tree, read_tree_text

FASTA = b">one first\nACGT\nNRac\n>two\nGG\n"


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        FASTA.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf\n" + FASTA.replace(b"\n", b" \n\n"),
        gzip.compress(FASTA[:9]) + gzip.compress(FASTA[9:-1]),
    ],
)
def test_fasta_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.fa").write_bytes(content)
    assert read_reference(str(tmp_path / "a.fa")) == [("one", b"ACGTNRAC"), ("two", b"GG")]


@pytest.mark.parametrize(
    "text",
    [
        "((a_1:1,B:2)0.9:3,b:4);",
        "\n(\n (a_1:1, 'B':2)90:3,\r\n b:4\n)",
        "[a comment]((a_1:1e0,B:2)71.5/90:3,b:4);",
        "#nexus\nbegin trees; translate 1 a_1, 2 B, 3 b;\n"
        "tree t = [&R] ((1[&rate=2]:1,2:2)[&h={1,2},posterior=0.9]:3,3:4); end;",
    ],
)
def test_a_tree_reads_the_same_from_any_builder(text):
    tree = parse_tree(text, "test")
    assert (format_newick(tree), tree.rooted) == ("((a_1:1,B:2)0.9:3,b:4);", True)


def test_a_real_beast_file(data):
    folder = data / "pangenomes/efaecalis_pp6"
    beast, plain = (
        parse_tree(read_tree_text(str(folder / name)), name)
        for name in ("tree.original.nexus.gz", "tree.nwk.gz")
    )
    assert len(beast.tips) == len(plain.tips)
    assert np.nansum(beast.length) == pytest.approx(np.nansum(plain.length))
    assert np.nanmax(beast.support) == 1


@given(st.lists(st.text("aB _'\"(),:;[]=#湖", min_size=2), min_size=2, max_size=5, unique=True))
def test_any_name_survives_being_written_and_read(names):
    tree = parse_tree("(" + ",".join(f"t{n}" for n in range(len(names))) + ");", "test")
    renamed = type(tree)(tree.parent, tree.length, tree.support, ("", *names), tree.rooted)
    assert parse_tree(format_newick(renamed), "test").tip_names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a Newick"),
        ("((a,b),a);", "more than one tip is named 'a'"),
        ("((,b),a);", "a tip has no name"),
        ("(a,b);(a,b);", "has 2 trees"),
        ("(a:x,b);", "not a Newick"),
        ("#NEXUS [(x)] begin taxa; dimensions ntax=2; taxlabels a b", "cut short"),
        ("#NEXUS begin taxa; taxlabels a b; end; begin trees; tree t = (a,b); end;", "DIMENSIONS"),
        ("(a" + ",a" * (MAX_TIPS + 1) + ");", "limit of 500,000 tips"),
        ("(" * (MAX_INTERNAL_NODES + 1), "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_tree_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=f"test: .*{message}"):
        parse_tree(text, "test")


def ladder(names):
    return "(" * (len(names) - 1) + names[0] + "".join(f",{name}):1" for name in names[1:]) + ";"


def star(names):
    return f"({','.join(names)});"


@pytest.mark.parametrize(("shape", "nexus"), [(ladder, False), (ladder, True), (star, False)])
def test_a_tree_of_20_000_tips_takes_linear_time(shape, nexus):
    def seconds(size):
        names = [f"t{n}" for n in range(size)]
        text = newick = shape(names)
        if nexus:
            table = ",".join(f"{n} {name}" for n, name in enumerate(names, 1))
            numbered = shape([str(n + 1) for n in range(size)])
            text = f"#NEXUS\nbegin trees; translate {table}; tree t = {numbered} end;"
        start = time.process_time()
        assert format_newick(parse_tree(text, "test")) == newick
        return time.process_time() - start

    # Ten times the tips would take a hundred times as long if it were quadratic.
    assert seconds(20_000) < 35 * seconds(2_000)
