"""Writing a user's output file, so that a failure leaves an earlier one whole."""

from __future__ import annotations

import csv
import logging
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from xopen import xopen

from lake.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

FIGURE_FORMATS = ("png", "svg", "pdf")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A scratch file with the same name. A device, a pipe or a link is written to, not replaced."""
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"{target}: is a folder, or its folder does not exist")
    is_plain = not target.is_symlink() and (target.is_file() or not target.exists())
    with tempfile.TemporaryDirectory(dir=target.parent if is_plain else None) as folder:
        yield (scratch := Path(folder, target.name))
        if is_plain:
            scratch.replace(target)
            return
        with scratch.open("rb") as source, target.open("wb", 0) as sink, suppress(BrokenPipeError):
            shutil.copyfileobj(source, sink)


def write_csv(target: Path, rows: Iterable[Sequence[object]]) -> Path:
    """Its ending can ask for compression."""
    with (
        replacing(target) as scratch,
        xopen(scratch, "wt", encoding="utf-8", newline="", threads=0) as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(rows)
    return target


def save_figure(target: Path, figure: Figure) -> None:
    if target.suffix[1:].lower() not in FIGURE_FORMATS:
        raise InputError(f"{target}: end it in .png, .svg or .pdf")
    with (
        replacing(target) as scratch,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        figure.savefig(scratch)
    if caught:  # Such as a letter that the font lacks, which is said once for each.
        logger.warning("The figure %s may be flawed. %s", target.name, caught[0].message)
