"""Simulated genomes and reads, for the demo, the tests and the benchmarks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from lake.kernels.sequences import Codes, reverse_complement


def random_genome(rng: Generator, length: int) -> Codes:
    return rng.integers(0, 4, length, np.uint8)


def mutate(rng: Generator, codes: Codes, count: int) -> Codes:
    """Return a copy, of any shape, with exactly `count` bases changed."""
    changed = codes.flatten()
    sites = rng.choice(changed.size, count, replace=False)
    changed[sites] = (changed[sites] + rng.integers(1, 4, count)) % 4
    return changed.reshape(codes.shape)


def evolve(
    rng: Generator, ancestor: Codes, branches: Mapping[str, tuple[str | None, int]]
) -> dict[str, Codes]:
    """Grow a genome for each name in `branches`: (its parent, listed earlier or None; SNVs)."""
    genomes: dict[str, Codes] = {}
    for name, (parent, snvs) in branches.items():
        genomes[name] = mutate(rng, ancestor if parent is None else genomes[parent], snvs)
    return genomes


def read_pairs(
    rng: Generator,
    genome: Codes,
    pairs: int,
    read_length: int = 150,
    insert: int = 350,
    error_rate: float = 0.003,
) -> Codes:
    """[pairs, 2 mates, read_length] Inward-facing reads from either strand, with substitutions.

    >>> rng = np.random.default_rng(0)
    >>> read_pairs(rng, random_genome(rng, 1000), 5).shape
    (5, 2, 150)
    """
    sizes = rng.normal(insert, insert / 6, pairs).astype(int).clip(read_length, len(genome))
    starts = rng.integers(0, len(genome) - sizes + 1)
    along = np.arange(read_length)
    forward = genome[starts[:, None] + along]
    backward = reverse_complement(genome)[(len(genome) - starts - sizes)[:, None] + along]
    reads = np.stack([forward, backward], axis=1)
    swapped = rng.random(pairs) < 0.5
    reads[swapped] = reads[swapped, ::-1]
    return mutate(rng, reads, rng.binomial(reads.size, error_rate))


def recombine(rng: Generator, codes: Codes, donors: Sequence[Codes], tracts: int) -> Codes:
    """Return a copy in which stretches of 5 kb, on average, come from random donors."""
    changed = codes.copy()
    for _ in range(tracts):
        start = rng.integers(len(codes))
        tract = slice(start, start + round(rng.exponential(5000)))
        changed[tract] = donors[int(rng.integers(len(donors)))][tract]
    return changed


def radiate(rng: Generator, ancestor: Codes, lineages: int, imported: float) -> list[Codes]:
    """Split random lineages until there are enough, on branches of 150 to 1,500 SNVs.

    For each SNV, a branch also imports about `imported` bases from the lineages beside it.
    """
    living = [ancestor]
    while len(living) < lineages:
        parent = living.pop(rng.integers(len(living)))
        for _ in range(2):
            snvs = round(150 * 10 ** rng.random())
            tracts = rng.poisson(snvs * imported / 5000) if living else 0
            living.append(mutate(rng, recombine(rng, parent, living, tracts), snvs))
    return living
