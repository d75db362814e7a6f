"""The read path against a plain minimap2 pileup: `python -m benchmarks.read_accuracy`."""

from __future__ import annotations

import itertools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import dnaio
import numpy as np

import lake
from benchmarks import libraries
from benchmarks.measure import STRAINS, require
from benchmarks.pileups import minimap2, pileup_of, without_poor_ends
from lake.formats.fasta import format_fasta, read_reference
from lake.jobs.cli.display import table
from lake.jobs.counting import Pileup, ReadRules
from lake.jobs.demo.study import write_genome
from lake.kernels.sequences import Codes, Integers, N
from lake.kernels.simulation import mutate

_DIVERGENCES = (0, 0.01, 0.03, 0.05)
SAME_RULES = ReadRules(duplicates="keep")
"""The plain pileup removes no duplicates."""


class Agreement(NamedTuple):
    kept: float
    """The share of the plain pileup's bases that ours has too, by site and allele."""
    gained: float
    """The bases that only ours has, as a share of the plain pileup's."""
    shift: float
    """Our non-reference share less the plain one, on average over variant sites."""
    distance: float
    """The mean size of that difference."""
    share: float
    """The plain pileup's mean non-reference share there."""

    def holds(self) -> bool:
        return self.kept >= 0.99 and self.gained < 0.01 and self.distance < 0.01


def agreement(ours: Pileup, plain: Pileup, sites: Integers | None = None) -> Agreement:
    """Without `sites`, variants are where the plain pileup has 3 or more non-reference bases."""
    codes = plain.reference.codes
    # Not by strand: where mates overlap wholly, minimap2 often maps only one, and so picks it.
    counts = np.stack([pileup.tally.counts().sum(axis=1) for pileup in (ours, plain)])
    depths = counts.sum(axis=2)
    others = depths - counts[:, np.arange(len(codes)), codes % N]
    sites = np.flatnonzero(others[1] >= 3) if sites is None else sites
    sites = sites[(codes[sites] != N) & depths[:, sites].all(axis=0)]
    shares = others[:, sites] / depths[:, sites] if len(sites) else np.zeros((2, 1))
    shifts = shares[0] - shares[1]
    shared, total = counts.min(axis=0).sum(), depths[1].sum()
    gained = (depths[0].sum() - shared) / total
    return Agreement(shared / total, gained, shifts.mean(), np.abs(shifts).mean(), shares[1].mean())


def simulated(
    folder: Path, length: int, mates: int, divergence: float, size: int, insert: int = 0
) -> Agreement:
    """The reference's own strain and a divergent one, at 10x each, so that a bias would show.

    Fragments are 30 bases longer than two reads on average, unless `insert` is given.
    """
    rng = np.random.default_rng([length, mates, round(100 * divergence)])
    genome = libraries.awkward_genome(rng, size)
    contigs = libraries.as_reference(rng, genome)
    strain, sites = libraries.diverge(rng, genome, divergence)
    pairs = 10 * size // length // mates
    sizes = (insert, insert / 5) if insert else (2 * length + 30, 0.6 * length)
    library = libraries.mix(
        rng, [libraries.sequence(rng, its, pairs, length, sizes) for its in (genome, strain)]
    )
    raw = libraries.write_library(folder / "raw", library, mates)
    cut = libraries.write_library(folder / "cut", library, mates, cut=True)
    plain = pileup_of(contigs, minimap2(contigs, list(map(without_poor_ends, cut))))
    return agreement(pileup_of(contigs, *raw, rules=SAME_RULES), plain, sites)


def real(reads: Path, folder: Path, mates: int, count: int | None = None) -> Agreement:
    contigs = read_reference(str(reads / "gut_contigs.fasta.gz"))
    files = gut_pairs(reads, folder, count)[:mates]
    plain = pileup_of(contigs, minimap2(contigs, list(map(without_poor_ends, files))))
    return agreement(pileup_of(contigs, *files, rules=SAME_RULES), plain)


def clade_abundances(
    folder: Path, lengths: Sequence[int], size: int, scheduler: str | None = None
) -> list[float]:
    """How far each call from FASTQ is from the call on minimap2's alignments of the same reads.

    Four species have three lineages each, and are 0, 1, 3 and 5% from their references.
    """
    rng, opened = np.random.default_rng(0), lake.open(folder / "lake")
    contigs = []
    strains: list[tuple[Codes, int]] = []
    for divergence in _DIVERGENCES:
        name, genome = f"sp{divergence}", libraries.awkward_genome(rng, size)
        own = [(f"{name}{n}", letters) for n, letters in libraries.as_reference(rng, genome)]
        (fasta := folder / f"{name}.fasta").write_bytes(format_fasta(own))
        ancestor, _ = libraries.diverge(rng, genome, divergence)
        lineages = [mutate(rng, ancestor, 300) for _ in range(3)]
        isolates = [
            write_genome(folder / f"{name}_{number}.fna", mutate(rng, lineage, 5))
            for number, lineage in enumerate(lineages * 3)
        ]
        opened.add_reference(name, fasta, isolates)
        contigs += own
        strains += zip(lineages, (2, 6, 12), strict=True)
    for length in lengths:
        insert = 2 * length + 30, 0.6 * length
        parts = [
            libraries.sequence(rng, codes, depth * size // length // 2, length, insert)
            for codes, depth in strains
        ]
        library = libraries.mix(rng, parts)
        opened.add_samples("ours", libraries.write_library(folder / f"s{length}", library))
        cut = libraries.write_library(folder / f"cut{length}", library, cut=True)
        sam = minimap2(contigs, list(map(without_poor_ends, cut)))
        opened.add_samples("plain", sam.rename(folder / f"s{length}.sam"))
    opened.refresh(scheduler=scheduler)
    query = """select max(abundance) - min(abundance) from clade_calls
        group by sample_id, reference, clade having count(*) = 2 and max(abundance) > 0"""
    return [difference for (difference,) in opened.sql(query).fetchall()]


def gut_pairs(reads: Path, folder: Path, count: int | None = None) -> list[Path]:
    """The two files of real reads are out of step, so pair them by name."""
    by_name = []
    for mate in (1, 2):
        with dnaio.open(reads / f"gut_R{mate}.fastq.gz") as reader:
            by_name.append({record.id: record for record in reader})
    paths = [folder / f"gut_R{mate}.fastq" for mate in (1, 2)]
    names = sorted(by_name[0].keys() & by_name[1].keys())[:count]
    for path, records in zip(paths, by_name, strict=True):
        path.write_bytes(b"".join(records[name].fastq_bytes() for name in names))
    return paths


def main() -> None:
    require("minimap2")
    results = {}
    with tempfile.TemporaryDirectory() as name:
        for mates in (1, 2):
            results[f"gut, {mates} x 150"] = real(STRAINS.parent / "reads", Path(name), mates)
        cases = itertools.product((50, 75, 100, 150, 300), (1, 2), _DIVERGENCES)
        for length, mates, divergence in cases:
            label = f"{divergence:.0%}, {mates} x {length}"
            results[label] = simulated(Path(name), length, mates, divergence, 200_000)
        for insert, divergence in itertools.product((60, 90, 150), _DIVERGENCES):
            label = f"{divergence:.0%}, 2 x 150 of {insert}"
            results[label] = simulated(Path(name), 150, 2, divergence, 200_000, insert)
        calls = clade_abundances(Path(name), (50, 100, 150, 300), 200_000)
    records = [
        {"reads": label}
        | {name: f"{value:.4f}" for name, value in result._asdict().items()}
        | {"met": "yes" if result.holds() else "NO"}
        for label, result in results.items()
    ]
    print(table(records))
    print(f"{len(calls)} clade abundances differ by {max(calls):.4f} at most")
    sys.exit(0 if max(calls) < 0.01 and all(result.holds() for result in results.values()) else 1)


if __name__ == "__main__":
    main()
