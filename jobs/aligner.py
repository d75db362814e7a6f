"""Aligning assemblies and reads to a reference with minimap2."""

from __future__ import annotations

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import mappy
from dnaio import SequenceRecord

from lake.formats.fasta import format_fasta
from lake.formats.fastq import fragment_name
from lake.kernels.allele_counts import Fragment, Read
from lake.kernels.base_calls import Block
from lake.kernels.sequences import Genome, decode, reverse_complement

_LONGEST_SHORT_READ = 1000
_MAX_INSERT = 800  # As in minimap2's short-read preset.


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
        hits = aligner.map(*(record.sequence for record in records), name=name, buf=buffer)
        best = _representatives([hit for hit in hits if hit.is_primary])
        kept = [_read(records[hit.read_num - 1], hit, name) for hit in best if hit.mapq >= min_mapq]
        if len(kept) < len(records):
            dropped["unmapped"] += len(records) - len(best)
            dropped["low_mapq"] += len(best) - len(kept)
        if kept:
            yield (kept[0],) if len(kept) == 1 else (kept[0], kept[1])


def _representatives(hits: list[mappy.Alignment]) -> Sequence[mappy.Alignment]:
    """One hit for each mate. Of a split read's parts, that is the one beside its mate, or the best.

    The others are what a BAM would call supplementary.
    """
    if len(hits) < 2 or (len(hits) == 2 and hits[0].read_num != hits[1].read_num):
        return hits
    mates = [mine for number in (1, 2) if (mine := [h for h in hits if h.read_num == number])]
    for one, two in itertools.product(*mates) if len(mates) == 2 else ():
        if (
            one.ctg == two.ctg
            and one.strand != two.strand
            and abs(one.r_st - two.r_st) < _MAX_INSERT
        ):
            return one, two
    return [mine[0] for mine in mates]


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
