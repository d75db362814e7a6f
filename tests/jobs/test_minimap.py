"""The direct binding against mappy's own wrapper, which was compiled with minimap.h."""

import itertools

import mappy
import pytest

from lake.formats.fasta import read_reference
from lake.jobs.minimap import Index, Mapper


def test_hits_equal_mappys_on_real_reads(data):
    fasta = str(data / "reads/gut_contigs.fasta.gz")
    contigs = read_reference(fasta)
    index, mapper = Index([letters for _, letters in contigs], "sr"), Mapper()
    theirs = mappy.Aligner(fasta, preset="sr")
    reads = itertools.islice(mappy.fastx_read(str(data / "reads/gut_R1.fastq.gz")), 500)
    compared = 0
    for name, bases, _ in reads:
        (hits,) = mapper.map(index, [bases.encode()], name.encode())
        expected = [
            (h.ctg, h.r_st, h.strand < 0, h.q_st, h.q_en, h.mapq, list(map(tuple, h.cigar)))
            for h in theirs.map(bases, name=name)
            if h.is_primary
        ]
        assert [(contigs[hit.contig][0], *hit[1:-1]) for hit in hits] == expected
        assert sum(hit.primary for hit in hits) == bool(hits)
        compared += len(hits)
    assert compared > 400


@pytest.mark.parametrize("mates", [(0,), (1,), (0, 0), (0, 150), (150, 0), (5, 150)])
def test_empty_and_tiny_reads_are_unmapped_and_leave_no_trace(species, mates):
    ((_, letters),) = read_reference(str(species.fasta))
    index, mapper = Index([b"A", letters], "sr"), Mapper()
    for lengths in ((150, 150), mates, (150, 150)):
        found = mapper.map(index, [letters[200 * m : 200 * m + n] for m, n in enumerate(lengths)])
        expected = [[(1, 200 * m)] if n == 150 else [] for m, n in enumerate(lengths)]
        assert [[hit[:2] for hit in hits] for hits in found] == expected
