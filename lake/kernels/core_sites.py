"""Choosing the genomes and sites that a tree and its markers rest on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lake.kernels.base_calls import Differences
from lake.kernels.sequences import Codes, Integers, N


@dataclass(frozen=True)
class CoreRules:
    min_called: float = 0.5
    """A genome needs base calls at this share of the reference."""
    max_missing_genomes: float = 0.1
    """A core site lacks a call in at most this share of the genomes."""
    max_missing_sites: float = 0.1
    """A genome lacks a call at no more than this share of the core sites."""


@dataclass(frozen=True)
class CoreAlignment:
    genomes: tuple[str, ...]
    sites: Integers
    """The core sites at which the genomes differ."""
    alleles: Codes
    """[genomes, sites]"""
    core_size: int
    left_out: dict[str, str]
    """The reason for each genome that is not in `genomes`."""


def called_fraction(genome: Differences, reference_length: int) -> float:
    return 1 - int(genome.lengths[genome.alleles == N].sum()) / reference_length


def snv_sites(genome: Differences) -> Integers:
    called = genome.alleles != N
    starts, lengths = genome.sites[called], genome.lengths[called]
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def align_core(
    reference: Codes, genomes: Mapping[str, Differences], rules: CoreRules
) -> CoreAlignment:
    """Filter genomes and sites. The result is as if the genomes left out had never been given."""
    left_out = {
        name: f"only {called:.0%} of the reference has a base call; is it the same species?"
        for name, genome in genomes.items()
        if (called := called_fraction(genome, len(reference))) < rules.min_called
    }
    while True:
        kept = {name: genome for name, genome in genomes.items() if name not in left_out}
        core = _core(len(reference), kept, rules)
        poor = {
            name: f"no base call at {missing:.0%} of the core sites"
            for name, missing in _missing_shares(core, kept).items()
            if missing > rules.max_missing_sites
        }
        if not poor:
            break
        left_out |= poor

    differs = np.zeros(len(reference), bool)
    for genome in kept.values():
        differs[snv_sites(genome)] = True
    sites = np.flatnonzero(differs & core)
    alleles = np.empty((len(kept), len(sites)), np.uint8)
    seen = np.zeros(len(sites), np.uint8)
    for row, genome in zip(alleles, kept.values(), strict=True):
        row[:] = _alleles_at(sites, reference, genome)
        seen |= (1 << row) & 0b1111
    variable = np.bitwise_count(seen) > 1
    return CoreAlignment(
        tuple(kept), sites[variable], alleles[:, variable], int(core.sum()), left_out
    )


def _core(length: int, genomes: Mapping[str, Differences], rules: CoreRules) -> NDArray[np.bool_]:
    steps = np.zeros(length + 1, np.int32)
    for genome in genomes.values():
        gaps = genome.alleles == N
        steps[genome.sites[gaps]] += 1
        steps[genome.sites[gaps] + genome.lengths[gaps]] -= 1
    missing = np.cumsum(steps[:-1], dtype=np.int32)
    return (missing <= rules.max_missing_genomes * len(genomes)) & bool(genomes)


def _missing_shares(
    core: NDArray[np.bool_], genomes: Mapping[str, Differences]
) -> dict[str, float]:
    before = np.concatenate([[0], np.cumsum(core)])
    shares = {}
    for name, genome in genomes.items():
        gaps = genome.alleles == N
        starts, ends = genome.sites[gaps], genome.sites[gaps] + genome.lengths[gaps]
        shares[name] = float((before[ends] - before[starts]).sum() / max(before[-1], 1))
    return shares


def _alleles_at(sites: Integers, reference: Codes, genome: Differences) -> Codes:
    alleles = reference[sites]
    if len(genome.sites):
        run = np.searchsorted(genome.sites, sites, side="right") - 1
        within = (run >= 0) & (sites < genome.sites[run] + genome.lengths[run])
        alleles[within] = genome.alleles[run[within]]
    return alleles
