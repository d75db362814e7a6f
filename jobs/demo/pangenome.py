"""A simulated gene-presence matrix of the demo's isolates."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lake.kernels.ancestral_states import Presence
from lake.kernels.pangenome_simulation import Exchange, simulate_pangenome
from lake.kernels.phylogeny import Tree

RATE, FAST_RATE = 0.6, 1.8
"""Genes gained or lost for each SNV."""
_SETS, _MEAN_SIZE = 20_000, 2


def write_pangenome(path: Path, tree: Tree, fast: str) -> Path:
    """The tips whose names start with `fast` are a lineage with the faster rate."""
    names, (starts, ends) = tree.tip_names, tree.tip_ranges()
    inside = [
        all(n.startswith(fast) for n in names[s:e]) for s, e in zip(starts, ends, strict=True)
    ]
    rates = np.where(inside, FAST_RATE, RATE) / (_SETS * _MEAN_SIZE)
    exchange = Exchange(rates, _SETS, _MEAN_SIZE, share_present=0.05, errors=2)
    presence = simulate_pangenome(np.random.default_rng(0), tree, exchange)
    return write_rtab(path, names, presence[presence.any(axis=1)])


def write_rtab(path: Path, genomes: list[str], presence: Presence) -> Path:
    line = np.full(2 * len(genomes), ord("\t"), np.uint8)
    with path.open("wb") as file:
        file.write("\t".join(["Gene", *genomes]).encode())
        for number, row in enumerate(presence, 1):
            line[1::2] = row + ord("0")
            file.write(b"\ngene_%d%s" % (number, line.tobytes()))
        file.write(b"\n")
    return path
