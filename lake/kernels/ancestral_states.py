"""Each gene's gains and losses on each branch of a tree, from its presence at the tips."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lake.kernels.compiling import compiled, lean
from lake.kernels.line_search import BEST, LEAST, advance, begin
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Integers, Reals

Presence = NDArray[np.bool_]

_SHORTEST_BRANCH = 1e-6
"""As a share of the mean. Tips that differ across no length at all would have no likelihood."""
_RATE_STEP, _RATE_TOLERANCE = 1.0, 1e-6
_FASTEST = 100.0
"""Changes on a mean branch. Beyond it, the tips say nothing of their ancestors."""


@dataclass(frozen=True)
class AncestryRules:
    method: Literal["parsimony", "likelihood", "stochastic"] = "parsimony"


def gene_events(tree: Tree, presence: Presence, method: str) -> tuple[Reals, Reals]:
    """[genes, nodes] Gains and losses on the branch above each node, from [genes, tips].

    >>> from lake.formats.trees import parse_tree
    >>> tree = parse_tree("((a:1,b:1):1,(c:1,(d:1,e:1):1):1);", "")
    >>> gains, losses = gene_events(tree, np.array([[0, 0, 0, 1, 1]], bool), "parsimony")
    >>> gains[0].tolist(), losses.sum().item()
    ([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0], 0.0)
    """
    presence = np.ascontiguousarray(presence)
    gains, losses = np.zeros((2, len(presence), len(tree.parent)))
    if method == "parsimony":
        _parsimony(tree.parent, tree.tips, presence, gains, losses)
    else:
        lengths, rates = _lengths(tree), gene_rates(tree, presence)[0]
        expected = method == "stochastic"
        _posterior(tree.parent, tree.tips, lengths, presence, rates, expected, gains, losses)
    return gains, losses


def gene_rates(tree: Tree, presence: Presence) -> tuple[Reals, Reals]:
    """Each gene's likeliest rate, the same for gain and loss, and its log-likelihood there."""
    return _rates(tree.parent, tree.tips, _lengths(tree), np.ascontiguousarray(presence))


def _lengths(tree: Tree) -> Reals:
    return np.asarray(np.fmax(tree.length, _SHORTEST_BRANCH * tree.length[1:].mean()))


@compiled()
def _parsimony(
    parent: Integers, tips: Integers, presence: Presence, gains: Reals, losses: Reals
) -> None:
    """Ties are shared as Panstripe shares them: every best state of a child gets all of the
    weight of its parent's state. That is not the mean over all shortest histories."""
    dearer = np.empty(len(parent), np.int32)  # The changes below a node if present, less if not.
    present = np.empty(len(parent))
    for gene in range(len(presence)):
        dearer[:] = 0
        for place, tip in enumerate(tips):
            dearer[tip] = -2 if presence[gene, place] else 2
        for node in range(len(parent) - 1, 0, -1):
            dearer[parent[node]] += min(max(dearer[node], -1), 1)
        present[0] = (1 - np.sign(dearer[0])) / 2
        for node in range(1, len(parent)):
            had, cost = present[parent[node]], dearer[node]
            gained, lost = (1 - had) * (cost <= -1), had * (cost >= 1)
            kept, total = had * (cost <= 1), 1.0
            if abs(cost) == 1:
                total += gained + lost
            present[node] = (kept + gained) / total
            gains[gene, node], losses[gene, node] = gained / total, lost / total


@lean
def _upward(
    parent: Integers, tips: Integers, lengths: Reals, tip_states: Presence, rate: float, work: Reals
) -> float:
    """The log-likelihood. For each node, `work` gets the likelihoods of what is below it if the
    gene is absent and present, up to a factor, and the chance of a change on its branch."""
    for node in range(len(parent)):
        work[node, 0], work[node, 1] = 1.0, 1.0
    for place, tip in enumerate(tips):
        work[tip, 0 if tip_states[place] else 1] = 0.0
    total = 0.0
    for node in range(len(parent) - 1, 0, -1):
        change = -math.expm1(-2 * rate * lengths[node]) / 2
        work[node, 2] = change
        absent, present, above = work[node, 0], work[node, 1], parent[node]
        work[above, 0] *= absent * (1 - change) + present * change
        work[above, 1] *= present * (1 - change) + absent * change
        size = work[above, 0] + work[above, 1]
        if size < 1e-50:
            work[above, 0] /= size
            work[above, 1] /= size
            total += math.log(size)
    return total + math.log((work[0, 0] + work[0, 1]) / 2)


@compiled()
def _rates(
    parent: Integers, tips: Integers, lengths: Reals, presence: Presence
) -> tuple[Reals, Reals]:
    """Climb from under one change on the whole tree to the first peak. The likelihood can rise
    again towards an endless rate, which would explain any gene and place nothing."""
    rates, likelihoods = np.empty(len(presence)), np.empty(len(presence))
    work, whole = np.empty((len(parent), 3)), lengths[1:].sum()
    highest = math.log(_FASTEST * (len(parent) - 1) / whole)
    for gene in range(len(presence)):
        states, at, last = presence[gene], math.log(0.5 / whole), -math.inf
        while at < highest:
            here = _upward(parent, tips, lengths, states, math.exp(at), work)
            if here <= last:
                break
            at, last = at + _RATE_STEP, here
        search, at = begin(at - 2 * _RATE_STEP, at)
        while not math.isnan(at):
            here = _upward(parent, tips, lengths, states, math.exp(at), work)
            at = advance(search, at, -here, _RATE_TOLERANCE)
        rates[gene], likelihoods[gene] = math.exp(search[BEST]), -search[LEAST]
    return rates, likelihoods


@compiled()
def _posterior(
    parent: Integers,
    tips: Integers,
    lengths: Reals,
    presence: Presence,
    rates: Reals,
    expected: bool,
    gains: Reals,
    losses: Reals,
) -> None:
    """The `expected` changes, at most one a branch, or else those between the likeliest states."""
    work, present = np.empty((len(parent), 3)), np.empty(len(parent))
    for gene in range(len(presence)):
        _upward(parent, tips, lengths, presence[gene], rates[gene], work)
        present[0] = work[0, 1] / (work[0, 0] + work[0, 1])
        for node in range(1, len(parent)):
            if_absent, if_present, change = work[node, 0], work[node, 1], work[node, 2]
            had = present[parent[node]]
            up = (1 - had) * change * if_present / (change * if_present + (1 - change) * if_absent)
            down = had * change * if_absent / (change * if_absent + (1 - change) * if_present)
            present[node] = min(max(had + up - down, 0.0), 1.0)
            if expected:
                # Changes are a Poisson process. Their number is odd if the two ends differ.
                mean = rates[gene] * lengths[node]
                odd, even = mean / math.tanh(mean), mean * math.tanh(mean)
                undone = ((up + down) * (odd - 1) + (1 - up - down) * even) / 2
                cap = max(up + down + 2 * undone, 1.0)
                gains[gene, node], losses[gene, node] = (up + undone) / cap, (down + undone) / cap
            else:
                gains[gene, node] = had <= 0.5 < present[node]
                losses[gene, node] = present[node] <= 0.5 < had
