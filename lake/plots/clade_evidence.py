"""One sample's reads at one clade's markers, and the posterior that they give."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lake.kernels.sequences import Integers, Reals
from lake.plots.style import GREY, INK, colours, new_figure, open_frame

Curves = Mapping[str, tuple[Reals, Reals]]
"""The edges of bins, and the probability in each, by what the curve is of."""

MEMBERS, RELATIVE, EITHER = "the clade", "a novel relative", "the strain, by the published model"
_COLOUR = colours([MEMBERS, RELATIVE, EITHER])
_MOST_BARS = 600


def draw_evidence(
    hits: Integers, depths: Integers, abundance: Curves, divergence: Curves, title: str
) -> Figure:
    figure = new_figure(10, 6)
    panels = figure.subplot_mosaic([["markers"] * 3, ["shares", "abundance", "divergence"]])
    figure.suptitle(title, size=10)

    axes, each = panels["markers"], -(-len(hits) // _MOST_BARS)
    starts = np.arange(0, len(hits), each)
    edges = np.append(starts, len(hits))
    for counts, colour, label in (
        (depths, GREY, "other alleles"),
        (hits, _COLOUR[MEMBERS], "the clade's allele"),
    ):
        means = np.add.reduceat(counts, starts) / np.diff(edges)
        axes.stairs(means, edges, fill=True, color=colour, label=label, linewidth=0)
    averaged = f", averaged {each} at a time" if each > 1 else ""
    axes.set(xlim=(0, len(hits)), xlabel=f"Markers along the genome{averaged}", ylabel="Reads")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=8)

    covered = depths > 0
    panels["shares"].hist(hits[covered] / depths[covered], 25, range=(0, 1), color=INK)
    panels["shares"].set(xlabel="Share of reads with the clade's allele", ylabel="Markers")
    _draw_curves(panels["abundance"], abundance, "Abundance")
    _draw_curves(panels["divergence"], divergence, "Divergence")
    for axes in panels.values():
        open_frame(axes)
    return figure


def _draw_curves(axes: Axes, curves: Curves, quantity: str) -> None:
    """Each curve's area is its probability."""
    for name, (edges, mass) in curves.items():
        label = name if name == EITHER else f"{name}: {mass.sum():.0%}"
        axes.stairs(
            mass / np.diff(edges), edges, fill=True, alpha=0.75, color=_COLOUR[name], label=label
        )
    axes.set(xlim=(0, 1), xlabel=quantity, ylabel="Posterior density")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    if curves:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=8)
    else:
        axes.text(0.5, 0.5, "None from this model", ha="center", transform=axes.transAxes)
