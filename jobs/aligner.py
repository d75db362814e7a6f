"""Aligning assemblies and reads to a reference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from dnaio import SequenceRecord

from lake.formats.fastq import fragment_name
from lake.jobs.minimap import Hit, Index, Mapper
from lake.kernels.allele_counts import Fragment, Read
from lake.kernels.base_calls import Block
from lake.kernels.sequences import Genome, decode, reverse_complement

_LONGEST_SHORT_READ = 1000


@lru_cache(maxsize=2)
def _index(reference: Genome, preset: str) -> Index:
    return Index([decode(reference.contig(n)) for n in range(len(reference.names))], preset)


def align_assembly(reference: Genome, assembly: Genome, min_mapq: int) -> Iterator[Block]:
    # asm20 reaches across a species; asm5 drops the divergent stretches that markers come from.
    index, mapper = _index(reference, "asm20"), Mapper()
    for contig in map(assembly.contig, range(len(assembly.names))):
        for hit in mapper.map(index, [decode(contig)])[0]:
            if hit.mapq >= min_mapq:
                codes = contig[hit.query_start : hit.query_end]
                forward = reverse_complement(codes) if hit.reverse else codes
                yield Block(hit.contig, hit.start, hit.cigar, forward)


def align_reads(
    reference: Genome,
    fragments: Iterable[tuple[SequenceRecord, ...]],
    min_mapq: int,
    dropped: Counter[str],
) -> Iterator[Fragment]:
    """Yield the reads that align well, and count the others in `dropped` by reason."""
    short, mapper = _index(reference, "sr"), Mapper()
    for records in fragments:
        name, index = fragment_name(records[0]), short
        if len(records) == 2:
            records = records[0], records[1].reverse_complement()
        elif len(records[0]) > _LONGEST_SHORT_READ:
            index = _index(reference, "map-ont")
        found = mapper.map(index, [record.sequence.encode() for record in records], name.encode())
        kept = []
        for mate, hits in enumerate(found):
            hit = next((hit for hit in hits if hit.primary), None)
            if hit is None or hit.mapq < min_mapq:
                dropped["unmapped" if hit is None else "low_mapq"] += 1
            else:
                kept.append(_read(records[mate], hit, name, was_flipped=mate == 1))
        if kept:
            yield kept


def _read(record: SequenceRecord, hit: Hit, name: str, was_flipped: bool) -> Read:
    aligned = record[hit.query_start : hit.query_end]
    if hit.reverse:
        aligned = aligned.reverse_complement()
    cigar = "".join(f"{length}{'MID'[operation]}" for length, operation in hit.cigar)
    reverse, qualities = hit.reverse != was_flipped, aligned.qualities or ""
    return Read(hit.contig, hit.start, reverse, cigar, aligned.sequence, qualities, name)
