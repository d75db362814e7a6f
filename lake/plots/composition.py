"""Samples' compositions as stacked bars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lake.kernels.sequences import Reals
from lake.plots.style import DARK_GREY, GREY, colours, new_figure, open_frame, plain

_MOST_NAMED_SAMPLES, _MOST_BARS, _MOST_IN_LEGEND = 80, 200, 27
_LETTERS_IN_AN_INCH = 14


def draw_composition(
    samples: Sequence[tuple[str, str]], labels: Sequence[str], shares: Reals, title: str
) -> Figure:
    """`shares` is [(cohort, sample) pairs, labels]. What a row lacks of 1 is unclassified.

    Larger cohorts come first. In each, a sample stands with those that have the same largest clade.
    """
    count, sizes = len(samples), dict(Counter(cohort for cohort, _ in samples).most_common())
    place = {cohort: number for number, cohort in enumerate(sizes)}
    order = np.lexsort((-shares.max(axis=1), shares.argmax(axis=1), [place[c] for c, _ in samples]))
    palette, shares = _parts(labels, shares[order])
    bounds = np.cumsum([0, *sizes.values()])
    edges = np.union1d(np.arange(0, count, -(-count // _MOST_BARS)), bounds)
    means = np.add.reduceat(shares, edges[:-1]) / np.diff(edges)[:, None]

    figure = new_figure(float(np.clip(3 + 0.14 * count, 6, 12)), 5)
    axes, tops = figure.subplots(), np.zeros(len(means))
    for column, colour in zip(means.T, palette.values(), strict=True):
        axes.stairs(tops + column, edges, baseline=tops, fill=True, color=colour, linewidth=0)
        tops = tops + column
    axes.set(xlim=(0, count), ylim=(0, 1), xticks=[], ylabel="Share of the species")
    if count <= _MOST_NAMED_SAMPLES:
        names = [plain(samples[n][1]) for n in order]
        axes.set_xticks(np.arange(count) + 0.5, names, rotation=90, size=7)
        axes.vlines(edges, 0, 1, color="white", linewidth=0.8)
    elif count > _MOST_BARS:
        axes.set_xlabel(f"{count:,} samples; a bar is the mean of up to {np.diff(edges).max()}")
    _mark_cohorts(figure, axes, sizes)
    open_frame(axes)
    figure.suptitle(title)
    patches, names = [Patch(color=its) for its in palette.values()], list(map(plain, palette))
    figure.legend(patches[::-1], names[::-1], loc="outside right center", frameon=False, fontsize=8)
    return figure


def _parts(labels: Sequence[str], shares: Reals) -> tuple[dict[str, str], Reals]:
    """A colour for each column, with the rarest clades in one and what is unclassified last."""
    palette = colours(labels)
    if len(labels) > _MOST_IN_LEGEND:
        by_size = np.argsort(-shares.sum(axis=0), kind="stable")
        kept, rest = np.sort(by_size[: _MOST_IN_LEGEND - 1]), by_size[_MOST_IN_LEGEND - 1 :]
        palette = colours(labels[n] for n in kept) | {f"{len(rest)} rarer clades": DARK_GREY}
        shares = np.column_stack([shares[:, kept], shares[:, rest].sum(axis=1)])
    unclassified = (1 - shares.sum(axis=1)).clip(0)
    return palette | {"unclassified": GREY}, np.column_stack([shares, unclassified])


def _mark_cohorts(figure: Figure, axes: Axes, cohorts: Mapping[str, int]) -> None:
    """Names stand upright if any is too long. Those that are too narrow even then share one."""
    sizes = np.array(list(cohorts.values()))
    names = [f"{plain(cohort)} ({size:,})" for cohort, size in cohorts.items()]
    letters = _LETTERS_IN_AN_INCH * (figure.get_figwidth() - 2.5) / sizes.sum()
    if (narrow := np.count_nonzero(sizes * letters < 2)) > 1:
        sizes = np.r_[sizes[:-narrow], sizes[-narrow:].sum()]
        names[-narrow:] = [f"{narrow:,} smaller cohorts ({sizes[-1]:,})"]
    lengths, bounds = np.array(list(map(len, names))), np.cumsum(sizes)
    upright = len(names) > 1 and (lengths > sizes * letters).any()
    if upright:
        figure.set_figheight(figure.get_figheight() + lengths.max() / _LETTERS_IN_AN_INCH)
    axes.vlines(bounds[:-1], 0, 1, color="white", linewidth=3)
    top = axes.secondary_xaxis("top")
    top.set_xticks(bounds - sizes / 2, names, rotation=90 if upright else 0, size=8)
    top.tick_params(length=0)
    top.spines["top"].set_visible(False)
