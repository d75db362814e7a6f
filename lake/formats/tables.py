"""The one way in for tables: their lines, their separator, their header and their cells."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_high

from lake.errors import InputError
from lake.formats import sources, texts
from lake.formats.cell_types import is_number

MAX_BYTES = 100 * 10**9
SEPARATORS = "\t,;| "
JOIN = "\x1f"
"""What is between the cells of a row, whatever the file has there."""
ZIP_START = b"PK\x03\x04"
_OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
_LINES_LOOKED_AT, _CHARACTERS_LOOKED_AT = 150, 1 << 22

Line = tuple[int, str]


def table_lines(
    uri: str, limit: int = MAX_BYTES, fits: Callable[[str], object] | None = None
) -> Iterator[str]:
    """Stream the lines of a text file or a workbook. `fits` knows a worksheet by its start."""
    chunks = sources.read_chunks(uri, limit)
    start = next(chunks, b"")
    chunks = itertools.chain([start], chunks)
    if start.startswith((ZIP_START, _OLD_OFFICE_START)):
        from lake.formats.workbooks import read_worksheet

        lines = read_worksheet(uri, chunks, fits)
    else:
        lines = texts.decode_lines(uri, chunks)
    # What comes with text that was copied from a web page.
    return ("" if line.startswith("```") else line.replace("\u00a0", " ") for line in lines)


def filled_lines(lines: Iterable[str]) -> Iterator[Line]:
    return ((n, line) for n, line in enumerate(lines, 1) if line.strip(SEPARATORS + '"'))


def declared_separator(first_line: str) -> str:
    """Excel's way to name it.

    >>> declared_separator("sep=;"), declared_separator('"sep=,"'), declared_separator("a,b")
    (';', ',', '')
    """
    found = re.fullmatch(rf'"?sep=([{SEPARATORS}])"?[{SEPARATORS}]*\n?', first_line, re.I)
    return found[1] if found else ""


def split_line(line: str, separator: str) -> list[str]:
    """Cells with the spaces around them, or none if a quote is stray or unclosed."""
    if '"' not in line:
        cells = line.split(separator)
        return list(filter(None, cells)) if separator == " " else cells
    try:
        return next(
            csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        return []


class Table:
    """Its header is the first line that is as wide as its rows. Titles and comments may precede it.

    R leaves out the heading of its row names, so a header may be one short; that heading is "".
    """

    def __init__(self, uri: str, lines: Iterable[Line], kind: str = "table") -> None:
        self.uri, self._later = uri, iter(lines)
        start = _first_lines(self._later)
        declared = declared_separator(start[0][1]) if start else ""
        start = start[bool(declared) :]
        texts = [line for _, line in start]
        body = [line for line in texts if not line.startswith("#")][-20:]
        if len(start) < 2 or not body:
            raise InputError(f"{uri}: is not a {kind} with a header and rows")
        merits = {its: _merit(texts, body, its) for its in declared or SEPARATORS}
        self.separator = max(merits, key=merits.__getitem__)
        if not merits[self.separator][0]:
            raise InputError(f"{uri}: is not a {kind}; it starts {texts[0][:80]!r}")
        rows = [split_line(line, self.separator) for line in body]
        width = median_high(len(_trimmed(cells)) for cells in rows)
        at = _header_among([split_line(line, self.separator) for line in texts], width)
        self.comments, self._header, self.start = texts[:at], start[at], start[at + 1 :]
        self.headings = self._headings(rows[-len(self.start) :], width)

    def _headings(self, rows: list[list[str]], width: int) -> list[str]:
        cells = self._joined(*self._header).split(JOIN)
        headings = _trimmed(cells)
        # In a table of lists, most rows may end in empty cells.
        all_longer = all(len(row) == len(cells) + 1 for row in rows) and any(r[-1] for r in rows)
        if not (all_longer or len(headings) == width - 1) or not any(headings[:1]):
            return headings
        if len(cells) >= median_high(map(len, rows)):
            raise InputError(
                f"{self.uri}: column {width} has no heading; give it one or, if each heading "
                "belongs to the next column, move them"
            )
        return ["", *headings]

    def do_without_header(self, headings: list[str]) -> None:
        """What was taken for the header is the first row."""
        self.headings, self.start, self._header = headings, [self._header, *self.start], (0, "")

    def lines(self) -> Iterator[Line]:
        """All that are below the header, once. `start` keeps the first of them."""
        return itertools.chain(self.start, self._later)

    def row(self, number: int, line: str) -> str | None:
        """One cell for each heading, joined by JOIN. None for a comment, a note or the header."""
        if line == self._header[1] or (
            line.startswith("#")
            and not any(is_number(its.strip()) for its in split_line(line, self.separator)[1:9])
        ):
            return None
        row, width = self._joined(number, line), len(self.headings)
        if (size := row.count(JOIN) + 1) == width:
            return row
        if size == 1 and " " in row.strip():
            return None
        cells = _trimmed(row.split(JOIN))
        if len(cells) > width or not all(map(self._may_be_left_off, self.headings[size:])):
            raise InputError(
                f"{self.uri}: line {number} has {size} cells and the header has {width}; "
                "is it cut short, or does a name have the separator in it?"
            )
        return JOIN.join(cells + [""] * (width - len(cells)))

    def cells(self, number: int, line: str) -> list[str]:
        """Those of `row`, if it is one."""
        cells = split_line(line, self.separator)
        if len(cells) == len(self.headings) and line != self._header[1] and line[0] != "#":
            return cells
        return row.split(JOIN) if (row := self.row(number, line)) else []

    def _may_be_left_off(self, heading: str) -> bool:
        return False

    def _joined(self, number: int, line: str) -> str:
        if '"' not in line and self.separator != " ":
            return line.replace(self.separator, JOIN)
        if not (cells := split_line(line, self.separator)):
            raise InputError(
                f"{self.uri}: line {number} has a stray or unclosed quote, or a cell of two lines"
            )
        return JOIN.join(cells)


def _first_lines(lines: Iterator[Line]) -> list[Line]:
    start, size = [], 0
    for number, line in lines:
        start.append((number, line))
        size += len(line)
        if len(start) >= _LINES_LOOKED_AT or (size > _CHARACTERS_LOOKED_AT and len(start) > 9):
            break
    return start


def _merit(start: Sequence[str], body: Sequence[str], separator: str) -> tuple[int, ...]:
    """A separator cuts the rows evenly, at best into numbers, and cuts the header likewise."""
    rows = [split_line(line, separator) for line in body]
    width = median_high(map(len, rows))

    def is_even(cells: list[str]) -> bool:
        return abs(len(cells) - width) <= 1 < len(cells)

    even = list(filter(is_even, rows))
    numeric = sum(any(is_number(cell.strip()) for cell in cells[1:40]) for cells in even)
    upwards = (split_line(its, separator) for its in reversed(start) if not its.startswith("#"))
    return (
        # A tab is in no name, and a space or a comma may be in every one.
        len(even) * (2 if separator == "\t" else 1),
        2 * numeric >= len(even),
        sum(1 for _ in itertools.takewhile(is_even, upwards)),
        numeric,
        sum(len(cells) == width for cells in even),
        separator == ";",
    )


def _header_among(lines: list[list[str]], width: int) -> int:
    usual = median_high(map(len, lines[-20:]))
    found: tuple[int, list[str]] | None = None
    for place, cells in enumerate(map(_trimmed, lines)):
        # An index and the row names may both lack a heading.
        is_wide = (len(cells) >= width - 1 and sum(map(bool, cells)) >= max(width - 2, 2)) or (
            len(cells) == width == 2 and not cells[0]
        )
        if found and not (is_wide and _is_comment(found[1], cells)):
            break
        if is_wide and not _is_above_header(cells, lines[place + 1 : place + 10], usual):
            found = place, cells
    return found[0] if found else 0


def _is_above_header(cells: list[str], below: list[list[str]], most: int) -> bool:
    """Whether it is a title over a narrow or sparse table, or names groups of columns."""
    rows = [_trimmed(row) for row in below if len(row) <= most]
    worded = [not any(map(is_number, row)) for row in rows]
    if any(len(row) > len(cells) + 1 for row in itertools.compress(rows, worded)):
        return True
    return "" in cells[1:] and worded[:2] == [True, False] and all(rows[0][1:])


def _is_comment(cells: list[str], following: list[str]) -> bool:
    """Of several lines that start with #, the last that has no numbers is the header."""
    marked = cells[0].startswith("#") and following[0].startswith("#")
    return marked and not following[0].startswith("#q2:") and not any(map(is_number, following[1:]))


def _trimmed(cells: list[str]) -> list[str]:
    """Without spaces around them, and without empty ones at the end."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
