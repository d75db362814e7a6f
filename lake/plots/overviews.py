"""Figures that sum up a whole lake, and keep their size however much it holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from lake.kernels.sequences import Reals
from lake.plots.style import (
    INK,
    MANY_POINTS,
    add_legend,
    colours,
    group_colours,
    new_figure,
    open_frame,
    plain,
)

_MOST_ROWS = 25


def draw_bars(names: Sequence[str], parts: Sequence[str], sizes: Reals, label: str) -> Figure:
    """`sizes` is [names, parts]. Of many names, the first are shown."""
    figure, axes = _by_row(names, legend_rows=len(parts))
    shown, palette = sizes[:_MOST_ROWS], colours(parts)
    starts = shown.cumsum(axis=1) - shown
    for column, start, colour in zip(shown.T, starts.T, palette.values(), strict=True):
        axes.barh(range(len(shown)), column, 0.75, start, color=colour)
    axes.set(xlabel=label, xlim=(0, shown.sum(axis=1).max()))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=sizes.max() > 1))
    add_legend(figure, palette)
    return figure


def draw_coverage(depths: Reals, breadths: Reals, cohorts: Sequence[str]) -> Figure:
    figure = new_figure(8, 4.2)
    axes, many = figure.subplots(), len(depths) > MANY_POINTS
    x = np.geomspace(min(depths.min() / 1.5, 0.1), max(depths.max() * 1.5, 10), 200)
    axes.plot(x, -np.expm1(-x), color=INK, linewidth=0.8, zorder=0)
    # Shuffled, or the last cohort would hide the others.
    order, shades = (
        np.random.default_rng(0).permutation(len(depths)),
        group_colours(figure, cohorts),
    )
    axes.scatter(
        depths[order],
        breadths[order],
        6 if many else 22,
        [shades[place] for place in order],
        alpha=0.75,
        linewidths=0,
        rasterized=many,
    )
    axes.set(xscale="log", xlim=(x[0], x[-1]), ylim=(-0.02, 1.04), xlabel="Depth", ylabel="Breadth")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda depth, _: f"{depth:g}x"))
    open_frame(axes)
    return figure


def draw_divergences(clades: Sequence[str], divergences: Reals, novel: NDArray[np.bool_]) -> Figure:
    """The clades with most novel relatives come first."""
    relatives = Counter(np.array(clades)[novel].tolist())
    names = sorted(set(clades), key=lambda name: (-relatives[name], name))
    figure, axes = _by_row(names, legend_rows=2)
    row_of = {name: row for row, name in enumerate(names)}
    rows = np.array([row_of[clade] for clade in clades])
    y = rows + np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    palette, many = colours(["of the clade", "a novel relative"]), len(rows) > MANY_POINTS
    for own, colour, marker in zip((~novel, novel), palette.values(), "oD", strict=True):
        own = own & (rows < _MOST_ROWS)
        size = 4 if many else 16
        axes.scatter(
            divergences[own], y[own], size, colour, marker=marker, alpha=0.6, lw=0, rasterized=many
        )
    axes.set(xlim=(-0.02, 1), xlabel="Divergence")
    axes.grid(axis="y", linewidth=0.3)
    add_legend(figure, palette)
    return figure


def draw_significance(
    pairs: Sequence[tuple[str, str]], kinds: Sequence[str], q_values: Reals
) -> Figure:
    """A bar for each feature and variable."""
    figure, axes = _by_row([""] * len(pairs), legend_rows=3)
    axes.set_yticklabels([f"{plain(feature)} and {plain(name)}" for feature, name in pairs])
    heights = -np.log10(q_values.clip(1e-300))
    axes.barh(range(len(pairs)), heights, 0.7, color=group_colours(figure, kinds))
    axes.axvline(-np.log10(0.05), color=INK, linestyle="--", linewidth=1)
    axes.set(xlabel="$-\\log_{10}$ q. Past the dashed line, q is under 0.05")
    axes.set_xlim(0, max(2, 1.03 * heights.max()))
    return figure


def _by_row(names: Sequence[str], legend_rows: int) -> tuple[Figure, Axes]:
    shown = names[:_MOST_ROWS]
    figure = new_figure(8, 0.9 + max(0.24 * len(shown), 0.18 * min(legend_rows, 40)))
    axes = figure.subplots()
    axes.set_yticks(range(len(shown)), list(map(plain, shown)), size=8)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    if len(names) > len(shown):
        axes.set_title(f"The first {len(shown)} of {len(names):,}", size=9)
    open_frame(axes)
    return figure, axes
