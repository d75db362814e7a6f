"""Aligning assemblies and reads to a reference."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from lake.jobs.minimap import Index, map_reads, map_sequence
from lake.kernels.base_calls import Block
from lake.kernels.placement import place, target_of
from lake.kernels.reads import (
    ABSENT,
    LONGEST_SHORT_READ,
    TOO_SHORT,
    UNDECIDED,
    Alignments,
    Bytes,
    Reads,
    Rows,
    unaligned,
)
from lake.kernels.sequences import Codes, Genome, decode, reverse_complement

_ERROR_RATES = 10 ** (np.arange(256) / -10)
_MOST_HIFI_ERRORS = 0.005


def _index(genome: Genome, preset: str) -> Index:
    return Index([decode(genome.contig(n)) for n in range(len(genome.names))], preset)


@lru_cache(maxsize=1)
def _assembly_index(reference: Genome) -> Index:
    # asm20 reaches across a species; asm5 drops the divergent stretches that markers come from.
    return _index(reference, "asm20")


def align_assembly(reference: Genome, assembly: Genome, min_mapq: int) -> Iterator[Block]:
    index = _assembly_index(reference)
    for contig in map(assembly.contig, range(len(assembly.names))):
        for hit in map_sequence(index, decode(contig)):
            if hit.mapq >= min_mapq:
                codes = contig[hit.query_start : hit.query_end]
                forward = reverse_complement(codes) if hit.reverse else codes
                yield Block(hit.contig, hit.start, hit.cigar, forward)


class ReadAligner:
    """Places each read on the one of its references that it fits best.

    Its indexes are built when a read first needs them, and any number of threads can share them.
    """

    def __init__(self, references: Sequence[Genome]) -> None:
        self.references = references
        self.joined = Genome.joined(references)
        """Alignments have its contigs' numbers."""
        self._indexes: dict[str, Index] = {}
        self._building = threading.Lock()

    def align(self, reads: Reads, matches: Rows, shortest: int, min_mapq: int) -> Alignments:
        """Align reads that have seeds here: the plain ones directly, the others by minimap2."""
        batch = unaligned(reads, np.ascontiguousarray(matches["reverse"]))
        short = place(batch, matches, self._target, self.joined.bounds, shortest, min_mapq)
        batch = self.align_undecided(batch, min_mapq)
        batch.rows["fate"][short] = TOO_SHORT
        return batch

    def align_long(self, reads: Reads, min_mapq: int) -> Alignments:
        """Align reads of a long-read run, however short some are."""
        batch = unaligned(reads, np.zeros(reads.spans.shape, bool))
        return self.align_undecided(batch, min_mapq, longest_short=0)

    def align_undecided(
        self, batch: Alignments, min_mapq: int, longest_short: int = LONGEST_SHORT_READ
    ) -> Alignments:
        fates, lengths = batch.rows["fate"], batch.rows["length"]
        undecided = (fates[:, 0] == UNDECIDED) | (fates[:, 1] == UNDECIDED)
        long = undecided & (lengths[:, 0] > longest_short) & (fates[:, 1] == ABSENT)
        accurate = np.zeros_like(long)
        for fragment in np.flatnonzero(long):
            at = batch.rows["at"][fragment, 0]
            accurate[fragment] = _is_hifi(batch.qualities[at : at + lengths[fragment, 0]])
        presets = {"sr": undecided & ~long, "map-ont": long & ~accurate, "map-hifi": accurate}
        for preset, chosen in presets.items():
            if chosen.any():
                batch = map_reads(self._index(preset), batch, np.flatnonzero(chosen), min_mapq)
        return batch

    @cached_property
    def _target(self) -> Codes:
        return target_of(self.joined)

    def _index(self, preset: str) -> Index:
        with self._building:
            if preset not in self._indexes:
                self._indexes[preset] = _index(self.joined, preset)
            return self._indexes[preset]


def _is_hifi(qualities: Bytes) -> bool:
    """One quality throughout is a stand-in, as in SRA Lite, and the read may be of any kind."""
    shares = np.bincount(qualities, minlength=len(_ERROR_RATES)) / len(qualities)
    return bool(shares.max() < 1 and shares @ _ERROR_RATES <= _MOST_HIFI_ERRORS)
