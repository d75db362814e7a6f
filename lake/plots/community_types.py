"""Each community type's scores, and its mean composition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lake.kernels.sequences import Reals
from lake.plots.style import GREY, INK, colours, new_figure, open_frame, plain

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_TAXA = 17


def draw_scores(types: Mapping[str, tuple[int, Sequence[float]]], title: str) -> Figure:
    """`types` has each one's number of samples, and the `QUANTILES` of their scores."""
    figure, axes = _by_type({name: size for name, (size, _) in types.items()}, title, 0)
    parts = ("whislo", "q1", "med", "q3", "whishi")
    axes.bxp(
        [dict(zip(parts, quantiles, strict=True)) for _, quantiles in types.values()],
        range(len(types)),
        widths=0.6,
        showfliers=False,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": GREY, "edgecolor": INK},
        medianprops={"color": INK, "linewidth": 2},
    )
    axes.set(ylim=(0, 1.02), ylabel="Similarity to its centroid (5th to 95th percentile)")
    return figure


def draw_compositions(
    sizes: Mapping[str, int], taxa: Sequence[str], shares: Reals, title: str
) -> Figure:
    """`shares` is [types, taxa]. The taxa that are largest in any type are named."""
    figure, axes = _by_type(sizes, title, 2.5)
    named = np.argsort(-shares.max(axis=0), kind="stable")[:_MOST_TAXA]
    palette = [*colours(taxa[place] for place in named).items(), ("others", GREY)]
    columns = [*shares[:, named].T, (1 - shares[:, named].sum(axis=1)).clip(0)]
    tops = np.zeros(len(sizes))
    for column, (_, colour) in zip(columns, palette, strict=True):
        axes.bar(
            range(len(sizes)), column, 0.85, tops, color=colour, edgecolor="white", linewidth=0.3
        )
        tops = tops + column
    axes.set(ylim=(0, 1), ylabel="Mean share")
    patches, names = [Patch(color=c) for _, c in palette], [plain(name) for name, _ in palette]
    figure.legend(patches[::-1], names[::-1], loc="outside right center", frameon=False, fontsize=8)
    return figure


def _by_type(sizes: Mapping[str, int], title: str, legend: float) -> tuple[Figure, Axes]:
    figure = new_figure(float(np.clip(1.5 + 0.55 * len(sizes), 4.5, 14)) + legend, 4.5)
    axes = figure.subplots()
    upright = len(sizes) > 22 or max(map(len, sizes)) > 7
    names = [f"{plain(name)}{' ' if upright else chr(10)}({n:,})" for name, n in sizes.items()]
    axes.set_xticks(range(len(sizes)), names, rotation=90 if upright else 0, size=8)
    axes.set(xlim=(-0.6, len(sizes) - 0.4), xlabel="Type (samples)")
    open_frame(axes)
    figure.suptitle(plain(title))
    return figure, axes
