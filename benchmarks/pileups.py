"""Pileups without a lake: ours from any file, and a plain one by the minimap2 command."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path

import dnaio
from cutadapt.qualtrim import quality_trim_index

from lake.formats import alignments
from lake.formats.fasta import Contigs, format_fasta
from lake.jobs.aligner import ReadAligner
from lake.jobs.counting import Counting, Group, Pileup, ReadRules
from lake.jobs.read_indexes import Indexes
from lake.kernels.sequences import Genome

_DEFAULTS = ReadRules()


def pileups_of(
    groups: Sequence[Sequence[Contigs]], files: Sequence[object], rules: ReadRules = _DEFAULTS
) -> list[Pileup]:
    """Count one run on each reference of each group."""
    genomes = [list(map(Genome.from_contigs, group)) for group in groups]
    indexes = Indexes({(str(number),): ReadAligner(its) for number, its in enumerate(genomes)})
    wanted = [Group(a, list(map(Pileup, a.references))) for a in indexes.aligners.values()]
    counting, uris = Counting(wanted, rules, indexes.seeds), list(map(str, files))
    pileups = [pileup for group in wanted for pileup in group.spans]
    if uris[0].removesuffix(".gz").endswith(alignments.ENDINGS):
        texts = (contigs for group in groups for contigs in group)
        counting.add_alignments(
            uris[0], {p.reference: text for p, text in zip(pileups, texts, strict=True)}, []
        )
    else:
        counting.add_fastq(*uris)
    for pileup in pileups:
        if pileup.refusal:
            raise pileup.refusal
        pileup.reads["unmapped"] = counting.total_reads - pileup.reads.total()
    return pileups


def pileup_of(contigs: Contigs, *files: object, rules: ReadRules = _DEFAULTS) -> Pileup:
    return pileups_of([[contigs]], files, rules)[0]


def without_poor_ends(path: Path) -> Path:
    """A copy of a FASTQ with quality 0 at the ends that `cutadapt -q 15,15` would cut."""
    copy = path.with_name(f"masked_{path.name.removesuffix('.gz')}")
    with dnaio.open(path) as reader, dnaio.open(copy, mode="w") as writer:
        for record in reader:
            marks = record.qualities or ""
            start, stop = quality_trim_index(marks, 15, 15)
            record.qualities = ("!" * start + marks[start:stop]).ljust(len(marks), "!")
            writer.write(record)
    return copy


def minimap2(contigs: Contigs, files: Sequence[Path], preset: str = "sr") -> Path:
    """Align every read with the minimap2 command, to a SAM beside the reads."""
    fasta, sam = (files[0].with_name(f"{files[0].name}.{ending}") for ending in ("fa", "sam"))
    fasta.write_bytes(format_fasta(contigs))
    command: list[str | Path] = ["minimap2", "-t1", "-ax", preset, "-o", sam, fasta, *files]
    subprocess.run(command, check=True, capture_output=True)
    return sam
