import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lake.kernels.allele_counts import count_fragments
from lake.kernels.indel_counts import count_indels
from lake.kernels.reads import ABSENT, ALIGNMENT, KEPT, Alignments
from lake.kernels.sequences import Genome
from lake.kernels.tallies import Tally

GENOME = Genome.from_contigs([("one", b"ACGTACGTAC"), ("two", b"GGnRCC")])


def read(start, cigar, bases, quality=40, contig=0, reverse=False, name=0):
    qualities = [quality] * len(bases) if isinstance(quality, int) else quality
    packed = [int(n) * 16 + "MIDNSHP=X".index(op) for n, op in re.findall(r"(\d+)(\D)", cigar)]
    fields = {"contig": contig, "start": start, "reverse": reverse, "name": name, "fate": KEPT}
    return fields, ["ACGTN=".index(base) for base in bases.upper()], qualities, packed


def batch_of(*fragments):
    rows, bases, qualities, cigars = np.zeros((len(fragments), 2), ALIGNMENT), [], [], []
    rows["fate"] = ABSENT
    for number, fragment in enumerate(fragments):
        for mate, (fields, codes, scores, packed) in enumerate(fragment):
            places = {"at": len(bases), "length": len(codes), "cigar_at": len(cigars)}
            for name, value in (fields | places | {"operations": len(packed)}).items():
                rows[name][number, mate] = value
            bases, qualities, cigars = bases + codes, qualities + scores, cigars + packed
    return Alignments(rows, np.uint8(bases), np.uint8(qualities), np.uint32(cigars))


def tally_of(*fragments, least=13):
    tally = Tally(GENOME.codes)
    count_fragments(tally, batch_of(*fragments), GENOME.bounds[:-1], GENOME.bounds[1:], least)
    return tally


def counted(*reads):
    """The bases counted at each site, joined by spaces, with a dot for none."""
    counts = tally_of(reads).counts()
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
    counts = tally_of([read(0, "1M", "A")], [read(0, "1M", "T", reverse=True)]).counts()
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
        for name in range(1000)
    ]
    assert set(winners) == {"A", "T"}
    assert 450 < winners.count("A") < 550


@pytest.mark.parametrize("copies", [127, 128, 129, 1000])
def test_counts_carry_past_a_byte(copies):
    tally = tally_of(*[[read(1, "2M", "CT")]] * copies, [read(2, "2M", "GT", reverse=True)])
    sites, values = tally.covered(0, 99)
    assert sites.tolist() == [1, 2, 3]
    assert values[:, 0].tolist() == [[copies, copies, 0], [0, 1, 1]]
    assert values[0, 4].tolist() == [0, copies, 0]
    assert values[:, 1:].sum() == copies
    assert tally.matches() == (copies + 2, 2 * copies + 2)
    bases, covered = tally.depths(2)
    assert (bases[:3].tolist(), covered) == ([copies, copies + 2, 0], 3)
    assert tally.counts()[2].tolist() == [[0, 0, 0, copies], [0, 0, 1, 0]]


def test_an_indel_counts_once_for_a_fragment():
    both = read(0, "2M3D2M", "ACCG"), read(1, "1S1M3D1M1I1M", "ACCTG", reverse=True)
    indels = np.zeros((2, len(GENOME) + 1), np.int32)
    batch = batch_of(both, [read(0, "2M3D2M", "ACCG")], [read(1, "2M1I1M", "GNAC", contig=1)])
    count_indels(indels, batch, GENOME.bounds[:-1], GENOME.bounds[1:])
    found = [{site: n for site, n in enumerate(its.tolist()) if n} for its in indels]
    assert found == [{2: 2, 6: 1, 13: 1}, {5: 2, 6: 1, 13: 1}]


@st.composite
def any_read(draw, reverse):
    cigar = draw(st.from_regex(r"([0-9]{1,2}[MIDNSHP=X]){0,5}", fullmatch=True))
    bases = draw(st.text("ACGTN=", max_size=20))
    start, contig = draw(st.integers(0, 30)), draw(st.integers(0, 1))
    return read(start, cigar, bases, contig=contig, reverse=reverse)


@given(any_read(False), any_read(True))
def test_a_fragment_counts_at_most_once_a_site_whatever_its_cigars(first, second):
    assert tally_of([first, second], least=0).counts().sum(axis=(1, 2)).max() <= 1
    assert counted(first, second) == counted(second, first)
