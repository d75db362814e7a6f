"""Simulated 16S profiles of the demo's samples, in three types of skin community."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lake.jobs.demo.study import LINEAGES, NOVEL, PLANTED
from lake.jobs.outputs.files import write_csv

_TAXA = (
    "Cutibacterium acnes",
    "Staphylococcus epidermidis",
    "Corynebacterium striatum",
    "Micrococcus luteus",
    "Streptococcus mitis",
)
_TYPES = {"oily": (80, 10, 4, 3, 3), "moist": (10, 30, 54, 3, 3), "dry": (15, 10, 5, 40, 30)}
_FAVOURED = dict(
    zip((*LINEAGES, NOVEL), ("moist", "moist", "oily", "dry", "dry", "dry"), strict=True)
)
"""A sample mostly has the type of the planted lineage if it has that, or else of its largest."""


def write_profiles(
    path: Path, samples: Mapping[str, Mapping[str, float]], seed: int
) -> dict[str, str]:
    """From each sample's shares of the lineages. Returns its true type."""
    rng, truth = np.random.default_rng(seed), {}
    for sample, shares in samples.items():
        favoured = _FAVOURED[PLANTED if PLANTED in shares else max(shares, key=shares.__getitem__)]
        truth[sample] = favoured if rng.random() < 0.6 else str(rng.choice(list(_TYPES)))
    rows = ([s, *rng.multinomial(20_000, rng.dirichlet(_TYPES[t]))] for s, t in truth.items())
    write_csv(path, [["sample_id", *_TAXA], *rows])
    return truth
