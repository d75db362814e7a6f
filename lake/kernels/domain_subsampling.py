"""How well a dendrogram of the RSA distance stands when only some families of domains are used."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from lake.kernels.abundance_models import fit_lognormal, spectrum_of
from lake.kernels.dendrograms import common_nodes, cophenetic_correlation, ward
from lake.kernels.sequences import Reals

SHARES = tuple(tenths / 10 for tenths in range(1, 10))
GENOMES_PER_TRIAL = 100


def subsampling_trials(
    counts: sparse.csr_array, lengths: Reals, share: float, repeats: int
) -> Reals:
    """[repeats, 3] From [genomes, families]: the genomes that kept a fit, and both correlations."""
    rng, whole = np.random.default_rng(round(1000 * share)), dict[int, Reals]()
    trials = np.full((repeats, 3), np.nan)
    for trial in trials:
        chosen = rng.choice(len(lengths), min(len(lengths), GENOMES_PER_TRIAL), replace=False)
        rows = counts[chosen].toarray()
        seen = np.flatnonzero(rows.any(axis=0))
        kept = rng.choice(seen, round(share * len(seen)), replace=False)
        for genome, row in zip(chosen, rows, strict=True):
            if genome not in whole:
                whole[genome] = _point(row, lengths[genome])
        full = np.array([whole[genome] for genome in chosen])
        part = np.array(
            [_point(row[kept], n) for row, n in zip(rows, lengths[chosen], strict=True)]
        )
        fitted = np.isfinite(full + part).all(axis=1)
        trial[0] = fitted.sum()
        if trial[0] >= 3:
            pair = ward(full[fitted]), ward(part[fitted])
            trial[1:] = cophenetic_correlation(*pair), common_nodes(*pair)
    return trials


def _point(counts: Reals, length: float) -> Reals:
    found = fit_lognormal(spectrum_of(counts.astype(np.int64)))
    return np.array(
        [found.mu, found.sigma, counts.sum() / length] if found.status == "ok" else [math.nan] * 3
    )
