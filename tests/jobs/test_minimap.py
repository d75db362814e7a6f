"""The direct binding against mappy's own wrapper, which was compiled with minimap.h."""

import itertools

import mappy
import numpy as np
import pytest

from lake.formats.fasta import read_reference
from lake.jobs.minimap import Index, map_reads, map_sequence
from lake.kernels.reads import KEPT, UNMAPPED, unaligned
from tests.batches import reads_of


def test_hits_equal_mappys_on_real_reads(data):
    fasta = str(data / "reads/gut_contigs.fasta.gz")
    contigs = read_reference(fasta)
    index = Index([letters for _, letters in contigs], "sr")
    theirs = mappy.Aligner(fasta, preset="sr")
    reads = itertools.islice(mappy.fastx_read(str(data / "reads/gut_R1.fastq.gz")), 500)
    sequences = [bases.encode() for _, bases, _ in reads]
    batch = aligned(index, [[letters] for letters in sequences])
    compared = 0
    for letters, (row, _) in zip(sequences, batch.rows, strict=True):
        hits = map_sequence(index, letters)
        expected = [
            (h.ctg, h.r_st, h.strand < 0, h.q_st, h.q_en, h.mapq, list(map(tuple, h.cigar)))
            for h in theirs.map(letters)
            if h.is_primary
        ]
        assert [(contigs[hit.contig][0], *hit[1:]) for hit in hits] == expected
        assert (row["fate"] == KEPT) == bool(hits and hits[0].mapq >= 30)
        if hits:
            cigar = [divmod(n, 16) for n in batch.cigars[row["cigar_at"] :][: row["operations"]]]
            assert row[["contig", "start", "reverse"]].item() == hits[0][:3]
            assert [its for its in cigar if its[1] != 4] == hits[0].cigar
            assert sum(length for length, operation in cigar if operation != 2) == len(letters)
            compared += 1
    assert compared > 400


def aligned(index, fragments):
    batch = unaligned(reads_of(fragments), np.zeros((len(fragments), 2), bool))
    return map_reads(index, batch, np.arange(len(fragments)), 30)


@pytest.mark.parametrize("mates", [(0,), (1,), (0, 0), (0, 150), (150, 0), (5, 150)])
def test_empty_and_tiny_reads_are_unmapped_and_leave_no_trace(species, mates):
    ((_, letters),) = read_reference(str(species.fasta))
    shapes = [(150, 150), mates, (150, 150)]
    fragments = [[letters[200 * m : 200 * m + n] for m, n in enumerate(its)] for its in shapes]
    batch = aligned(Index([b"A", letters], "sr"), fragments)
    for lengths, rows in zip(shapes, batch.rows, strict=True):
        expected = [
            (KEPT, 1, 200 * m) if n == 150 else (UNMAPPED, -1, 0) for m, n in enumerate(lengths)
        ]
        assert rows[["fate", "contig", "start"]][: len(lengths)].tolist() == expected
