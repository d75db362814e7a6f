"""A tree, with each clade's label on its branch and the clades of one level in colour."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from lake.kernels.phylogeny import Tree
from lake.plots.style import INK, add_legend, colours, new_figure, plain
from lake.plots.tree_layout import INCHES_PER_TIP, draw_branches, figure_height


def draw_tree(
    tree: Tree, labels: Mapping[int, str], level: Sequence[int], title: str, unit: str
) -> Figure:
    """`labels` has the clades, and `level` those to colour, by their nodes."""
    (starts, ends), nodes, height = tree.tip_ranges(), len(tree.parent), figure_height(tree)
    palette = colours(labels[node] for node in level)
    shade, own = [INK] * nodes, {node: palette[labels[node]] for node in level}
    for node in range(1, nodes):
        shade[node] = own.get(node, shade[tree.parent[node]])

    figure = new_figure(9, height + 1)
    axes = figure.subplots()
    lines, x, y = draw_branches(axes, tree, unit)
    lines.set_color(shade[1:])
    for node, label in labels.items():
        # A label needs the room of a named tip.
        if (ends[node] - starts[node]) / ends[0] * height >= 0.99 * INCHES_PER_TIP:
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
    axes.set_title(plain(title))
    add_legend(figure, palette)
    return figure
