"""What one clade's markers say by themselves, before the tree joins them to the others.

Each arrangement of strains restricts the parameters of `marker_likelihood`:

==============  ==============  ==============  ===========  ===========
Strains         lower           upper           divergence   missing
==============  ==============  ==============  ===========  ===========
none            0               noise           0            0
one member      0               its share       0 to 0.1     0
one relative    0               its share       0.1 to 0.95  0
two             one's share     both together   0 to 0.95    0 to 0.9
==============  ==============  ==============  ===========  ===========

Of two strains, the one with more markers is a member if `missing` is at most 0.1, and the other is
a member too if `divergence` also is.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lake.kernels.marker_evidence import Evidence
from lake.kernels.marker_likelihood import (
    NEGLIGIBLE,
    OUTLIERS,
    Data,
    integrate,
    log_sum,
    pair_likelihoods,
    prepare,
)
from lake.kernels.marker_tracts import log_mosaic_likelihood
from lake.kernels.sequences import Reals

PRIORS = (1.0, 0.88, 0.7, 0.9)
"""Of no strain, one member, one relative, and two strains with no marker missing.

With MISSING_PRIORS, they sum to roughly 1 within each of the four explanations of a `Posterior`.
"""
MISSING_PRIORS = {0.05: 0.2} | {tenths / 10 + 0.05: 0.05 for tenths in range(1, 9)}
"""Of two strains that both lack a share of the markers, by the middle of each tenth."""
MOSAIC_PRIOR = 0.15
"""Of one strain whose markers lie in a few tracts."""
MOSAIC_TILT = 6.0
TWO_STRAINS_SEEN = 0.25
"""`missing` is integrated only if two strains are this probable without it."""
MISFIT = 0.05
"""Or if one relative leaves this share of the markers as outliers. That spares most clades."""
KNOWN_DIVERGENCE = 0.1
"""A strain that lacks no more than this share of the markers belongs to the clade."""
MEMBER_DIVERGENCE = 0.02
"""Mean of the exponential prior on the share that a member lacks."""
MAX_DIVERGENCE = 0.95
LEAST_MASS = 1e-10


class Cells(NamedTuple):
    """One explanation's posterior, as boxes of even density. Each range is [cells, 2]."""

    mass: Reals
    """Posterior probability. It sums to 1 over the four explanations."""
    lower: Reals
    upper: Reals
    divergence: Reals
    missing: Reals

    @property
    def middle(self) -> Reals:
        """Of each box's divergences."""
        return (self.divergence[:, 0] + self.divergence[:, 1]) / 2


class Posterior(NamedTuple):
    absent: Cells
    clade: Cells
    """Only members, which are `upper` of the sample."""
    relative: Cells
    """Only relatives, which are `upper` of the sample."""
    both: Cells
    """A member, at `lower`, and a relative, at `upper` less that."""


def noise_ceiling(error: float) -> float:
    """The frequency below which a clade cannot be told from a misjudged error rate."""
    return max(0.002, 2 * error)


def posterior(evidence: Evidence, error: float) -> Posterior:
    """`error` is the rate at which a base is misread as one particular other base.

    >>> from lake.kernels.marker_evidence import summarise
    >>> hits, depths = np.tile([2, 3, 4], 20), np.full(60, 10)
    >>> sixty_markers = summarise(np.arange(60) * 5000, hits, depths, np.ones(60))
    >>> cells = posterior(sixty_markers, error=0.001).clade
    >>> print(f"{cells.mass.sum():.1f} {cells.mass @ cells.upper.mean(axis=1):.1f}")
    1.0 0.3
    """
    data = prepare(evidence, error)
    floor = math.asin(math.sqrt(noise_ceiling(error)))
    zero, noise, real = (0.0, 0.0), (0.0, floor), (floor, math.pi / 2)
    member = (0.0, KNOWN_DIVERGENCE, 1 / MEMBER_DIVERGENCE)
    novel, either = (KNOWN_DIVERGENCE, MAX_DIVERGENCE, 0.0), (0.0, MAX_DIVERGENCE, 0.0)
    grids = [
        integrate(data, zero, noise, (0.0, 0.0, 0.0), 0.0, 16, 1),
        integrate(data, zero, real, member, 0.0, 32, 16),
        integrate(data, zero, real, novel, 0.0, 32, 16),
        integrate(data, real, real, either, 0.0, 26, 12),
    ]
    for grid, prior in zip(grids, PRIORS, strict=True):
        grid[:, 0] += math.log(prior)
    _add_mosaic(grids[2], math.log(MOSAIC_PRIOR) + log_mosaic_likelihood(data, evidence.tracts))
    logs = list(map(_log_mass, grids))
    shares = np.exp(logs - np.logaddexp.reduce(logs))
    if shares[3] > TWO_STRAINS_SEEN or (shares[2] > 0.5 and _misfit(data, grids[2]) > MISFIT):
        for missing, prior in MISSING_PRIORS.items():
            grid = integrate(data, real, real, either, missing, 16, 8)
            grid[:, 0] += math.log(prior)
            if missing > KNOWN_DIVERGENCE:
                _describe_commoner(grid, missing)
            grids.append(grid)
            logs.append(_log_mass(grid))
            if logs[-1] < max(logs[3:]) - NEGLIGIBLE:
                break

    total = np.logaddexp.reduce(logs)
    # Outliers hide a few missing markers from the model that has none.
    ranges = [(0, 2 * OUTLIERS)] * 4 + [
        (max(m - 0.05, 2 * OUTLIERS), m + 0.05) for m in MISSING_PRIORS
    ]
    # Most boxes have next to no mass, and copying them would take longer than finding them did.
    kept = (grid[grid[:, 0] > total + math.log(LEAST_MASS)] for grid in grids)
    absent, one_member, one_relative, *two = (
        Cells(np.exp(g[:, 0] - total), g[:, 1:3], g[:, 3:5], g[:, 5:7], np.full((len(g), 2), its))
        for g, its in zip(kept, ranges, strict=False)
    )
    with_member, two_relatives = joined(*two[:2]), two[2:]
    return Posterior(
        absent,
        joined(one_member, _part(with_member, 0.0, KNOWN_DIVERGENCE)),
        joined(one_relative, *two_relatives),
        _part(with_member, KNOWN_DIVERGENCE, MAX_DIVERGENCE),
    )


def _add_mosaic(grid: Reals, log_mass: float) -> None:
    """A mosaic is one more way to lack most markers. The tree judges whether it is a relative.

    Its mass is shared among the one-relative boxes, and most among those that lack the most.
    """
    tilted = grid[:, 0] + MOSAIC_TILT * (grid[:, 5] + grid[:, 6]) / 2
    grid[:, 0] = np.logaddexp(grid[:, 0], log_mass + tilted - log_sum(tilted))


def _misfit(data: Data, grid: Reals) -> float:
    """The share of the markers that the likeliest box can explain only as outliers."""
    start, end = np.arcsin(np.sqrt(grid[np.argmax(grid[:, 0]), 3:5]))
    best = np.maximum(
        pair_likelihoods(data, (start, end), 1), pair_likelihoods(data, (0.0, 0.0), 1)
    )
    return float(np.average(best[0] < 2 * data.outlier, weights=data.weights))


def _describe_commoner(grid: Reals, missing: float) -> None:
    """Give two relatives the divergence of the commoner. The nearer lacks only the `missing`."""
    further_is_commoner = grid[:, 3:5].sum(axis=1) > 2 * grid[:, 1:3].sum(axis=1)
    lacking = missing + (1 - missing) * grid[:, 5:7] * further_is_commoner[:, None]
    grid[:, 5:7] = (lacking + np.array([-0.05, 0.05])).clip(max=MAX_DIVERGENCE)
    grid[:, 5] = grid[:, 5].clip(max=MAX_DIVERGENCE - 0.05)


def joined(*parts: Cells) -> Cells:
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def _log_mass(grid: Reals) -> float:
    return log_sum(grid[:, 0])


def _part(cells: Cells, least: float, most: float) -> Cells:
    """The part of the posterior that lies in a range of divergences."""
    cut = cells.divergence.clip(least, most)
    share = (cut[:, 1] - cut[:, 0]) / (cells.divergence[:, 1] - cells.divergence[:, 0])
    kept = np.flatnonzero(share)
    return Cells(
        *(column[kept] for column in cells._replace(mass=cells.mass * share, divergence=cut))
    )
