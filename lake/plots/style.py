"""Colours that stay apart in colour blindness, and users' text as a figure can show it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# Paul Tol's muted scheme.
_HUES = (
    "#332288",
    "#cc6677",
    "#44aa99",
    "#ddcc77",
    "#88ccee",
    "#882255",
    "#117733",
    "#aa4499",
    "#999933",
)
GREY, DARK_GREY, INK = "#dddddd", "#999999", "#333333"
_LONGEST_LABEL, _MOST_IN_LEGEND, _MOST_GROUPS = 40, 40, 18
MANY_POINTS = 2000
"""More are stored as pixels in an SVG or PDF file, which would be slow to open."""


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=150, layout="constrained")


def colours(names: Iterable[str]) -> dict[str, str]:
    """Once the hues run out, they come again paler, then darker."""
    shades = [
        to_hex(tuple(part + (toward - part) * share for part in to_rgb(hue)))  # type: ignore[arg-type]
        for toward, share in ((0, 0), (1, 0.5), (0, 0.45))
        for hue in _HUES
    ]
    return dict(zip(names, itertools.cycle(shades), strict=False))


def plain(text: str) -> str:
    r"""Shortened, and safe from being read as mathematics or from breaking an SVG file.

    >>> print(plain("$5 or $6"))
    \$5 or \$6
    """
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
    return re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", text).replace("$", r"\$")


def add_legend(figure: Figure, palette: Mapping[str, str]) -> None:
    """Unless it would be too long to read."""
    if 0 < len(palette) <= _MOST_IN_LEGEND:
        patches, names = [Patch(color=its) for its in palette.values()], list(map(plain, palette))
        figure.legend(patches, names, loc="outside right upper", frameon=False, fontsize=8)


def group_colours(figure: Figure, groups: Iterable[str | None]) -> list[str]:
    """The largest groups get a colour and a place in the legend."""
    sizes = Counter(filter(None, groups := list(groups)))
    palette = colours(sorted(name for name, _ in sizes.most_common(_MOST_GROUPS)))
    rest = {f"{len(sizes) - len(palette):,} others": DARK_GREY} if len(sizes) > len(palette) else {}
    add_legend(figure, palette | rest)
    return [palette.get(name or "", DARK_GREY) for name in groups]


def open_frame(axes: Axes, *also: str) -> None:
    for side in ("top", "right", *also):
        axes.spines[side].set_visible(False)
