"""The read path against a plain minimap2 pileup: `python -m benchmarks.read_accuracy`."""

from __future__ import annotations

import itertools
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import dnaio
import numpy as np

from benchmarks import libraries
from benchmarks.measure import STRAINS, require
from benchmarks.pileups import minimap2, pileup_of, without_poor_ends
from lake.formats.fasta import read_reference
from lake.jobs.cli.display import table
from lake.jobs.counting import Pileup, ReadRules
from lake.kernels.sequences import Integers, N

SAME_RULES = ReadRules(duplicates="keep")
"""The plain pileup removes no duplicates."""


class Agreement(NamedTuple):
    kept: float
    """The share of the plain pileup's bases that ours has too, by site, strand and allele."""
    gained: float
    """The bases that only ours has, as a share of the plain pileup's."""
    shift: float
    """Our non-reference share less the plain one, on average over variant sites."""
    distance: float
    """The mean size of that difference."""

    def holds(self) -> bool:
        return self.kept >= 0.99 and self.gained < 0.01 and self.distance < 0.01


def agreement(ours: Pileup, plain: Pileup, sites: Integers | None = None) -> Agreement:
    """Without `sites`, variants are where the plain pileup has 3 or more non-reference bases."""
    codes = plain.reference.codes
    by_strand = np.stack([pileup.tally.counts() for pileup in (ours, plain)])
    counts = by_strand.sum(axis=2)
    depths = counts.sum(axis=2)
    others = depths - counts[:, np.arange(len(codes)), codes % N]
    sites = np.flatnonzero(others[1] >= 3) if sites is None else sites
    sites = sites[(codes[sites] != N) & depths[:, sites].all(axis=0)]
    shifts = np.subtract(*(others[:, sites] / depths[:, sites])) if len(sites) else np.zeros(1)
    shared, total = by_strand.min(axis=0).sum(), depths[1].sum()
    gained = (depths[0].sum() - shared) / total
    return Agreement(shared / total, gained, shifts.mean(), np.abs(shifts).mean())


def simulated(folder: Path, length: int, mates: int, divergence: float, size: int) -> Agreement:
    """The reference's own strain and a divergent one, at 10x each, so that a bias would show."""
    rng = np.random.default_rng([length, mates, round(100 * divergence)])
    genome = libraries.awkward_genome(rng, size)
    contigs = libraries.as_reference(rng, genome)
    strain, sites = libraries.diverge(rng, genome, divergence)
    pairs, insert = 10 * size // length // mates, (2 * length + 30, 0.6 * length)
    library = libraries.mix(
        rng, [libraries.sequence(rng, its, pairs, length, insert) for its in (genome, strain)]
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
        cases = itertools.product((50, 75, 100, 150, 300), (1, 2), (0, 0.01, 0.03, 0.05))
        for length, mates, divergence in cases:
            label = f"{divergence:.0%}, {mates} x {length}"
            results[label] = simulated(Path(name), length, mates, divergence, 200_000)
    records = [
        {"reads": label}
        | {name: f"{value:.4f}" for name, value in result._asdict().items()}
        | {"met": "yes" if result.holds() else "NO"}
        for label, result in results.items()
    ]
    print(table(records))
    sys.exit(0 if all(result.holds() for result in results.values()) else 1)


if __name__ == "__main__":
    main()
