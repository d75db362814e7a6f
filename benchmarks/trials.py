"""The paper's mixture benchmark: databases, mixtures of genomes outside them, and the truth."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

import numpy as np
from numpy.random import Generator

import lake
from benchmarks.mixtures import Markers, database_of, write_bam
from benchmarks.species import Species, background
from lake.jobs.api import Lake
from lake.kernels.sequences import N

DEPTHS = (0.1, 0.25, 0.5, 1, 2, 5, 10, 20)
_ISOLATES_PER_LINEAGE, _BACKGROUND_DEPTH = 3, 5
MEMBER, NO_MEMBER = 0.9, 0.7
"""Shares of a clade's markers. Between the two, a strain is a member to PHLAME and not to us."""


@dataclass(frozen=True)
class Mixture:
    bam: Path
    depth: float
    shares: dict[str, float]
    related_background: bool


@dataclass(frozen=True)
class Trial:
    species: Species
    lake: Lake
    mixtures: list[Mixture]


def draw_isolates(species: Species, rng: Generator, hold_out: bool) -> tuple[list[str], list[str]]:
    """A database's genomes, and those of the quarter of the lineages that it may lack."""
    order = [species.lineages[n] for n in rng.permutation(len(species.lineages))]
    lacking = round(len(order) / 4) if hold_out else 0
    isolates = [
        str(genome)
        for genomes in order[lacking:]
        for genome in rng.choice(genomes, _ISOLATES_PER_LINEAGE, replace=False)
    ]
    return isolates, [genome for genomes in order[:lacking] for genome in genomes]


def run_trial(
    folder: Path,
    species: Species,
    isolates: Sequence[str],
    novel: Sequence[str],
    replicates: int,
    rng: Generator,
    classifier: Path | None = None,
    unused: Collection[str] = (),
) -> Trial:
    """Mix 3 to 5 genomes that are not `isolates`. One or two are `novel`, if there are any.

    The first replicate's background shares genes with the species.
    """
    folder.mkdir()
    known = sorted(species.genomes.keys() - {*isolates, *novel, *unused})
    others = {related: background(folder, species, rng, related) for related in (False, True)}
    mixtures = []
    for number, depth in enumerate(DEPTHS * replicates):
        strains = list(rng.choice(novel, rng.integers(1, 3), replace=False)) if novel else []
        strains += list(rng.choice(known, rng.integers(3, 6) - len(strains), replace=False))
        amounts = rng.lognormal(1, 1, len(strains))
        shares = dict(zip(map(str, strains), (amounts / amounts.sum()).tolist(), strict=True))
        mixtures.append(Mixture(folder / f"m{number}.bam", depth, shares, number < len(DEPTHS)))

    def write(mixture: Mixture, seed: int) -> None:
        depths = {species.genomes[g]: mixture.depth * s for g, s in mixture.shares.items()}
        depths[others[mixture.related_background]] = _BACKGROUND_DEPTH
        write_bam(mixture.bam, species.reference, depths, seed)

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(write, mixtures, rng.integers(1, 10**8, len(mixtures))))
    opened = lake.open(folder / "lake")
    if classifier:
        opened.add_reference("species", species.reference, classifier=classifier)
    else:
        opened.add_reference("species", species.reference, [species.genomes[g] for g in isolates])
    opened.add_samples("mixtures", [mixture.bam for mixture in mixtures])
    if failed := opened.refresh(progress=False).failed:
        raise RuntimeError(failed)
    return Trial(species, opened, mixtures)


def truths(trial: Trial) -> Iterator[dict[str, tuple[float, float]]]:
    """For each mixture and clade: the share of its members, and that of strains between."""
    database = database_of(trial.lake)
    for mixture in trial.mixtures:
        carried = {g: carried_shares(trial.species, g, database) for g in mixture.shares}
        yield {
            clade: (
                sum(s for g, s in mixture.shares.items() if carried[g][clade] >= MEMBER),
                sum(s for g, s in mixture.shares.items() if NO_MEMBER < carried[g][clade] < MEMBER),
            )
            for clade in database
        }


def carried_shares(
    species: Species, genome: str, database: Mapping[str, Markers]
) -> dict[str, float]:
    """The share of each clade's markers that a genome has. A member is one of its ancestors too."""
    calls, shares = species.alleles(genome), {}
    for clade, markers in database.items():
        found = calls[markers.sites]
        shares[clade] = float(np.sum(found == markers.alleles) / max(np.sum(found != N), 1))
    for clade, markers in reversed(list(database.items())):
        if markers.parent and shares[clade] >= MEMBER:
            shares[markers.parent] = 1.0
    return shares
