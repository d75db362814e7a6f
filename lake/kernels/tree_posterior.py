"""The joint posterior of all of a reference's clades in one sample.

A strain sits at one place in the tree of clades: in a clade but in none of its children, partway
along the branch to a clade, or outside every clade. Each place holds a strain with prior odds of
its own and a flat prior on the abundance, and all the abundances sum to 1. The total below any
point is then a sum of independent parts, so its distribution is a convolution. One pass up the
tree and one down give every clade's exact marginal, on a grid of abundances.

That a clade and its relative outweigh the clade alone is left to the markers' likelihood, which
keeps each step a product of vectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lake.kernels.clade_posterior import KNOWN_DIVERGENCE, MAX_DIVERGENCE, Cells, Posterior, joined
from lake.kernels.compiling import compiled
from lake.kernels.frequency_grids import STEPS, box_weights, likelihood
from lake.kernels.sequences import Integers, Reals

TOTAL_ODDS = 8.0
"""Of all places together. The likeliest number of strains is about its square root."""
UNCULTURED, RELATIVE = 0.1, 0.5
"""The odds of a place without isolates, and of a branch, against a place with isolates."""
STRAYS, STRAY_SHARE = 0.4, 0.12
"""How often recombination has put some of a clade's markers on a strain from elsewhere in the
tree, and the mean of the exponential prior on how many."""
ACROSS_ROOT = 0.2
"""The odds of a relative, for a clade that shares its sites with one across the root."""
LOSSES, LOSS_SHARE = 0.15, 0.06
"""The odds that recombination has left a member with just too few markers to pass for one, and
the further share that makes that e times rarer. Only descendants' markers give such a one away."""
MISLEADING = 1e-5
"""How often a clade's markers say nothing true. It settles evidence that fits no tree."""

_NEGLIGIBLE = 1e-100


class Nesting(NamedTuple):
    """Clades, parents first."""

    parent: Integers
    """-1 for none."""
    cultured: NDArray[np.bool_]
    """[clades + 1] Whether any isolate is in the clade and none of its children; last, in none."""
    mirrored: NDArray[np.bool_]
    """Whether the clade's markers are mostly the other alleles of another clade's markers.

    So it is on the two sides of the root. A strain between them is a relative of both, and must
    not be counted twice, so it is counted as outside every clade.
    """


class Marginal(NamedTuple):
    """One clade's posterior, given all clades' markers."""

    abundance: Reals
    """[STEPS + 1] The probability of each abundance of its members. The first is of none."""
    members: Cells
    """The boxes of each explanation, with their probabilities."""
    relative: Cells
    both: Cells
    stray: Cells
    """Where the clade is absent, and a strain from elsewhere has some of its markers."""


def marginals(nesting: Nesting, evidence: Sequence[Posterior]) -> list[Marginal]:
    """`evidence` is each clade's posterior by itself, with its four explanations equally likely."""
    count = len(evidence)
    odds = np.where(nesting.cultured, 1.0, UNCULTURED)
    unit = TOTAL_ODDS / (odds.sum() + RELATIVE * count) / STEPS
    branches = [
        _Branch(alone, RELATIVE * unit, bool(mirrored))
        for alone, mirrored in zip(evidence, nesting.mirrored, strict=True)
    ]

    # The weight of each total inside a clade, and last inside the root, which -1 reaches too.
    inside = [np.concatenate([[1], np.full(STEPS, unit * own)]) for own in odds]
    passed: dict[int, tuple[Reals, Reals]] = {}
    for clade in reversed(range(count)):
        siblings, message = inside[nesting.parent[clade]], branches[clade].up(inside[clade])
        passed[clade] = siblings, message
        inside[nesting.parent[clade]] = _scaled(_sums(siblings, message))

    # The weight that the rest of the tree gives to each of those totals.
    outside = {-1: (np.arange(STEPS + 1) == STEPS).astype(float)}
    found = []
    for clade, parent in enumerate(nesting.parent.tolist()):
        siblings, message = passed[clade]
        above = _less(outside[parent], siblings)
        outside[parent] = _less(outside[parent], message)
        outside[clade], marginal = branches[clade].down(inside[clade], above)
        found.append(marginal)
    return found


class _Branch:
    """A clade's markers, which link its members' total to that with its relatives included."""

    def __init__(self, alone: Posterior, relative_odds: float, mirrored: bool) -> None:
        absent, self.members, self.relative, self.both = alone
        self.odds = 0.0 if mirrored else relative_odds
        odds = [_stray_odds(cells) for cells in (self.relative, self.both)]
        self.uncounted = [np.zeros_like(its) for its in odds]
        """The odds of the boxes that are reported as relatives and take no share of the branch."""
        for cells, its, uncounted in zip(
            (self.relative, self.both), odds, self.uncounted, strict=True
        ):
            between = mirrored & (cells.middle < 1 - KNOWN_DIVERGENCE)
            its[between] += ACROSS_ROOT
            uncounted[between] = its[between]
        beside_stray = self.both._replace(
            mass=self.both.mass * (odds[1] - self.uncounted[1]),
            upper=self.both.lower,
            divergence=self.both.missing,
        )
        # Across the root, what one side loses the other gains, and that is counted already.
        losses = _loss_odds(self.relative) * (ACROSS_ROOT if mirrored else 1)
        thinned = self.relative._replace(mass=self.relative.mass * losses)
        self.members = joined(self.members, beside_stray, thinned)
        self.plain = likelihood(self.members.upper, self.members.mass) + MISLEADING
        """The likelihood of each abundance of members, if the branch has no strain of its own."""
        self.plain += likelihood(self.both.lower, self.both.mass * self.uncounted[1])
        self.stray = self.relative._replace(mass=self.relative.mass * (odds[0] - self.uncounted[0]))
        self.plain[0] += absent.mass.sum() + self.relative.mass @ odds[0]

    def up(self, inside: Reals) -> Reals:
        beside = self.both.mass * box_weights(self.both.lower, inside) / 2
        with_relative = likelihood(
            np.concatenate([self.relative.upper, self.both.upper]),
            np.concatenate([inside[0] * self.relative.mass, beside]),
        )
        return _scaled(inside * self.plain + self.odds * with_relative)

    def down(self, inside: Reals, above: Reals) -> tuple[Reals, Marginal]:
        lone = self.odds * box_weights(self.relative.upper, above)
        beside = self.odds * box_weights(self.both.upper, above) / 2
        outside = above * self.plain + likelihood(self.both.lower, self.both.mass * beside)
        outside[0] += self.relative.mass @ lone

        total = outside @ inside
        through = inside * above
        weights = (
            box_weights(self.members.upper, through),
            lone * inside[0] + self.uncounted[0] * through[0],
            beside * box_weights(self.both.lower, inside)
            + self.uncounted[1] * box_weights(self.both.lower, through),
        )
        members, relative, both = (
            cells._replace(mass=cells.mass * weight / total)
            for cells, weight in zip((self.members, self.relative, self.both), weights, strict=True)
        )
        stray = self.stray._replace(mass=self.stray.mass * through[0] / total)
        return _scaled(outside), Marginal(outside * inside / total, members, relative, both, stray)


def _stray_odds(cells: Cells) -> Reals:
    """Against the flat prior on divergence that the boxes were integrated under."""
    share = MAX_DIVERGENCE - cells.middle
    flat = 1 / (MAX_DIVERGENCE - KNOWN_DIVERGENCE)
    return np.asarray(STRAYS * np.exp(-share / STRAY_SHARE) / STRAY_SHARE / flat)


def _loss_odds(cells: Cells) -> Reals:
    excess = cells.middle - KNOWN_DIVERGENCE
    return np.asarray(LOSSES * np.exp(-excess / LOSS_SHARE))


def _less(totals: Reals, part: Reals) -> Reals:
    """The weight of each remainder, given the weights of a total and of one part of it."""
    return _scaled(_sums(totals[::-1].copy(), part)[::-1])


@compiled(fastmath=True)
def _sums(first: Reals, second: Reals) -> Reals:
    """The half of a convolution in which the total is at most 1."""
    totals, backward, size = np.empty(len(first)), second[::-1].copy(), len(first)
    for total in range(size):
        weight, rest = 0.0, backward[size - 1 - total :]
        for part in range(total + 1):
            weight += first[part] * rest[part]
        totals[total] = weight
    return totals


def _scaled(weights: Reals) -> Reals:
    # Tiny weights are raised: arithmetic near underflow is slow, and a total of 0 has no shares.
    return np.asarray(np.maximum(weights / weights.max(), _NEGLIGIBLE))
