"""Simulated counts of protein domains in the demo's isolates."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lake.jobs.outputs.files import write_csv

EXPANSION = 3
"""How many times as many copies one lineage has of its commonest families."""
_FAMILIES, _MU, _SIGMA, _EXPANDED, _CHANGED = 2000, -2.5, 1.8, 10, 0.02


def write_domains(folder: Path, genomes: Sequence[str], length: int, expanded: str) -> list[Path]:
    """A table of counts and a sheet of lengths. `expanded` starts the names of that lineage."""
    rng = np.random.default_rng(0)
    ancestor = np.sort(rng.poisson(rng.lognormal(_MU, _SIGMA, _FAMILIES)))[::-1]
    ancestor = ancestor[ancestor > 0]
    counts: list[Sequence[object]] = [["genome", "domain", "count"]]
    for genome in genomes:
        own = ancestor + rng.choice(
            [-1, 0, 1], len(ancestor), p=[_CHANGED, 1 - 2 * _CHANGED, _CHANGED]
        )
        if genome.startswith(expanded):
            own[:_EXPANDED] *= EXPANSION
        counts += ([genome, f"PF{family + 1:05}", own[family]] for family in np.flatnonzero(own))
    lengths: list[Sequence[object]] = [
        ["genome", "genome_length"],
        *([genome, length] for genome in genomes),
    ]
    return [write_csv(folder / "domains.csv", counts), write_csv(folder / "genomes.csv", lengths)]
