"""The genomes that accuracy is measured on: real ones, and simulated species that recombine."""

from __future__ import annotations

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.measure import STRAINS
from lake.formats.fasta import read_fasta
from lake.jobs.aligner import align_assembly
from lake.jobs.demo.study import write_genome
from lake.kernels.base_calls import BaseCallRules, call_bases
from lake.kernels.sequences import Codes, Genome
from lake.kernels.simulation import mutate, radiate, random_genome, recombine

_LENGTH, _LINEAGES, _STRAINS_PER_LINEAGE = 1_000_000, 48, 5
_IMPORTED_PER_SNV = 75


@dataclass(frozen=True)
class Species:
    reference: Path
    genomes: dict[str, Path]
    lineages: list[list[str]]
    """The genomes of each lineage. A genome that is in none never enters a database."""

    def alleles(self, genome: str) -> Codes:
        return _base_calls(self.reference, self.genomes[genome])


def chlamydia(folder: Path) -> Species:
    def unzipped(source: Path) -> Path:
        target = folder / source.stem
        target.write_bytes(gzip.decompress(source.read_bytes()))
        return target

    lineages = defaultdict(list)
    for row in chlamydia_sheet():
        if row["lineage"] != "recombinant":
            lineages[row["lineage"]].append(row["accession"])
    paths = map(unzipped, sorted(STRAINS.glob("genomes/*.fna.gz")))
    reference = unzipped(STRAINS / "reference.fasta.gz")
    return Species(reference, {path.stem: path for path in paths}, list(lineages.values()))


def chlamydia_sheet() -> list[dict[str, str]]:
    with (STRAINS / "genomes.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def simulated(folder: Path, rng: Generator) -> Species:
    """Each strain has up to 60 SNVs of its own, and on average one tract from another lineage."""
    founders = radiate(rng, random_genome(rng, _LENGTH), _LINEAGES, _IMPORTED_PER_SNV)

    def strain(name: str, founder: Codes) -> Path:
        codes = mutate(rng, recombine(rng, founder, founders, rng.poisson()), int(rng.integers(60)))
        return write_genome(folder / f"{name}.fna", codes)

    lineages = [[f"L{n}_{i}" for i in range(_STRAINS_PER_LINEAGE)] for n in range(_LINEAGES)]
    genomes = {
        name: strain(name, founder)
        for names, founder in zip(lineages, founders, strict=True)
        for name in names
    }
    return Species(strain("reference", founders[0]), genomes, lineages)


def background(folder: Path, species: Species, rng: Generator, related: bool) -> Path:
    """Three species of 200 kb. If `related`, each has two 5 kb genes of the reference, 3% apart."""
    reference = Genome.from_contigs(read_fasta(str(species.reference))).codes
    others = [random_genome(rng, 200_000) for _ in range(3)]
    for other in others if related else ():
        for place in (0, 100_000):
            start = rng.integers(len(reference) - 5000)
            other[place : place + 5000] = mutate(rng, reference[start : start + 5000] % 4, 150)
    return write_genome(folder / f"background_{related}.fna", np.concatenate(others))


@cache
def _base_calls(reference: Path, assembly: Path) -> Codes:
    genome, rules = _genome(reference), BaseCallRules()
    contigs = Genome.from_contigs(read_fasta(str(assembly)))
    return call_bases(genome, align_assembly(genome, contigs, rules.min_mapq), rules)


@cache
def _genome(path: Path) -> Genome:
    return Genome.from_contigs(read_fasta(str(path)))
