"""Streaming one sample's runs into base counts on one reference."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lake.errors import InputError
from lake.formats import alignments
from lake.formats.fasta import Contigs, format_fasta
from lake.formats.fastq import read_fragments
from lake.jobs.aligned_reads import select_reads
from lake.jobs.aligner import align_reads
from lake.kernels.allele_counts import Fragment, count_fragments, empty_counts, tally_matches
from lake.kernels.sequences import Genome

_BATCH_BASES = 2_000_000
# Strains, and even misplaced reads of other genera, match far better than this. Reads that were
# aligned to another sequence of the same name and length miss at three bases in four.
_MOST_MISMATCHES, _LEAST_BASES_TO_JUDGE = 0.3, 1000


@dataclass(frozen=True)
class ReadRules:
    min_mapq: int = 30
    min_base_quality: int = 13


class Pileup:
    """Memory depends on the reference's length alone, however many reads are added."""

    def __init__(self, reference: Genome, rules: ReadRules) -> None:
        self.counts = empty_counts(reference)
        self.reads: Counter[str] = Counter()
        """Reads that were kept, and those that were dropped by reason."""
        self.aligned_bases = 0
        self._reference, self._rules = reference, rules

    def add_fastq(self, first: str, second: str | None = None) -> None:
        fragments = read_fragments(first, second)
        self._add(align_reads(self._reference, fragments, self._rules.min_mapq, self.reads))

    def add_alignments(self, uri: str, contigs: Contigs, other_contigs: Contigs) -> None:
        """Add a BAM, CRAM or SAM that was aligned to `contigs`, and perhaps to others."""
        before = tally_matches(self.counts, self._reference.codes)
        with tempfile.TemporaryDirectory() as folder:
            fasta = Path(folder, "reference.fasta")
            fasta.write_bytes(format_fasta((dict(other_contigs) | dict(contigs)).items()))
            with alignments.open_alignments(uri, str(fasta)) as file:
                header = alignments.header_in(file)
                if why := alignments.mismatch(header, alignments.header_of(contigs)):
                    raise InputError(f"{uri}: aligned to another reference; {why}")
                self._add(
                    select_reads(file, uri, self._reference, self._rules.min_mapq, self.reads)
                )
        after = tally_matches(self.counts, self._reference.codes)
        matches, total = after[0] - before[0], after[1] - before[1]
        if total >= _LEAST_BASES_TO_JUDGE and 1 - matches / total > _MOST_MISMATCHES:
            raise InputError(
                f"{uri}: aligned to another reference; its contigs have the right names and "
                f"lengths, but {1 - matches / total:.0%} of its bases differ"
            )

    def _add(self, fragments: Iterable[Fragment]) -> None:
        batch: list[Fragment] = []
        bases = 0
        for fragment in fragments:
            batch.append(fragment)
            # Each read also costs some hundred bytes of Python objects.
            bases += (len(fragment[0].sequence) + 100) * len(fragment)
            if bases >= _BATCH_BASES:
                self._count(batch)
                batch, bases = [], 0
        self._count(batch)

    def _count(self, batch: Sequence[Fragment]) -> None:
        quality = self._rules.min_base_quality
        self.aligned_bases += count_fragments(self.counts, self._reference, batch, quality)
        self.reads["kept"] += sum(map(len, batch))
