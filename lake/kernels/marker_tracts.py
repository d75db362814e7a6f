"""The likelihood that a clade's markers are on a mosaic: a strain that has imported a few tracts.

In shallow reads, a common strain with a fifth of the markers has the same counts as a rare member
with all of them. Only where the markers lie tells the two apart.
"""

from __future__ import annotations

import math

import numpy as np

from lake.kernels.compiling import compiled
from lake.kernels.marker_evidence import Tracts
from lake.kernels.marker_likelihood import Data, log_sum, pair_likelihoods
from lake.kernels.sequences import Reals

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
    logs = _over_tracts(np.ascontiguousarray(ratios.T), tracts)
    return float(np.log(lacking[0]) @ data.weights + log_sum(logs) - math.log(logs.size))


@compiled(fastmath=True)
def _over_tracts(ratios: Reals, tracts: Tracts) -> Reals:
    """[shares, frequencies] From each pair's log ratio of likelihoods, if its tract is imported."""
    logs, products = np.zeros((len(SHARES), FREQUENCIES)), np.ones((len(SHARES), FREQUENCIES))
    imported = np.empty(FREQUENCIES)
    for tract, start in enumerate(tracts.starts):
        last = tract + 1 == len(tracts.starts)
        imported[:] = 0
        for marker in range(start, len(tracts.pairs) if last else tracts.starts[tract + 1]):
            weight, own = tracts.weights[marker], ratios[tracts.pairs[marker]]
            for step in range(FREQUENCIES):
                imported[step] += weight * own[step]
        for step, gain in enumerate(imported):
            lesser = math.exp(-abs(gain))  # The larger term is taken out, so neither overflows.
            for place, share in enumerate(SHARES):
                larger = share if gain > 0 else 1 - share
                products[place, step] *= larger + (1 - larger) * lesser
                logs[place, step] += max(gain, 0.0)
        if last or tract % 100 == 99:
            logs += np.log(products)
            products[:] = 1
    return logs
