"""Choosing the genomes and sites that a tree and its markers rest on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lake.kernels.base_calls import Differences
from lake.kernels.ranges import Share
from lake.kernels.sequences import Codes, Integers, N


@dataclass(frozen=True)
class CoreRules:
    min_depth: float = 8
    """An isolate that is given as reads needs this median depth."""
    min_called: Share = 0.5
    """A genome needs base calls at this share of the reference."""
    max_missing_genomes: Share = 0.1
    """A core site lacks a call in at most this share of the genomes."""
    max_missing_sites: Share = 0.1
    """A genome lacks a call at no more than this share of the core sites."""
    max_mixed_sites: int = 100
    """Reads are a mixture of strains if this many variable sites, beyond chance, are left open."""
    dereplicate_below: int = 0
    """Of genomes that are linked by fewer SNVs than this, only one is used."""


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


Runs = tuple[Integers, Integers]
"""The first site and the length of stretches that do not overlap."""


def uncalled(genome: Differences) -> Runs:
    gaps = genome.alleles == N
    return genome.sites[gaps], genome.lengths[gaps]


def tally_runs(length: int, genomes: Iterable[Runs]) -> NDArray[np.int32]:
    """How many of the genomes have a run over each site.

    >>> tally_runs(4, [(np.array([0]), np.array([2])), (np.array([1]), np.array([2]))]).tolist()
    [1, 2, 1, 0]
    """
    steps = np.zeros(length + 1, np.int32)
    for starts, lengths in genomes:
        steps[starts] += 1
        steps[starts + lengths] -= 1
    return np.cumsum(steps[:-1], dtype=np.int32)


def called_fraction(genome: Differences, reference_length: int) -> float:
    return 1 - int(uncalled(genome)[1].sum()) / reference_length


def snv_sites(genome: Differences) -> Integers:
    called = genome.alleles != N
    return _spelt_out(genome.sites[called], genome.lengths[called])


def align_core(
    reference: Codes,
    genomes: Mapping[str, Differences],
    repeats: Mapping[str, Runs],
    rules: CoreRules,
) -> CoreAlignment:
    """Filter genomes and sites. The result is as if the genomes left out had never been given.

    `repeats` has, for each genome that came as reads, the sites that are too deep for one copy.
    """
    left_out = {
        name: f"only {called:.0%} of the reference has a base call; is it the same species?"
        for name, genome in genomes.items()
        if (called := called_fraction(genome, len(reference))) < rules.min_called
    }
    usable = {name: genome for name, genome in genomes.items() if name not in left_out}
    left_out |= _mixtures(reference, usable, repeats.keys() & usable.keys(), rules)
    while True:
        kept = {name: genome for name, genome in genomes.items() if name not in left_out}
        voters = [runs for name, runs in repeats.items() if name in kept]
        core = _core(len(reference), kept.values(), voters, rules)
        poor = {
            name: f"no base call at {missing:.0%} of the core sites"
            for name, missing in _missing_shares(core, kept).items()
            if missing > rules.max_missing_sites
        }
        if not poor:
            break
        left_out |= poor

    sites = _variable_sites(reference, kept.values(), core)
    alleles = np.empty((len(kept), len(sites)), np.uint8)
    for row, genome in zip(alleles, kept.values(), strict=True):
        row[:] = _alleles_at(sites, reference, genome)
    return CoreAlignment(tuple(kept), sites, alleles, int(core.sum()), left_out)


def _variable_sites(
    reference: Codes, genomes: Collection[Differences], among: NDArray[np.bool_]
) -> Integers:
    differs = np.zeros(len(reference), bool)
    for genome in genomes:
        differs[snv_sites(genome)] = True
    sites = np.flatnonzero(differs & among)
    seen = np.zeros(len(sites), np.uint8)
    for genome in genomes:
        seen |= (1 << _alleles_at(sites, reference, genome)) & 0b1111
    return sites[np.bitwise_count(seen) > 1]


def _mixtures(
    reference: Codes,
    genomes: Mapping[str, Differences],
    from_reads: Collection[str],
    rules: CoreRules,
) -> dict[str, str]:
    """A mixture has no call at just the sites where its strains differ, and calls on either side.

    Those are too few to fail the other rules, yet they are the markers of both strains' clades.
    """
    if not from_reads:
        return {}
    missing = tally_runs(len(reference), map(uncalled, genomes.values()))
    common = missing <= max(rules.max_missing_genomes * len(genomes), 2)
    sites = _variable_sites(reference, genomes.values(), common)
    found = {}
    for name in sorted(from_reads):
        starts, lengths = uncalled(genomes[name])
        lone = starts[(lengths == 1) & common[starts]]
        count, by_chance = np.isin(lone, sites).sum(), len(lone) * len(sites) / max(common.sum(), 1)
        if count > 3 * by_chance + rules.max_mixed_sites:
            found[name] = (
                f"its reads disagree at {count:,} sites that tell isolates apart; is it a mixture?"
            )
    return found


def _core(
    length: int, genomes: Collection[Differences], repeats: Collection[Runs], rules: CoreRules
) -> NDArray[np.bool_]:
    # The paper's third rule, a median depth of 5, needs no code: a shallower site has no call.
    called = tally_runs(length, map(uncalled, genomes)) <= rules.max_missing_genomes * len(genomes)
    return called & (tally_runs(length, repeats) <= len(repeats) / 2) & bool(genomes)


def _missing_shares(
    core: NDArray[np.bool_], genomes: Mapping[str, Differences]
) -> dict[str, float]:
    before = np.concatenate([[0], np.cumsum(core)])
    shares = {}
    for name, genome in genomes.items():
        starts, lengths = uncalled(genome)
        shares[name] = float((before[starts + lengths] - before[starts]).sum() / max(before[-1], 1))
    return shares


def _alleles_at(sites: Integers, reference: Codes, genome: Differences) -> Codes:
    first = np.searchsorted(sites, genome.sites)
    sizes = np.searchsorted(sites, genome.sites + genome.lengths) - first
    alleles = reference[sites]
    alleles[_spelt_out(first, sizes)] = np.repeat(genome.alleles, sizes)
    return alleles


def _spelt_out(starts: Integers, lengths: Integers) -> Integers:
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.asarray(shifts + np.arange(len(shifts)))
