"""Kraken 2's reports, and those that Bracken writes in the same form."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from lake.errors import InputError

_LINE = re.compile(
    r'[\s"]*[\d.,]+~(?P<clade>\d+)~(?P<own>\d+)~(\d+~\d+~)?(?P<rank>[A-Z-]?\d*)~\d+~'
    r'(?P<indent> *)(?P<name>.*[^\s"])[\s"]*'.replace("~", '"?[\t,;]"?')
)
_RANKS = {"D", "K", "P", "C", "O", "F", "G", "S"}
_TOP_LEVELS = 2
"""Recent taxonomies leave Bacteria, Viruses and other entries this near the root without a rank."""


def is_report(line: str) -> bool:
    """Whether a line is the top one of a report."""
    row = _LINE.fullmatch(line)
    return bool(row and row["name"] in ("unclassified", "root"))


def read_report(uri: str, lines: Iterable[str]) -> Counter[str]:
    """The reads of each lineage, less those of the taxa within it."""
    reads: Counter[str] = Counter()
    above: list[tuple[int, str]] = []
    total = 0
    for number, line in enumerate(lines, 1):
        if not (row := _LINE.fullmatch(line)):
            if not re.match(r'[\s"]*[\d.]+"?[\t,;]', line):  # A title or a note.
                continue
            raise InputError(f"{uri}: line {number} is cut short, or is not of a Kraken report")
        depth, rank, name = len(row["indent"]), row["rank"], re.sub("[;|]", " ", row["name"])
        while above and above[-1][0] >= depth:
            above.pop()
        if rank in _RANKS:
            above.append((depth, f"{rank.lower()}__{name}"))
        # Debian's kraken2 2.1.2 leaves out most ranks, so that only their names can tell.
        elif depth and (depth <= 2 * _TOP_LEVELS or not rank) and name != "cellular organisms":
            above.append((depth, name))
        total += int(row["clade"]) * (depth == 0)
        if own := int(row["own"]):
            reads[";".join(part for _, part in above) or "unclassified"] += own
    # Bracken rounds each taxon's estimate down.
    if not 0.99 * total - len(reads) <= reads.total() <= 1.01 * total:
        raise InputError(
            f"{uri}: its taxa have {reads.total():,} reads and its top lines {total:,}; is it cut "
            "short, filtered, or without its indentation?"
        )
    return reads
