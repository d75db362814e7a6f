"""Aligning assemblies and reads to a reference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from dnaio import SequenceRecord

from lake.formats.fastq import fragment_name
from lake.jobs.minimap import Hit, Index, Mapper
from lake.kernels.allele_counts import Fragment, Read
from lake.kernels.base_calls import Block
from lake.kernels.sequences import Genome, decode, reverse_complement

Records = tuple[SequenceRecord, ...]
"""A read, or two mates, as they were sequenced."""

_LONGEST_SHORT_READ = 1000
_SHRED_LENGTH, _SHRED_STEP = 300, 150


def _index(references: Sequence[Genome], preset: str) -> Index:
    return Index([decode(g.contig(n)) for g in references for n in range(len(g.names))], preset)


@lru_cache(maxsize=1)
def _assembly_index(reference: Genome) -> Index:
    # asm20 reaches across a species; asm5 drops the divergent stretches that markers come from.
    return _index([reference], "asm20")


def align_assembly(reference: Genome, assembly: Genome, min_mapq: int) -> Iterator[Block]:
    index, mapper = _assembly_index(reference), Mapper()
    for contig in map(assembly.contig, range(len(assembly.names))):
        for hit in mapper.map(index, [decode(contig)])[0]:
            if hit.mapq >= min_mapq:
                codes = contig[hit.query_start : hit.query_end]
                forward = reverse_complement(codes) if hit.reverse else codes
                yield Block(hit.contig, hit.start, hit.cigar, forward)


class ReadAligner:
    """Places each read on the one of its references that it fits best."""

    def __init__(self, references: Sequence[Genome]) -> None:
        self.references = references
        self._contigs = [(g, number) for g in references for number in range(len(g.names))]
        self._indexes: dict[str, Index] = {}

    def align(
        self, fragments: Iterable[Records]
    ) -> Iterator[tuple[Genome, list[tuple[Read, int]]]]:
        """Yield a fragment's reads on each reference that has any, with their mapping qualities."""
        mapper = Mapper()
        for records in fragments:
            name, preset = fragment_name(records[0]), "sr"
            if len(records) == 2:
                records = records[0], records[1].reverse_complement()
            elif len(records[0]) > _LONGEST_SHORT_READ:
                preset = "map-ont"
            if preset not in self._indexes:
                self._indexes[preset] = _index(self.references, preset)
            sequences = [record.sequence.encode() for record in records]
            placed: dict[Genome, list[tuple[Read, int]]] = {}
            for mate, hits in enumerate(
                mapper.map(self._indexes[preset], sequences, name.encode())
            ):
                if hit := next((hit for hit in hits if hit.primary), None):
                    reference, contig = self._contigs[hit.contig]
                    read = _read(records[mate], hit, contig, name, was_flipped=mate == 1)
                    placed.setdefault(reference, []).append((read, hit.mapq))
            yield from placed.items()


def shred(assembly: Genome) -> Iterator[Records]:
    """Overlapping pieces, each as long as a pair of reads, to show where its reads would align."""
    for contig in map(assembly.contig, range(len(assembly.names))):
        letters = decode(contig).decode()
        for start in range(0, max(len(letters) - _SHRED_STEP, 1), _SHRED_STEP):
            piece = letters[start : start + _SHRED_LENGTH]
            yield (SequenceRecord(str(start), piece, "I" * len(piece)),)


def unaligned(fragment: Fragment) -> Records:
    records = (SequenceRecord(read.name, read.sequence, read.qualities) for read in fragment)
    return tuple(
        record.reverse_complement() if read.reverse else record
        for read, record in zip(fragment, records, strict=True)
    )


def _read(record: SequenceRecord, hit: Hit, contig: int, name: str, was_flipped: bool) -> Read:
    aligned = record[hit.query_start : hit.query_end]
    if hit.reverse:
        aligned = aligned.reverse_complement()
    cigar = "".join(f"{length}{'MID'[operation]}" for length, operation in hit.cigar)
    reverse, qualities = hit.reverse != was_flipped, aligned.qualities or ""
    return Read(contig, hit.start, reverse, cigar, aligned.sequence, qualities, name)
