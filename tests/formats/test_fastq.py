"""The chunked reader, against what was written and against dnaio."""

import gzip
import io

import dnaio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lake.errors import InputError
from lake.formats import fastq
from tests.batches import fragments_of


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fastq")

    def fragments(*contents, chunk=1 << 16):
        paths = [folder / f"{mate}.fq" for mate in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        batches = fastq.read_batches(*map(str, paths), chunk_bytes=chunk)
        return [fragment for batch in batches for fragment in fragments_of(batch)]

    return fragments


def text_of(names):
    return "".join(f"@{name}\nACGT\n+\nIIII\n" for name in names).encode()


@st.composite
def any_read(draw):
    size = draw(st.sampled_from([0, 1, 5, 63, 64, 65, 150]))
    # Qualities may start with @ or +, as the other lines do.
    texts = (st.text(letters, min_size=size, max_size=size) for letters in ("ACGTNacgt.", "@+!~I"))
    return tuple(draw(text).encode() for text in texts)


@st.composite
def saved(draw, records):
    """(name, read) records, as some program or other might save them."""
    newline, repeated = draw(st.sampled_from([b"\n", b"\r\n"])), draw(st.booleans())
    comment = draw(st.sampled_from([b"", b" 1:N:0", b"\t" + "é".encode() * 70]))
    lines = [
        line
        for name, (letters, marks) in records
        for line in (b"@" + name + comment, letters, b"+" + (name + comment) * repeated, marks)
    ]
    text = newline.join(lines) + newline * draw(st.integers(0, 3))
    if draw(st.booleans()):
        return text
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=4)))
    ends = zip([0, *cuts], [*cuts, len(text)], strict=True)
    return b"".join(gzip.compress(text[start:end]) for start, end in ends)


@given(st.data(), st.lists(st.lists(any_read(), min_size=1, max_size=2)), st.integers(1, 700))
def test_one_file_reads_the_same_wherever_its_chunks_end(read, data, fragments, chunk):
    expected = [(b"r%d" % number, reads) for number, reads in enumerate(fragments)]
    records = [(b"%s/%d" % (n, m), its) for n, reads in expected for m, its in enumerate(reads, 1)]
    assert read(data.draw(saved(records)), chunk=chunk) == expected


@given(st.data(), st.lists(st.tuples(any_read(), any_read())), st.integers(1, 700))
def test_two_files_read_the_same_wherever_their_chunks_end(read, data, pairs, chunk):
    expected = [(b"r%dx" % number, list(reads)) for number, reads in enumerate(pairs)]
    files = [data.draw(saved([(name, reads[mate]) for name, reads in expected])) for mate in (0, 1)]
    assert read(*files, chunk=chunk) == expected


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 70), st.sampled_from([b"", b"\n", b"@", b"+", b"A"]))))
def test_a_damaged_file_is_refused_or_read_as_dnaio_reads_it(read, changes):
    text = bytearray(text_of(["one", "two", "three", "four"]))
    for place, byte in changes[:3]:
        text[place : place + 1] = byte
    try:
        expected = [[(r.sequence, r.qualities)] for r in dnaio.FastqReader(io.BytesIO(text))]
    except dnaio.FastqFormatError:
        expected = None
    try:
        found = [[(b.decode(), q.decode()) for b, q in its] for _, its in read(text, chunk=20)]
    except InputError:
        assert expected is None
    else:
        # Blank lines between records, and any text after a +, are ours alone to accept.
        whole = [line for line in text.split(b"\n") if line]
        assert found == expected or [its[0][0].encode() for its in found] == whole[1::4]


def test_real_reads_equal_dnaios(data):
    path = data / "reads/gut_R1.fastq.gz"
    found = [f for b in fastq.read_batches(str(path), None, 100_000) for f in fragments_of(b)]
    with dnaio.open(path) as reader:
        assert found == [
            (r.id.encode(), [(r.sequence.encode(), r.qualities_as_bytes())]) for r in reader
        ]


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (["a/1", "a/2", "b/1", "c/1", "c/2"], [2, 1, 2]),
        (["a 1:N:0", "a 2:N:0", "b 1:N:0"], [2, 1]),
        (["SRR1.1", "SRR1.2", "SRR1.3"], [1, 1, 1]),
        (["SRR1.1.1", "SRR1.1.2", "SRR1.2.1", "SRR1.2.2"], [2, 2]),
        (["read1", "read2"], [1, 1]),
        (["r1_1", "r1_2", "r2_1"], [2, 1]),
    ],
)
def test_neighbours_with_one_name_are_mates(read, names, sizes):
    assert [len(reads) for _, reads in read(text_of(names))] == sizes


@pytest.mark.parametrize(
    "text",
    [
        text_of("ab") + b"\n" * 5 + text_of("c"),
        b"\xef\xbb\xbf" + text_of("abc"),
        b"\r\n" + text_of("abc").replace(b"\n", b" \t\r\n"),
    ],
)
def test_blank_lines_and_an_editors_marks_change_nothing(read, text):
    assert read(text) == read(text_of("abc"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b">a\nACGT\n", "At read 1, the line '>a' should start with @"),
        (text_of("a") + b"@b\nAC\nGT\n+\nII\nII\n", "At read 2, the line 'GT' should start with +"),
        (text_of("a") + b"@b\nACGT\n+\nIII\n", "'III' should have one quality for each base"),
        (b"@a\nAC\0\0\n+\nIIII\n", "has a character that is no base or quality"),
        (b"@a\nACGT\n+\nII I\n", "has a character that is no base or quality"),
        (text_of("a") + b"@b\nACGT\n", "At read 2, the line '@b' starts a record that the file"),
    ],
)
@pytest.mark.parametrize("chunk", [7, 1000])
def test_a_fault_is_named_with_its_read(read, text, cause, chunk):
    with pytest.raises(InputError) as refusal:
        read(text, chunk=chunk)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("abcd", "abdc", "read 3 is 'c' here and 'd' in"),
        ("abcd", "abc", "1.fq: mates out of step; it ends after 3 reads"),
        ("", "a", "0.fq: mates out of step; it ends after 0 reads"),
    ],
)
@pytest.mark.parametrize("chunk", [7, 16, 1000])
def test_mates_out_of_step_are_refused(read, first, second, cause, chunk):
    with pytest.raises(InputError, match=cause):
        read(text_of(first), text_of(second), chunk=chunk)


def test_a_line_without_end_is_refused(read):
    with pytest.raises(InputError, match="has a record of over 64 MB"):
        read(gzip.compress(b"@" * (1 << 20), 1) * 1000)
