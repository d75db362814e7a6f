"""The likelihood that a clade's markers are on a mosaic: a strain that has imported a few tracts.

In shallow reads, a common strain with a fifth of the markers has the same counts as a rare member
with all of them. Only where the markers lie tells the two apart.
"""

from __future__ import annotations

import math

import numpy as np

from lake.kernels.marker_evidence import Tracts
from lake.kernels.marker_likelihood import Data, log_sum, pair_likelihoods

SHARES = (0.03, 0.06, 0.12, 0.24)
"""Of the tracts that are imported, all equally likely."""
PURITY = 0.6
"""The share of the markers that the strain has in such a tract."""
FREQUENCIES = 24


def log_mosaic_likelihood(data: Data, tracts: Tracts) -> float:
    """Averaged over SHARES, and over even steps of the angle of the strain's abundance."""
    lacking = pair_likelihoods(data, (0.0, 0.0), 1)
    carrying = pair_likelihoods(data, (0.0, math.pi / 2), FREQUENCIES)
    ratios = np.log(1 - PURITY + PURITY * carrying / lacking)
    imported = np.add.reduceat(ratios[:, tracts.pairs] * tracts.weights, tracts.starts, axis=1)
    larger = np.maximum(imported, 0)  # Taken out of each sum, so that neither term overflows.
    shares = np.array(SHARES)[:, None, None]
    logs = (
        larger + np.log((1 - shares) * np.exp(-larger) + shares * np.exp(imported - larger))
    ).sum(axis=2)
    return float(np.log(lacking[0]) @ data.weights + log_sum(logs) - math.log(logs.size))
