"""Figures of gene gain and loss against branch length, for one pangenome or several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lake.kernels.sequences import Reals
from lake.plots.style import (
    GREY,
    INK,
    MANY_POINTS,
    add_legend,
    colours,
    new_figure,
    open_frame,
    plain,
)


class Points(NamedTuple):
    x: Reals
    y: Reals
    is_tip: Reals | None = None


class Band(NamedTuple):
    x: Reals
    middle: Reals
    low: Reals
    high: Reals


def draw_series(
    points: Mapping[str, Points], bands: Mapping[str, Band], labels: tuple[str, str], title: str
) -> Figure:
    """Points and bands of one name share a colour. Tips are hollow."""
    figure, palette = new_figure(8, 5), colours(dict.fromkeys([*points, *bands]))
    axes = figure.subplots()
    for name, (x, y, is_tip) in points.items():
        tips = np.zeros(len(x), bool) if is_tip is None else is_tip.astype(bool)
        for own, face in ((tips, "none"), (~tips, palette[name])):
            axes.scatter(
                x[own],
                y[own],
                14,
                face,
                edgecolors=palette[name],
                linewidths=0.6,
                alpha=0.65,
                rasterized=len(x) > MANY_POINTS,
            )
    limits = axes.get_ylim()
    for name, band in bands.items():
        axes.fill_between(band.x, band.low, band.high, color=palette[name], alpha=0.2, linewidth=0)
        axes.plot(band.x, band.middle, color=palette[name])
    if points:  # A curve that runs away must not flatten the data.
        axes.set_ylim(limits)
    axes.set(xlabel=labels[0], ylabel=labels[1], title=title)
    open_frame(axes)
    add_legend(figure, palette)
    return figure


def draw_intervals(
    names: Sequence[str], panels: Mapping[str, Sequence[Sequence[float | None]]], title: str
) -> Figure:
    """Each panel has an estimate and its interval for each name."""
    figure = new_figure(max(2 + 1.9 * len(panels), 7), 1.6 + 0.22 * min(len(names), 200))
    row: Sequence[Axes] = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, values) in zip(row, panels.items(), strict=True):
        estimate, low, high = np.array(values, float).T
        axes.axvline(0, color=GREY, zorder=0)
        axes.hlines(np.arange(len(names)), low, high, color=INK, linewidth=1)
        axes.plot(estimate, np.arange(len(names)), "o", color=INK, markersize=3.5)
        axes.set_xlabel(plain(label), size=9)
        axes.tick_params(labelsize=8)
        axes.locator_params("x", nbins=3 if len(panels) > 1 else 7)
        open_frame(axes)
    row[0].set(
        yticks=range(len(names)), yticklabels=list(map(plain, names)), ylim=(len(names) - 0.5, -0.5)
    )
    figure.suptitle(title, size=11)
    return figure
