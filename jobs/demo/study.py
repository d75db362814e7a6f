"""A simulated species and two cohorts, written as the files that a user would have."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from xopen import xopen

from lake.formats.fasta import format_fasta
from lake.formats.trees import format_newick, parse_tree
from lake.jobs.outputs.files import write_csv
from lake.kernels.pangenome_simulation import random_tree
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Codes, decode
from lake.kernels.simulation import mutate, random_genome, read_pairs

COHORTS = ("north", "south")
LINEAGES = ("alpha", "beta", "gamma", "delta", "epsilon")
PLANTED = "gamma"
"""The lineage that cases carry more often than controls."""
EXPANDED = "delta"
"""The lineage whose commonest protein domains have multiplied."""
CARRIAGE = {"case": 0.85, "control": 0.15}
NOVEL, NOVEL_RELATIVE_OF, NOVEL_DIVERGENCE = "novel", "epsilon", 0.5
"""A lineage with no isolate, which left epsilon's branch halfway along."""

_LINEAGE_TREE = "(({}:350,{}:350):400,({}:350,{}:350):400,({}:400):400);"
_NOVEL_SNVS = 400
GENOME_LENGTH, _READ_LENGTH = 200_000, 150
ISOLATES_PER_LINEAGE, _PRIVATE_SNVS = 12, 30
_SAMPLES_PER_COHORT = 20
_FOREIGN_PAIRS = 500


@dataclass(frozen=True)
class Study:
    reference: Path
    assemblies: list[Path]
    """Each is named after its lineage: alpha_1, alpha_2, and so on."""
    tree: Tree
    """Theirs, in SNVs."""
    sheets: dict[str, Path]
    truth: dict[tuple[str, str], dict[str, float]]
    """For each (cohort, sample_id), the share of each lineage in it."""


def write_study(folder: Path, seed: int = 1) -> Study:
    rng = np.random.default_rng(seed)
    ancestor = random_genome(rng, GENOME_LENGTH)
    reference = write_genome(folder / "reference.fasta", ancestor)
    tree, genomes = _isolate_tree(rng), {0: ancestor}
    for node in range(1, len(tree.parent)):
        genomes[node] = mutate(rng, genomes[tree.parent[node]], int(tree.length[node]))
    assemblies = [
        write_genome(folder / f"{tree.names[n]}.fasta", genomes[n]) for n in tree.tips.tolist()
    ]
    starts, ends = tree.tip_ranges()
    roots = np.flatnonzero(ends - starts == ISOLATES_PER_LINEAGE).tolist()
    lineages = {tree.tip_names[starts[node]].partition("_")[0]: genomes[node] for node in roots}
    # The tree has a node without a fork where the novel lineage left.
    lineages[NOVEL] = mutate(rng, genomes[int(tree.parent[roots[-1]])], _NOVEL_SNVS)
    other_species = random_genome(rng, GENOME_LENGTH)

    sheets, truth = {}, {}
    for cohort in COHORTS:
        rows = []
        for number in range(1, _SAMPLES_PER_COHORT + 1):
            sample_id, condition = f"S{number:02}", "case" if number % 2 else "control"
            shares = truth[cohort, sample_id] = _composition(rng, condition, novel=number % 5 == 3)
            pairs = rng.uniform(4, 12) * GENOME_LENGTH / (2 * _READ_LENGTH)
            reads = [read_pairs(rng, other_species, _FOREIGN_PAIRS, _READ_LENGTH)]
            for name, share in shares.items():
                # The sample's own strain, which is none of the isolates.
                strain = mutate(rng, lineages[name], _PRIVATE_SNVS)
                reads.append(read_pairs(rng, strain, round(share * pairs), _READ_LENGTH))
            files = write_pairs(folder / f"{cohort}_{sample_id}", np.concatenate(reads))
            subject, age = f"{cohort}-{number}", rng.integers(18, 80)
            rows.append([sample_id, *files, subject, condition, age, f"{cohort}ern"])
        header = ["sample_id", "fastq_1", "fastq_2", "subject", "condition", "age", "region"]
        sheets[cohort] = write_csv(folder / f"{cohort}.csv", [header, *rows])
    return Study(reference, assemblies, tree, sheets, truth)


def _isolate_tree(rng: Generator) -> Tree:
    within = []
    for lineage in LINEAGES:
        names = [f"{lineage}_{number}" for number in range(1, ISOLATES_PER_LINEAGE + 1)]
        tree = random_tree(rng, names)
        within.append(format_newick(replace(tree, length=np.ceil(tree.length * _PRIVATE_SNVS))))
    return parse_tree(_LINEAGE_TREE.format(*(its.rstrip(";") for its in within)), "the demo")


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
