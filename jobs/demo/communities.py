"""Simulated 16S profiles of the demo's samples, in three types of skin community."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

_TAXA = (
    "Cutibacterium acnes",
    "Staphylococcus epidermidis",
    "Corynebacterium striatum",
    "Micrococcus luteus",
    "Streptococcus mitis",
)
_TYPES = {"oily": (80, 10, 4, 3, 3), "moist": (10, 30, 54, 3, 3), "dry": (15, 10, 5, 40, 30)}


def write_profiles(path: Path, samples: Sequence[str], seed: int) -> dict[str, str]:
    """Returns each sample's true type."""
    rng = np.random.default_rng(seed)
    truth = {sample: str(rng.choice(list(_TYPES))) for sample in samples}
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ([s, *rng.multinomial(20_000, rng.dirichlet(_TYPES[t]))] for s, t in truth.items())
        csv.writer(file).writerows([["sample_id", *_TAXA], *rows])
    return truth
