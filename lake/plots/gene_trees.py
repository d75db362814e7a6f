"""A pangenome's tree: coloured by its events, or beside its matrix."""

from __future__ import annotations

from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Reals
from lake.plots.style import INK, new_figure, open_frame, plain
from lake.plots.tree_layout import draw_branches, figure_height


def draw_events(tree: Tree, events: Reals, title: str, unit: str) -> Figure:
    """`events` has a value for each node but the root."""
    figure = new_figure(9, figure_height(tree) + 1)
    axes = figure.subplots()
    lines = draw_branches(axes, tree, unit)[0]
    shades = LinearSegmentedColormap.from_list("", ["#bbbbbb", "#44aa99", "#332288", "#cc3311"])
    lines.set(array=events, cmap=shades, norm=PowerNorm(0.5, 0, max(events.max(), 1)), color=None)
    figure.colorbar(lines, label="Genes gained or lost", location="top", shrink=0.5, aspect=30)
    figure.suptitle(plain(title))
    return figure


def draw_matrix(tree: Tree, shares: Reals, genes: int, title: str, unit: str) -> Figure:
    """`shares` is an image of the tips by the genes, in which a pixel can stand for several."""
    figure = new_figure(12, min(figure_height(tree), 10) + 1)
    left, right = figure.subplots(1, 2, width_ratios=(1, 3), sharey=True)
    draw_branches(left, tree, unit, most_named=75)
    tips, shades = len(tree.tips), LinearSegmentedColormap.from_list("", ["white", INK])
    right.imshow(shares, shades, vmin=0, vmax=1, aspect="auto", extent=(0, genes, tips - 0.5, -0.5))
    right.set(xlabel="Accessory genes, commonest first; dark is present", ylim=(tips, -1))
    open_frame(right, "left")
    figure.suptitle(plain(title))
    return figure
