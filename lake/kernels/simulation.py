"""Simulated genomes and reads, for the demo, the tests and the benchmarks."""

from __future__ import annotations

from collections.abc import Mapping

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
