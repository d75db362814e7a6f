"""A tree, with each clade's label on its branch and the clades of one level in colour."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lake.kernels.phylogeny import Tree
from lake.plots.style import INK, colours, new_figure, open_frame, plain

_MOST_NAMED_TIPS, _MOST_IN_LEGEND = 200, 40
_INCHES_PER_TIP = 0.13


def draw_tree(
    tree: Tree, labels: Mapping[int, str], level: Sequence[int], title: str, unit: str
) -> Figure:
    """`labels` has the clades, and `level` those to colour, by their nodes."""
    starts, ends = tree.tip_ranges()
    tips, nodes = int(ends[0]), len(tree.parent)
    x, y = np.zeros(nodes), starts.astype(float)
    lowest, highest = np.full(nodes, np.inf), np.full(nodes, -np.inf)
    for node in range(nodes - 1, -1, -1):
        if np.isfinite(lowest[node]):
            y[node] = (lowest[node] + highest[node]) / 2
        if node:
            parent = tree.parent[node]
            lowest[parent], highest[parent] = (
                min(lowest[parent], y[node]),
                max(highest[parent], y[node]),
            )
    palette = colours(labels[node] for node in level)
    shade, own = [INK] * nodes, {node: palette[labels[node]] for node in level}
    for node in range(1, nodes):
        x[node] = x[tree.parent[node]] + tree.length[node]
        shade[node] = own.get(node, shade[tree.parent[node]])

    named = tips <= _MOST_NAMED_TIPS
    height = min(tips, _MOST_NAMED_TIPS) * _INCHES_PER_TIP
    figure = new_figure(9, max(height, 3) + 1)
    axes = figure.subplots()
    above = tree.parent[1:]
    corners = np.stack([[x[above], y[above]], [x[above], y[1:]], [x[1:], y[1:]]]).transpose(2, 0, 1)
    axes.add_collection(
        LineCollection(list(corners), colors=shade[1:], linewidths=1.2 if named else 0.6)
    )
    for tip in tree.tips if named else ():
        axes.annotate(
            plain(tree.names[tip]),
            (x[tip], y[tip]),
            (3, 0),
            textcoords="offset points",
            va="center",
            size=7,
        )
    for node, label in labels.items():
        # A label needs the room of a named tip.
        if (ends[node] - starts[node]) / tips * max(height, 3) >= 0.99 * _INCHES_PER_TIP:
            axes.plot(x[node], y[node], "o", color=shade[node], markersize=3.5)
            axes.annotate(
                plain(label),
                (x[node], y[node]),
                (-3, 2),
                textcoords="offset points",
                ha="right",
                size=7,
                weight="bold",
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0},
            )
    axes.set(xlim=(-0.02 * x.max(), 1.02 * x.max()), ylim=(tips, -1), yticks=[], xlabel=unit)
    axes.set_title(plain(title))
    open_frame(axes, "left")
    if 0 < len(palette) <= _MOST_IN_LEGEND:
        patches = [Patch(color=colour) for colour in palette.values()]
        figure.legend(
            patches, list(map(plain, palette)), loc="outside right upper", frameon=False, fontsize=8
        )
    return figure
