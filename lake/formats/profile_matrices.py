"""Profiles as a sparse matrix with named rows and columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Profiles(NamedTuple):
    """Some samples of one file, as it gives them."""

    samples: list[str]
    names: list[str]
    """Of taxa, and maybe repeated."""
    values: sparse.csr_array
    """[samples, names]"""
    exclusive: bool = False
    """It is known that no value includes another."""


def joined(parts: Sequence[Profiles]) -> Profiles:
    """The samples of all, with one column for each name."""
    names = {name: place for place, name in enumerate(sorted({n for p in parts for n in p.names}))}
    blocks = [part.values @ summing([names[n] for n in part.names], len(names)) for part in parts]
    samples = [sample for part in parts for sample in part.samples]
    return Profiles(samples, list(names), sparse.vstack(blocks, "csr"))


def summing(targets: Sequence[int], count: int) -> sparse.csr_array:
    """What a matrix is multiplied by, to add each column to its target."""
    columns = np.array(targets, int)
    entries = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
    return sparse.csr_array(entries, shape=(len(columns), count))
