"""Aligning assemblies and reads to a reference with minimap2."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

import mappy
from dnaio import SequenceRecord

from lake.formats.fasta import format_fasta
from lake.formats.fastq import fragment_name
from lake.kernels.allele_counts import Fragment, Read
from lake.kernels.base_calls import Block
from lake.kernels.sequences import Genome, decode, reverse_complement

_LONGEST_SHORT_READ = 1000


@lru_cache(maxsize=2)
def _index(reference: Genome, preset: str) -> mappy.Aligner:
    """Contigs are named by their number, so that a hit gives its place in `reference`."""
    with tempfile.NamedTemporaryFile(suffix=".fasta") as file:
        numbers = range(len(reference.names))
        file.write(format_fasta((str(n), decode(reference.contig(n))) for n in numbers))
        file.flush()
        aligner = mappy.Aligner(file.name, preset=preset, n_threads=1)
    if not aligner:
        raise RuntimeError("minimap2 could not index the reference")
    return aligner


def align_assembly(reference: Genome, assembly: Genome, min_mapq: int) -> Iterator[Block]:
    # asm20 reaches across a species; asm5 drops the divergent stretches that markers come from.
    aligner = _index(reference, "asm20")
    for contig in map(assembly.contig, range(len(assembly.names))):
        for hit in aligner.map(decode(contig)):
            if hit.is_primary and hit.mapq >= min_mapq:
                codes = contig[hit.q_st : hit.q_en]
                forward = codes if hit.strand > 0 else reverse_complement(codes)
                yield Block(int(hit.ctg), hit.r_st, hit.cigar, forward)


def align_reads(
    reference: Genome,
    fragments: Iterable[tuple[SequenceRecord, ...]],
    min_mapq: int,
    dropped: Counter[str],
) -> Iterator[Fragment]:
    """Yield the reads that align well, and count the others in `dropped` by reason."""
    short, buffer = _index(reference, "sr"), mappy.ThreadBuffer()
    for records in fragments:
        is_long = len(records) == 1 and len(records[0]) > _LONGEST_SHORT_READ
        aligner = _index(reference, "map-ont") if is_long else short
        name = fragment_name(records[0])
        best: dict[int, mappy.Alignment] = {}
        for hit in aligner.map(*(record.sequence for record in records), name=name, buf=buffer):
            if hit.is_primary:  # Later primary hits of a read are its supplementary ones.
                best.setdefault(hit.read_num, hit)
        kept = [_read(records[n - 1], hit, name) for n, hit in best.items() if hit.mapq >= min_mapq]
        if len(kept) < len(records):
            dropped["unmapped"] += len(records) - len(best)
            dropped["low_mapq"] += len(best) - len(kept)
        if kept:
            yield (kept[0],) if len(kept) == 1 else (kept[0], kept[1])


def _read(record: SequenceRecord, hit: mappy.Alignment, name: str) -> Read:
    reverse = hit.strand < 0
    start, end = hit.q_st, hit.q_en
    # mappy reports a second mate's span on its reverse complement, and a first mate's as read.
    if reverse != (hit.read_num == 2):
        start, end = len(record) - end, len(record) - start
    if reverse:
        record = record.reverse_complement()
    qualities = record.qualities or ""
    bases, qualities = record.sequence[start:end], qualities[start:end]
    return Read(int(hit.ctg), hit.r_st, reverse, hit.cigar_str, bases, qualities, name)
