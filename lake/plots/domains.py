"""Figures of domains' abundances: Preston's plot, the fitted parameters, and dendrograms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Reals
from lake.plots.style import GREY, colours, group_colours, new_figure, open_frame, plain
from lake.plots.tree_layout import MOST_NAMED_TIPS, draw_branches, figure_height

_HEIGHT = "Distance from the root (Ward's height / 2)"


def draw_preston(observed: Reals, expected: Mapping[str, Reals], title: str) -> Figure:
    figure, x = new_figure(8, 4.5), np.arange(len(observed))
    axes = figure.subplots()
    axes.bar(x, observed, color=GREY)
    for (name, values), colour, line in zip(
        expected.items(), colours(expected).values(), ("o-", "s--", "x:"), strict=False
    ):
        axes.plot(x, values, line, color=colour, label=name, markersize=4)
    ticks = [f"{2**n}" if n < 2 else f"{2 ** (n - 1) + 1} to\n{2**n}" for n in x]
    axes.set(
        xticks=x,
        xticklabels=ticks,
        xlabel="Copies in the genome",
        ylabel="Families",
        title=plain(title),
    )
    if expected:
        axes.legend(frameon=False)
    open_frame(axes)
    return figure


def draw_parameters(mu: Reals, sigma: Reals, groups: Sequence[str | None], title: str) -> Figure:
    figure = new_figure(8, 5)
    axes = figure.subplots()
    axes.scatter(sigma**2, mu, 16, group_colours(figure, groups), alpha=0.8, linewidths=0)
    axes.set(xlabel="$\\sigma^2$", ylabel="$\\mu$", title=plain(title))
    open_frame(axes)
    return figure


def draw_dendrogram(
    tree: Tree, groups: Mapping[str, str], title: str, most_named: int = MOST_NAMED_TIPS
) -> Figure:
    figure = new_figure(9, figure_height(tree, most_named) + 1)
    axes = figure.subplots()
    _, x, y = draw_branches(axes, tree, _HEIGHT, most_named)
    shades = group_colours(figure, map(groups.get, tree.tip_names))
    axes.scatter(x[tree.tips], y[tree.tips], 16, shades, zorder=3, linewidths=0)
    axes.set_title(plain(title))
    return figure


def draw_tanglegram(
    left: Tree, right: Tree, groups: Mapping[str, str], titles: tuple[str, str]
) -> Figure:
    figure = new_figure(12, figure_height(left) + 1)
    first, middle, second = figure.subplots(1, 3, width_ratios=(3, 2, 3), sharey=True)
    draw_branches(first, left, _HEIGHT)
    draw_branches(second, right, "Half of the mean distance", most_named=0)
    second.invert_xaxis()
    first.set_title(plain(titles[0]))
    second.set_title(plain(titles[1]))
    place, names = {name: number for number, name in enumerate(right.tip_names)}, left.tip_names
    links = [[(0, number), (1, place[name])] for number, name in enumerate(names)]
    middle.add_collection(
        LineCollection(links, colors=group_colours(figure, map(groups.get, names)), linewidths=1)
    )
    middle.set(xlim=(0, 1), ylim=(len(names), -1))
    middle.set_axis_off()
    return figure
