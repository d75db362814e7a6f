"""A tree as right-angled lines, with its root on the left."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from lake.kernels.phylogeny import Tree, node_heights
from lake.kernels.sequences import Reals
from lake.plots.style import INK, open_frame, plain

INCHES_PER_TIP = 0.13
MOST_NAMED_TIPS = 200


def figure_height(tree: Tree, most_named: int = MOST_NAMED_TIPS) -> float:
    return max(min(len(tree.tips), most_named) * INCHES_PER_TIP, 3)


def draw_branches(
    axes: Axes, tree: Tree, unit: str, most_named: int = MOST_NAMED_TIPS
) -> tuple[LineCollection, Reals, Reals]:
    """Returns a line for each node but the root, and where the nodes are. Tips are a unit apart."""
    nodes, tips = len(tree.parent), tree.tips
    x, y = node_heights(tree), tree.tip_ranges()[0].astype(float)
    lowest, highest = np.full(nodes, np.inf), np.full(nodes, -np.inf)
    for node in range(nodes - 1, -1, -1):
        if np.isfinite(lowest[node]):
            y[node] = (lowest[node] + highest[node]) / 2
        if node:
            parent = tree.parent[node]
            lowest[parent] = min(lowest[parent], y[node])
            highest[parent] = max(highest[parent], y[node])
    named, above = len(tips) <= most_named, tree.parent[1:]
    corners = np.stack([[x[above], y[above]], [x[above], y[1:]], [x[1:], y[1:]]]).transpose(2, 0, 1)
    lines = LineCollection(list(corners), colors=INK, linewidths=1.2 if named else 0.6)
    axes.add_collection(lines)
    for tip in tips if named else ():
        axes.annotate(
            plain(tree.names[tip]),
            (x[tip], y[tip]),
            (3, 0),
            textcoords="offset points",
            va="center",
            size=7,
        )
    axes.set(xlim=(-0.02 * x.max(), 1.02 * x.max()), ylim=(len(tips), -1), yticks=[], xlabel=unit)
    open_frame(axes, "left")
    return lines, x, y
