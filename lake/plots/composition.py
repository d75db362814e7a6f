"""Samples' compositions as stacked bars."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lake.kernels.sequences import Reals
from lake.plots.style import GREY, MANY_POINTS, colours, new_figure, open_frame, plain

_MOST_NAMED_SAMPLES, _MOST_IN_LEGEND = 80, 27


def draw_composition(
    samples: Sequence[tuple[str, str]], labels: Sequence[str], shares: Reals, title: str
) -> Figure:
    """`shares` is [(cohort, sample) pairs, labels]. What a row lacks of 1 is unclassified.

    Within its cohort, a sample stands with those that have the same largest part.
    """
    palette = colours(labels)
    if len(labels) > _MOST_IN_LEGEND:
        by_size = np.argsort(-shares.sum(axis=0), kind="stable")
        kept, rest = np.sort(by_size[: _MOST_IN_LEGEND - 1]), by_size[_MOST_IN_LEGEND - 1 :]
        palette = colours([*(labels[n] for n in kept), f"{len(rest)} rarer clades"])
        shares = np.column_stack([shares[:, kept], shares[:, rest].sum(axis=1)])
    palette["unclassified"] = GREY
    shares = np.column_stack([shares, (1 - shares.sum(axis=1)).clip(0)])
    cohorts, cohort_of = np.unique([cohort for cohort, _ in samples], return_inverse=True)
    order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1), cohort_of))

    count = len(samples)
    figure = new_figure(float(np.clip(3 + 0.14 * count, 6, 14)), 5)
    axes = figure.subplots()
    edges, tops = np.arange(count + 1) - 0.5, np.zeros(count)
    for column, colour in zip(shares[order].T, palette.values(), strict=True):
        bars = axes.stairs(tops + column, edges, baseline=tops, fill=True, color=colour, lw=0)
        bars.set_rasterized(count * len(palette) > MANY_POINTS)
        tops = tops + column
    axes.set(xlim=(-0.5, count - 0.5), ylim=(0, 1), xticks=[], ylabel="Share of the species")
    if count <= _MOST_NAMED_SAMPLES:
        axes.set_xticks(range(count), [plain(samples[n][1]) for n in order], rotation=90, size=7)
        axes.vlines(edges, 0, 1, color="white", linewidth=0.8)
    sizes = np.bincount(cohort_of)
    bounds = np.cumsum(sizes) - 0.5
    axes.vlines(bounds[:-1], 0, 1, color="white", linewidth=3 if count < 500 else 1)
    top = axes.secondary_xaxis("top")
    names = [f"{plain(cohort)} ({size:,})" for cohort, size in zip(cohorts, sizes, strict=True)]
    # At this size, about 14 letters fit in an inch.
    room = 14 * (figure.get_figwidth() - 2.5) * sizes / count
    crowded = len(names) > 1 and any(map(operator.gt, map(len, names), room))
    top.set_xticks(bounds - sizes / 2, names, rotation=90 if crowded else 0, size=8)
    if crowded:
        figure.set_figheight(5 + max(map(len, names)) / 14)
    top.tick_params(length=0)
    top.spines["top"].set_visible(False)
    open_frame(axes)
    figure.suptitle(title)
    patches = [Patch(color=colour) for colour in palette.values()]
    names = list(map(plain, palette))
    figure.legend(patches[::-1], names[::-1], loc="outside right center", frameon=False, fontsize=8)
    return figure
