import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake.kernels.allele_counts import Read, count_fragments, empty_counts
from lake.kernels.sequences import Genome

GENOME = Genome.from_contigs([("one", b"ACGTACGTAC"), ("two", b"GGnRCC")])


def read(start, cigar, bases, quality=40, contig=0, reverse=False, name="r"):
    qualities = [quality] * len(bases) if isinstance(quality, int) else quality
    return Read(contig, start, reverse, cigar, bases, "".join(chr(33 + q) for q in qualities), name)


def counted(*reads):
    """The bases counted at each site, joined by spaces, with a dot for none."""
    counts = empty_counts(GENOME)
    count_fragments(counts, GENOME, [reads], 13)
    sites = ["".join(b * n for b, n in zip("ACGT", row, strict=True)) for row in counts.sum(axis=1)]
    return " ".join(site or "." for site in sites).rstrip(". ")


def test_clipped_bases_are_not_counted():
    assert counted(read(2, "3H2S3M1S", "TTGTAT")) == ". . G T A"


def test_an_insertion_counts_nowhere_and_shifts_nothing():
    assert counted(read(0, "2M3I2M", "ACAAAGT")) == "A C G T"


@pytest.mark.parametrize("gap", "DN")
def test_a_gap_leaves_its_sites_uncovered(gap):
    assert counted(read(0, f"2M2{gap}2M", "ACAC")) == "A C . . A C"


def test_explicit_match_operations_and_equals_signs():
    assert counted(read(0, "2=1X", "==T")) == "A C T"


def test_poor_and_unknown_bases_are_not_counted():
    assert counted(read(0, "4M", "ACNT", [13, 12, 40, 40])) == "A . . T"


def test_bases_over_ambiguous_reference_sites_count_as_read():
    assert counted(read(1, "4M", "gTAC", contig=1)) == ". " * 11 + "G T A C"


def test_a_read_does_not_run_into_the_next_contig():
    assert counted(read(8, "5M", "ACGGG")) == ". " * 8 + "A C"


def test_strands_are_kept_apart():
    counts = empty_counts(GENOME)
    count_fragments(
        counts, GENOME, [(read(0, "1M", "A"),), (read(0, "1M", "T", reverse=True),)], 13
    )
    assert counts[0].tolist() == [[1, 0, 0, 0], [0, 0, 0, 1]]


def test_overlapping_mates_count_once():
    assert counted(read(0, "4M", "ACGT"), read(2, "4M", "GTAC", reverse=True)) == "A C G T A C"


def test_two_poor_bases_that_agree_make_a_good_one():
    assert counted(read(0, "2M", "AC", [7, 6]), read(0, "2M", "AC", 6, reverse=True)) == "A"


def test_mates_that_disagree_give_the_better_base_with_less_confidence():
    first, second = read(0, "3M", "AAA", [40, 10, 16]), read(0, "3M", "TTT", [20, 17, 2])
    assert counted(first, second) == "A T"


def test_ties_between_mates_favour_neither():
    winners = [
        counted(read(0, "1M", "A", name=name), read(0, "1M", "T", reverse=True, name=name))
        for name in map("read{}".format, range(1000))
    ]
    assert set(winners) == {"A", "T"}
    assert 450 < winners.count("A") < 550


@st.composite
def any_read(draw):
    cigar = draw(st.text("0123456789MIDNSHP=X", max_size=8))
    bases = draw(st.text("ACGTN=", max_size=20))
    return read(draw(st.integers(0, 30)), cigar, bases, contig=draw(st.integers(0, 1)))


@given(any_read(), any_read())
def test_a_fragment_counts_at_most_once_a_site_whatever_its_cigars(first, second):
    padded = np.zeros((len(GENOME) + 64, 2, 4), np.int32)
    count_fragments(padded[: len(GENOME)], GENOME, [(first, second)], 0)
    assert padded.sum(axis=(1, 2)).max() <= 1
    assert not padded[len(GENOME) :].any()
    assert counted(first, second) == counted(second, first)
