"""The reads of a BAM, CRAM or SAM that count towards pileups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterator

import pysam

from lake.formats import alignments
from lake.formats.mates import pair_up
from lake.kernels.allele_counts import Fragment, Read

_NOT_PRIMARY = int(pysam.FSECONDARY | pysam.FSUPPLEMENTARY)
_MATE_FLAGS = int(pysam.FPAIRED | pysam.FMUNMAP)
_PAIRED, _UNMAPPED, _REVERSE = int(pysam.FPAIRED), int(pysam.FUNMAP), int(pysam.FREVERSE)
_DUPLICATE, _QC_FAILED = int(pysam.FDUP), int(pysam.FQCFAIL)
_UNKNOWN_QUALITY = "~"  # samtools, too, counts bases that have no stored quality.


def select_reads(
    file: pysam.AlignmentFile,
    uri: str,
    wanted: Container[int],
    min_mapq: int,
    dropped: Counter[tuple[int, str]],
) -> Iterator[Fragment]:
    """Yield fragments from a file in any order, and count other reads by contig and reason.

    Contigs have the file's own numbers. Pairs count whether or not they are flagged as proper:
    aligners withhold that flag most often from the strains that differ most from the reference.
    """

    def keyed_reads() -> Iterator[tuple[Hashable, Read | None]]:
        for record in alignments.records(file, uri):
            flag, target = record.flag, record.reference_id
            if flag & _NOT_PRIMARY:
                continue
            if flag & _UNMAPPED or target not in wanted or not (cigar := record.cigarstring):
                dropped[target, "unmapped"] += 1
                continue
            name, read = record.query_name or "", None
            if flag & _QC_FAILED or not (bases := record.query_sequence):
                dropped[target, "qc_failed"] += 1
            elif flag & _DUPLICATE:
                dropped[target, "duplicate"] += 1
            elif record.mapping_quality < min_mapq:
                dropped[target, "low_mapq"] += 1
            else:
                qualities = record.query_qualities_str or _UNKNOWN_QUALITY * len(bases)
                start, reverse = record.reference_start, bool(flag & _REVERSE)
                read = Read(target, start, reverse, cigar, bases, qualities, name)
            # A dropped read is passed on too, so that its mate stops waiting for it.
            may_overlap = flag & _MATE_FLAGS == _PAIRED and record.next_reference_id in (target, -1)
            yield ((target, name) if may_overlap else None), read

    for mates in pair_up(keyed_reads()):
        if kept := [read for read in mates if read]:
            yield kept
