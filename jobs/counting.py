"""Streaming one sample's runs into base counts on any number of references, in one pass."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam

from lake.errors import InputError
from lake.formats import alignments
from lake.formats.fasta import Contigs, format_fasta
from lake.formats.fastq import read_fragments
from lake.jobs.aligned_reads import select_reads
from lake.jobs.aligner import ReadAligner, Records, unaligned
from lake.kernels.allele_counts import Fragment, count_fragments, empty_counts, tally_matches
from lake.kernels.sequences import Genome

_BATCH_BASES = 2_000_000
# Strains, and even misplaced reads of other genera, match far better than this. Reads that were
# aligned to another sequence of the same name and length miss at three bases in four.
_MOST_MISMATCHES, _LEAST_BASES_TO_JUDGE = 0.3, 1000
_OPERATION = re.compile(r"(\d+)([MIDN=X])")


@dataclass(frozen=True)
class ReadRules:
    min_mapq: int = 30
    min_base_quality: int = 13


class Pileup:
    """The counts on one reference. Their memory does not grow with the reads."""

    def __init__(self, reference: Genome, with_indels: bool = False) -> None:
        self.reference = reference
        self.counts = empty_counts(reference)
        self.indels = np.zeros((2, len(reference) + 1), np.int32) if with_indels else None
        """How many fragments have an indel that starts, and one that ends, before each site."""
        self.reads: Counter[str] = Counter()
        """Reads that aligned here: those that were kept, and the dropped ones by reason."""
        self.aligned_bases = 0
        self.refusal: InputError | None = None
        """Set if a file turned out to be aligned to another reference."""

    def add(self, fragments: Sequence[Fragment], min_quality: int) -> None:
        self.aligned_bases += count_fragments(self.counts, self.reference, fragments, min_quality)
        self.reads["kept"] += sum(map(len, fragments))
        if self.indels is not None:
            for fragment in fragments:
                for start, end in self._indels_of(fragment):
                    self.indels[0, start] += 1
                    self.indels[1, end] += 1

    def _indels_of(self, fragment: Fragment) -> set[tuple[int, int]]:
        found = set()
        for read in fragment:
            if "I" in read.cigar or "D" in read.cigar:
                first, last = self.reference.bounds[read.contig : read.contig + 2]
                site = min(first + read.start, last)
                for length, operation in _OPERATION.findall(read.cigar):
                    end = site if operation == "I" else min(site + int(length), last)
                    if operation in "ID":
                        found.add((site, end))
                    site = end
        return found


Group = tuple[ReadAligner, Sequence[Pileup]]
"""References that compete for reads, and the pileups that are wanted on some of them."""


class Counting:
    """Each group sees every read, so no pileup depends on the references outside its group."""

    def __init__(self, groups: Sequence[Group], rules: ReadRules) -> None:
        self.total_reads = 0
        self._groups, self._rules = groups, rules
        self._waiting: dict[Pileup, list[Fragment]] = defaultdict(list)
        self._waiting_bases = 0

    def add_fastq(self, first: str, second: str | None = None) -> None:
        self.add_unaligned(read_fragments(first, second))

    def add_unaligned(self, fragments: Iterable[Records]) -> None:
        stream = iter(fragments)
        while batch := list(itertools.islice(stream, 200)):
            self.total_reads += sum(map(len, batch))
            for group in self._groups:
                self._align(group, batch)
        self._flush()

    def add_alignments(
        self, uri: str, contigs: Mapping[Genome, Contigs], other_contigs: Contigs
    ) -> None:
        """Add a BAM, CRAM or SAM. `contigs` has the text of each pileup's reference."""
        pileups = [pileup for _, its_pileups in self._groups for pileup in its_pileups]
        before = [tally_matches(pileup.counts, pileup.reference.codes) for pileup in pileups]
        with tempfile.TemporaryDirectory() as folder:
            fasta = Path(folder, "reference.fasta")
            known = dict(itertools.chain(other_contigs, *contigs.values()))
            fasta.write_bytes(format_fasta(known.items()))
            with alignments.open_alignments(uri, str(fasta)) as file:
                header = alignments.header_in(file)
                for pileup in pileups:
                    wanted = alignments.header_of(contigs[pileup.reference])
                    if why := alignments.mismatch(header, wanted):
                        raise InputError(f"{uri}: aligned to another reference; {why}")
                self._add_file(file, uri)
        for pileup, (matched, counted) in zip(pileups, before, strict=True):
            matches, total = tally_matches(pileup.counts, pileup.reference.codes)
            differing = 1 - (matches - matched) / max(total - counted, 1)
            if total - counted >= _LEAST_BASES_TO_JUDGE and differing > _MOST_MISMATCHES:
                pileup.refusal = InputError(
                    f"{uri}: aligned to another reference; its contigs have the right names and "
                    f"lengths, but {differing:.0%} of its bases differ"
                )

    def _add_file(self, file: pysam.AlignmentFile, uri: str) -> None:
        # By the file's contig numbers: the pileups that take its word, and those that cannot.
        direct: dict[int, list[tuple[Pileup, int]]] = defaultdict(list)
        realigned: dict[int, list[Group]] = defaultdict(list)
        owners: dict[int, list[Pileup]] = defaultdict(list)
        for group in self._groups:
            aligner, pileups = group
            names = [name for reference in aligner.references for name in reference.names]
            # Reads of a relative that the file's aligner lacked would pass for this species'.
            competed = len(set(names) & set(file.references)) == len(names)
            if not competed:
                for target in {*map(file.get_tid, names)} - {-1}:
                    realigned[target].append(group)
            for pileup in pileups:
                for contig, name in enumerate(pileup.reference.names):
                    owners[file.get_tid(name)].append(pileup)
                    if competed:
                        direct[file.get_tid(name)].append((pileup, contig))

        dropped: Counter[tuple[int, str]] = Counter()
        wanted = direct.keys() | realigned.keys()
        for fragment in select_reads(file, uri, wanted, self._rules.min_mapq, dropped):
            self.total_reads += len(fragment)
            target = fragment[0].contig
            for pileup, contig in direct[target]:
                moved = (
                    fragment if contig == target else [r._replace(contig=contig) for r in fragment]
                )
                self._queue(pileup, moved)
            for group in realigned[target]:
                self._align(group, [unaligned(fragment)])
        self._flush()
        self.total_reads += dropped.total()
        for (target, reason), count in dropped.items():
            for pileup in owners[target] if reason != "unmapped" else ():
                pileup.reads[reason] += count

    def _align(self, group: Group, fragments: Iterable[Records]) -> None:
        aligner, pileups = group
        for reference, placed in aligner.align(fragments):
            kept = [read for read, mapq in placed if mapq >= self._rules.min_mapq]
            for pileup in pileups:
                if pileup.reference is reference:
                    pileup.reads["low_mapq"] += len(placed) - len(kept)
                    if kept:
                        self._queue(pileup, kept)

    def _queue(self, pileup: Pileup, fragment: Fragment) -> None:
        self._waiting[pileup].append(fragment)
        # Each read also costs some hundred bytes of Python objects.
        self._waiting_bases += (len(fragment[0].sequence) + 100) * len(fragment)
        if self._waiting_bases >= _BATCH_BASES:
            self._flush()

    def _flush(self) -> None:
        for pileup, fragments in self._waiting.items():
            pileup.add(fragments, self._rules.min_base_quality)
        self._waiting.clear()
        self._waiting_bases = 0
