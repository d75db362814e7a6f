"""Streaming one sample's runs into base counts on any number of references, in one pass."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lake.errors import InputError
from lake.formats import alignments, bam, fastq
from lake.formats.bam_records import CorruptRecord
from lake.formats.fasta import Contigs
from lake.jobs.aligner import ReadAligner
from lake.kernels.allele_counts import count_fragments
from lake.kernels.duplicates import SeenFragments
from lake.kernels.indel_counts import count_indels
from lake.kernels.reads import (
    FATES,
    KEPT,
    TOO_SHORT,
    UNDECIDED,
    UNMAPPED,
    Alignments,
    Reads,
    shred,
)
from lake.kernels.seeds import Claims, SeedIndex, find_claims
from lake.kernels.sequences import Genome, Integers
from lake.kernels.tallies import Tally
from lake.kernels.trimming import survey, trim

# Strains, and even misplaced reads of other genera, match far better than this. Reads that were
# aligned to another sequence of the same name and length miss at three bases in four.
_MOST_MISMATCHES, _LEAST_BASES_TO_JUDGE = 0.3, 1000


@dataclass(frozen=True)
class ReadRules:
    min_mapq: int = 30
    min_base_quality: int = 13
    trim_quality: int = 15
    min_length: int = 25
    duplicates: Literal["remove", "keep"] = "remove"


class Pileup:
    """The counts on one reference. Their memory does not grow with the reads."""

    def __init__(self, reference: Genome, with_indels: bool = False) -> None:
        self.reference = reference
        self.tally = Tally(reference.codes)
        self.indels = np.zeros((2, len(reference) + 1), np.int32) if with_indels else None
        """How many fragments have an indel that starts, and one that ends, before each site."""
        self.seen = SeenFragments(len(reference))
        self.reads: Counter[str] = Counter()
        """Reads of this reference: those that were kept, and the dropped ones by reason."""
        self.refusal: InputError | None = None
        """Set if a file turned out to be aligned to another reference."""

    def spans(self, numbers: Sequence[int], count: int) -> Integers:
        """[2, count + 1] The sites that each contig spans, where its own have these `numbers`.

        Any other contig starts at -1, as does the last, which stands for contig -1.
        """
        spans = np.full((2, count + 1), -1)
        spans[:, numbers] = self.reference.bounds[:-1], self.reference.bounds[1:]
        return spans

    def add(self, batch: Alignments, spans: Integers, min_quality: int) -> None:
        fates = batch.rows["fate"]
        own = (spans[0].take(batch.rows["contig"]) >= 0) | (fates == TOO_SHORT)
        found = np.bincount(fates[own], minlength=UNMAPPED)[:UNMAPPED]
        self.reads.update(dict(zip(FATES, found.tolist(), strict=False)))
        if found[KEPT]:
            count_fragments(self.tally, batch, spans[0], spans[1], min_quality)
            if self.indels is not None:
                count_indels(self.indels, batch, spans[0], spans[1])


class Group:
    """References that compete for reads, and the pileups that are wanted on some of them."""

    def __init__(self, aligner: ReadAligner, pileups: Sequence[Pileup]) -> None:
        self.aligner = aligner
        firsts = np.cumsum([0, *(len(reference.names) for reference in aligner.references)])
        self.spans: dict[Pileup, Integers] = {}
        """Of each pileup, by the aligner's contig numbers."""
        for pileup in pileups:
            place = aligner.references.index(pileup.reference)
            self.spans[pileup] = pileup.spans(range(*firsts[place : place + 2]), firsts[-1])


class Counting:
    """Each group sees every read, so no pileup depends on the references outside its group."""

    def __init__(
        self,
        groups: Sequence[Group],
        rules: ReadRules,
        seeds: Callable[[], tuple[SeedIndex, Sequence[ReadAligner]]],
    ) -> None:
        """`seeds` gives an index of these groups and maybe others, and all of them in its order."""
        self.total_reads = 0
        self._groups = {group.aligner: group for group in groups}
        self._rules, self._seeds = rules, seeds

    def add_fastq(self, first: str, second: str | None = None) -> None:
        rules, run = self._rules, None
        # Quality 0 is the mark of what has been trimmed.
        min_quality = max(rules.min_base_quality, rules.trim_quality > 0)
        for reads in fastq.read_batches(first, second):
            run = run or survey(reads)
            self.total_reads += int(np.count_nonzero(reads.spans["length"] >= 0))
            for group, its, claims in self._claimed(reads._replace(zero=run.zero)):
                if run.long:
                    batch = group.aligner.align_long(its, rules.min_mapq)
                else:
                    batch = self._align(group, trim(its, rules.trim_quality, run), claims)
                for pileup, spans in group.spans.items():
                    if rules.duplicates == "remove" and not run.long:
                        pileup.seen.mark(batch, spans[0])
                    pileup.add(batch, spans, min_quality)

    def add_assembly(self, assembly: Genome) -> None:
        for reads in shred(assembly):
            for group, its, claims in self._claimed(reads):
                batch = self._align(group, its, claims)
                for pileup, spans in group.spans.items():
                    pileup.add(batch, spans, self._rules.min_base_quality)

    def add_alignments(
        self, uri: str, contigs: Mapping[Genome, Contigs], other_contigs: Contigs
    ) -> None:
        """Add a BAM, CRAM or SAM. `contigs` has the text of each pileup's reference."""
        pileups = [pileup for group in self._groups.values() for pileup in group.spans]
        header = alignments.read_header(uri)
        for pileup in pileups:
            if why := alignments.mismatch(header, alignments.header_of(contigs[pileup.reference])):
                raise InputError(f"{uri}: aligned to another reference; {why}")
        before = [pileup.tally.matches() for pileup in pileups]
        known = list(dict(itertools.chain(other_contigs, *contigs.values())).items())
        try:
            self._add_records(uri, {name: number for number, name in enumerate(header)}, known)
        except CorruptRecord as error:
            raise InputError(f"{uri}: truncated or corrupt; a record is not valid BAM") from error
        for pileup, (matched, counted) in zip(pileups, before, strict=True):
            matches, total = pileup.tally.matches()
            differing = 1 - (matches - matched) / max(total - counted, 1)
            if total - counted >= _LEAST_BASES_TO_JUDGE and differing > _MOST_MISMATCHES:
                pileup.refusal = InputError(
                    f"{uri}: aligned to another reference; its contigs have the right names and "
                    f"lengths, but {differing:.0%} of its bases differ"
                )

    def _claimed(self, reads: Reads) -> list[tuple[Group, Reads, Claims]]:
        index, aligners = self._seeds()
        return [
            (group, reads._replace(spans=reads.spans.take(claims.fragments, axis=0)), claims)
            for number, claims in find_claims(index, reads).items()
            if (group := self._groups.get(aligners[number]))
        ]

    def _align(self, group: Group, reads: Reads, claims: Claims) -> Alignments:
        rules = self._rules
        return group.aligner.align(reads, claims.matches, rules.min_length, rules.min_mapq)

    def _add_records(self, uri: str, numbers: Mapping[str, int], contigs: Contigs) -> None:
        rules = self._rules
        in_file = {
            pileup: pileup.spans([numbers[name] for name in pileup.reference.names], len(numbers))
            for group in self._groups.values()
            for pileup in group.spans
        }
        # Reads of a relative that the file's aligner lacked would pass for this species'.
        realigned, wanted = {}, np.zeros(len(numbers) + 1, bool)
        for group in self._groups.values():
            names = group.aligner.joined.names
            its = np.zeros_like(wanted)
            its[[numbers[name] for name in names if name in numbers]] = True
            wanted |= its
            if its.sum() < len(names):
                realigned[group] = its
        fragments = bam.Fragments(wanted[:-1], rules.min_mapq)
        for batch in fragments.batches(alignments.record_chunks(uri, contigs)):
            for group in self._groups.values():
                if group in realigned:
                    its = realigned[group][batch.rows["contig"][:, 0]]
                    self._realign(group, batch.take(its), in_file)
                else:
                    for pileup in group.spans:
                        pileup.add(batch, in_file[pileup], rules.min_base_quality)
        self.total_reads += fragments.reads

    def _realign(self, group: Group, batch: Alignments, in_file: Mapping[Pileup, Integers]) -> None:
        """The file's word stands for the reads that it drops."""
        batch = batch._replace(bases=batch.bases.copy(), qualities=batch.qualities.copy())
        kept = batch.rows["fate"] == KEPT
        batch.rows["fate"][kept] = UNDECIDED
        for pileup in group.spans:
            pileup.add(batch, in_file[pileup], self._rules.min_base_quality)
        batch.rows["contig"] = -1
        batch = group.aligner.align_undecided(batch, self._rules.min_mapq)
        for pileup, spans in group.spans.items():
            pileup.add(batch, spans, self._rules.min_base_quality)
