"""The reads of a BAM, CRAM or SAM that count towards one reference's pileup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

import pysam

from lake.formats import alignments
from lake.formats.mates import pair_up
from lake.kernels.allele_counts import Fragment, Read
from lake.kernels.sequences import Genome

_NOT_PRIMARY = int(pysam.FSECONDARY | pysam.FSUPPLEMENTARY)
_MATE_FLAGS = int(pysam.FPAIRED | pysam.FMUNMAP)
_PAIRED, _UNMAPPED, _REVERSE = int(pysam.FPAIRED), int(pysam.FUNMAP), int(pysam.FREVERSE)
_DUPLICATE, _QC_FAILED = int(pysam.FDUP), int(pysam.FQCFAIL)
_UNKNOWN_QUALITY = "~"  # samtools, too, counts bases that have no stored quality.


def select_reads(
    file: pysam.AlignmentFile, uri: str, reference: Genome, min_mapq: int, dropped: Counter[str]
) -> Iterator[Fragment]:
    """Yield fragments from a file in any order, and count other reads in `dropped` by reason.

    Pairs count whether or not they are flagged as proper: aligners withhold that flag most often
    from the strains that differ most from the reference.
    """
    contig_of = {file.get_tid(name): number for number, name in enumerate(reference.names)}

    def keyed_reads() -> Iterator[tuple[Hashable, Read | None]]:
        for record in alignments.records(file, uri):
            flag, target = record.flag, record.reference_id
            if flag & _NOT_PRIMARY:
                continue
            if flag & _UNMAPPED or target not in contig_of or not (cigar := record.cigarstring):
                dropped["unmapped"] += 1
                continue
            name, read = record.query_name or "", None
            if flag & _QC_FAILED or not (bases := record.query_sequence):
                dropped["qc_failed"] += 1
            elif flag & _DUPLICATE:
                dropped["duplicate"] += 1
            elif record.mapping_quality < min_mapq:
                dropped["low_mapq"] += 1
            else:
                qualities = record.query_qualities_str or _UNKNOWN_QUALITY * len(bases)
                start, reverse = record.reference_start, bool(flag & _REVERSE)
                read = Read(contig_of[target], start, reverse, cigar, bases, qualities, name)
            # A dropped read is passed on too, so that its mate stops waiting for it.
            may_overlap = flag & _MATE_FLAGS == _PAIRED and record.next_reference_id in (target, -1)
            yield ((target, name) if may_overlap else None), read

    for mates in pair_up(keyed_reads()):
        if kept := [read for read in mates if read]:
            yield kept
