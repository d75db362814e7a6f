"""A simulated species and two cohorts, written as the files that a user would have."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from xopen import xopen

from lake.formats.fasta import format_fasta
from lake.kernels.sequences import Codes, decode
from lake.kernels.simulation import evolve, mutate, random_genome, read_pairs

COHORTS = ("north", "south")
LINEAGES = ("alpha", "beta", "gamma", "delta", "epsilon")
PLANTED = "gamma"
"""The lineage that cases carry more often than controls."""
CARRIAGE = {"case": 0.85, "control": 0.15}
NOVEL, NOVEL_RELATIVE_OF, NOVEL_DIVERGENCE = "novel", "epsilon", 0.5
"""A lineage with no isolate, which left epsilon's branch halfway along."""

_BRANCHES = {
    "alpha+beta": (None, 400),
    "alpha": ("alpha+beta", 350),
    "beta": ("alpha+beta", 350),
    "gamma+delta": (None, 400),
    "gamma": ("gamma+delta", 350),
    "delta": ("gamma+delta", 350),
    "epsilon+novel": (None, 400),
    "epsilon": ("epsilon+novel", 400),
    NOVEL: ("epsilon+novel", 400),
}
_GENOME_LENGTH, _READ_LENGTH = 200_000, 150
_ISOLATES_PER_LINEAGE, _PRIVATE_SNVS = 4, 30
_SAMPLES_PER_COHORT = 20
_FOREIGN_PAIRS = 500


@dataclass(frozen=True)
class Study:
    reference: Path
    assemblies: list[Path]
    """Each is named after its lineage: alpha_1, alpha_2, and so on."""
    sheets: dict[str, Path]
    truth: dict[tuple[str, str], dict[str, float]]
    """For each (cohort, sample_id), the share of each lineage in it."""


def write_study(folder: Path, seed: int = 1) -> Study:
    rng = np.random.default_rng(seed)
    ancestor = random_genome(rng, _GENOME_LENGTH)
    lineages = evolve(rng, ancestor, _BRANCHES)
    reference = write_genome(folder / "reference.fasta", ancestor)
    assemblies = [
        write_genome(folder / f"{name}_{number}.fasta", mutate(rng, lineages[name], _PRIVATE_SNVS))
        for name in LINEAGES
        for number in range(1, _ISOLATES_PER_LINEAGE + 1)
    ]
    other_species = random_genome(rng, _GENOME_LENGTH)

    sheets, truth = {}, {}
    for cohort in COHORTS:
        rows = []
        for number in range(1, _SAMPLES_PER_COHORT + 1):
            sample_id, condition = f"S{number:02}", "case" if number % 2 else "control"
            shares = truth[cohort, sample_id] = _composition(rng, condition, novel=number % 5 == 3)
            pairs = rng.uniform(4, 12) * _GENOME_LENGTH / (2 * _READ_LENGTH)
            reads = [read_pairs(rng, other_species, _FOREIGN_PAIRS, _READ_LENGTH)]
            for name, share in shares.items():
                # The sample's own strain, which is none of the isolates.
                strain = mutate(rng, lineages[name], _PRIVATE_SNVS)
                reads.append(read_pairs(rng, strain, round(share * pairs), _READ_LENGTH))
            files = write_pairs(folder / f"{cohort}_{sample_id}", np.concatenate(reads))
            rows.append([sample_id, *files, f"{cohort}-{number}", condition, rng.integers(18, 80)])
        sheets[cohort] = folder / f"{cohort}.csv"
        with sheets[cohort].open("w", newline="", encoding="utf-8") as sheet:
            header = ["sample_id", "fastq_1", "fastq_2", "subject", "condition", "age"]
            csv.writer(sheet).writerows([header, *rows])
    return Study(reference, assemblies, sheets, truth)


def _composition(rng: Generator, condition: str, novel: bool) -> dict[str, float]:
    others = [name for name in LINEAGES if name != PLANTED]
    names = [str(name) for name in rng.choice(others, 2, replace=False)]
    if rng.random() < CARRIAGE[condition]:
        names.append(PLANTED)
    if novel:
        names[0] = NOVEL
    return dict(zip(names, rng.dirichlet([4] * len(names)).tolist(), strict=True))


def write_genome(path: Path, codes: Codes) -> Path:
    path.write_bytes(format_fasta([("chromosome", decode(codes))]))
    return path


def write_pairs(stem: Path, reads: Codes) -> list[Path]:
    """Write [pairs, 2, length] as two gzipped FASTQ files."""
    paths = [stem.with_name(f"{stem.name}_R{mate}.fastq.gz") for mate in (1, 2)]
    qualities = b"F" * reads.shape[2]
    for mate, path in enumerate(paths):
        with xopen(path, "wb", threads=0) as file:
            for number, read in enumerate(reads[:, mate]):
                file.write(b"@read%d\n%s\n+\n%s\n" % (number, decode(read), qualities))
    return paths
