"""Streaming a large table of numbers with named rows and columns, however it was saved."""

from __future__ import annotations

import csv
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lake.errors import InputError
from lake.formats.cell_types import is_missing, type_column
from lake.kernels.taxon_names import taxon_likeness

logger = logging.getLogger(__name__)

_SEPARATORS = "\t,;| "
_JOIN = "\x1f"
_LINES_LOOKED_AT, _CHARACTERS_LOOKED_AT = 150, 1 << 22
_CELLS_AT_ONCE = 1 << 21
_NUMBER = re.compile(r"[-+−(]?[\d.,][\d.,'’\s]*([eE][-+]?\d+)?\s?[%)]?")  # noqa: RUF001


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


class Block:
    """Some rows of a grid."""

    def __init__(self, grid: Grid, lines: list[int], rows: list[str]) -> None:
        self._grid, self.lines = grid, lines
        self._cells = pc.split_pattern(pa.array(rows, pa.large_string()), _JOIN).flatten()

    def column(self, place: int) -> list[str]:
        cells = self._cells.take(np.arange(place, len(self._cells), len(self._grid.headings)))
        return [cell.strip() for cell in cells.to_pylist()]

    def first_row(self) -> list[str]:
        return [cell.strip() for cell in self._cells[: len(self._grid.headings)].to_pylist()]

    def numbers(self, places: Sequence[int], warn: bool = True) -> sparse.csr_array:
        """[rows, places] A missing value is 0. Anything else must be a number, and not negative."""
        width = len(self._grid.headings)
        columns = np.full(width, -1)
        columns[list(places)] = np.arange(len(places))
        zeros = pc.or_(pc.equal(self._cells, "0"), pc.equal(self._cells, "0.0"))
        filled = ~zeros.to_numpy(zero_copy_only=False).reshape(-1, width) & (columns >= 0)
        rows, where = np.nonzero(filled)
        cells = self._cells.take(np.flatnonzero(filled)).dictionary_encode()
        spellings = cells.dictionary

        def refusal(spelling: int, problem: str) -> InputError:
            at = int(np.argmax(cells.indices.to_numpy() == spelling))
            cell = spellings[spelling].as_py()
            return InputError(
                f"{self._grid.uri}: line {self.lines[rows[at]]} has {cell!r} "
                f"under {self._grid.headings[where[at]]!r}{problem}"
            )

        try:
            values = spellings.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            texts = [text.strip().removesuffix("%").strip() for text in spellings.to_pylist()]
            for number, text in enumerate(texts):
                if text[:1] == "#" or not (is_missing(text) or text == "-" or is_number(text)):
                    raise refusal(number, f", which is no number{self._grid.advice}") from None
            typed = type_column("", [text for text in texts if is_number(text)])
            if typed.values and typed.type not in ("BIGINT", "DOUBLE"):
                cause = typed.doubt or "its numbers are spelt in several ways"
                raise InputError(f"{self._grid.uri}: {cause}; write numbers as 1234.5") from None
            values = np.array([float(typed.values.get(text, "nan")) for text in texts])
        missing = np.isnan(values)
        if warn and missing.any() and pc.any(zeros).as_py() and self is self._grid.first:
            logger.warning("%s", refusal(int(missing.argmax()), ". Missing values count as 0."))
        values = np.where(missing, 0, values)
        if (values < 0).any():
            problem = ". Negative values, such as log-ratios, are no abundances"
            raise refusal(int(np.argmax(values < 0)), problem)
        if np.isinf(values).any():
            raise refusal(int(np.argmax(values)), ", which is no abundance")
        entries = values[cells.indices.to_numpy()], (rows, columns[where])
        matrix = sparse.csr_array(entries, shape=(len(self.lines), len(places)))
        matrix.eliminate_zeros()
        grouped = pc.match_substring_regex(spellings, r"^\s*[1-9]\d{0,2}\.\d{3}\s*$")
        grouped = grouped.to_numpy(zero_copy_only=False)
        could_be_counts = (values[~grouped] % 1 == 0).all() and (values < 1000).all()
        percent = any(np.allclose(matrix.sum(axis=axis), 100, atol=0.1) for axis in range(2))
        if grouped.any() and could_be_counts and not percent:
            raise refusal(int(np.argmax(grouped)), "; is its point for decimals or for thousands?")
        return matrix


class Grid:
    """Its header is the first line that is as wide as its rows. Titles and comments may precede it.

    R leaves out the heading of its row names, so a header may be one short; that heading is "".
    One sample's list of taxa and their numbers needs no header.
    """

    def __init__(
        self, uri: str, lines: Iterable[str], advice: str = ". --ignore skips a column"
    ) -> None:
        self.uri, self.advice = uri, advice
        numbered = ((n, line) for n, line in enumerate(lines, 1) if line.strip(_SEPARATORS + '"'))
        start, size = [], 0
        for number, line in numbered:
            start.append((number, line))
            size += len(line)
            if len(start) >= _LINES_LOOKED_AT or (size > _CHARACTERS_LOOKED_AT and len(start) > 9):
                break
        body = [entry for entry in start if not entry[1].startswith("#")][-20:]
        if len(start) < 2 or not body:
            raise InputError(f"{uri}: is not a table with a header and rows")
        self._separator = max(_SEPARATORS, key=lambda its: self._evenness(body, its))
        if not self._evenness(body, self._separator)[0]:
            raise InputError(f"{uri}: is not a table; it starts {start[0][1][:80]!r}")
        rows = [self._cells(*entry) for entry in start]
        width = median_high(len(_stripped(self._cells(*entry))) for entry in body)
        # An index and the row names may both lack a heading.
        wide = [
            (len(_stripped(cells)) >= width - 1 and sum(map(bool, cells)) >= max(width - 2, 2))
            or (len(cells) == width == 2 and not cells[0])
            for cells in rows
        ]
        at = wide.index(True) if True in wide else 0
        while at + 1 < len(rows) and wide[at + 1] and _is_comment(rows[at], rows[at + 1]):
            at += 1
        self.headings = _stripped(rows[at])
        if len(self.headings) == width - 1 and self.headings[0]:
            self.headings.insert(0, "")
        header = start[at][1]
        if taxon_likeness(self.headings[0]) > 0.5 and all(map(is_number, self.headings[1:])):
            if len(self.headings) > 2:
                raise InputError(f"{uri}: has no header; its first line has a taxon and numbers")
            self.headings, header, at = ["taxon", "abundance"], "", at - 1
        self.comments = [line for _, line in start[: max(at, 0)]]
        self._blocks = self._read(header, itertools.chain(start[at + 1 :], numbered))
        first = next(self._blocks, None)
        if first is None:
            raise InputError(f"{uri}: has a header and no rows")
        self.first = first

    def blocks(self) -> Iterator[Block]:
        """All of them, once."""
        return itertools.chain([self.first], self._blocks)

    def numeric_columns(self) -> list[int]:
        """Those that are mostly numbers. A stray word in one is a fault to report."""

        def is_text(cells: list[str]) -> bool:
            present = [cell for cell in cells if not is_missing(cell) and cell != "-"]
            return 2 * sum(map(is_number, present)) < len(present)

        cells = enumerate(self.first.first_row())
        return [p for p, cell in cells if is_number(cell) or not is_text(self.first.column(p))]

    def _evenness(self, lines: list[tuple[int, str]], separator: str) -> tuple[int, int, bool]:
        """How many lines it cuts into the commonest number of cells, and how many are numbers."""
        self._separator = separator
        try:
            rows = [self._cells(*entry) for entry in lines]
        except InputError:
            return 0, 0, False
        width = median_high(map(len, rows))
        even = [cells for cells in rows if abs(len(cells) - width) <= 1 < len(cells)]
        ending_in_numbers = sum(any(map(is_number, cells[1:40])) for cells in even)
        # A tab is in no name, and a space or a comma may be in every one.
        return len(even) * (2 if separator == "\t" else 1), ending_in_numbers, separator == ";"

    def _cells(self, number: int, line: str) -> list[str]:
        return [cell.strip() for cell in self._joined(number, line).split(_JOIN)]

    def _joined(self, number: int, line: str) -> str:
        if '"' not in line and self._separator != " ":
            return line.replace(self._separator, _JOIN)
        try:
            reader = csv.reader(
                [line.strip(" ")], delimiter=self._separator, skipinitialspace=True, strict=True
            )
            return _JOIN.join(next(reader))
        except csv.Error as error:
            raise InputError(f"{self.uri}: line {number} has a stray or unclosed quote") from error

    def _read(self, header: str, lines: Iterator[tuple[int, str]]) -> Iterator[Block]:
        width = len(self.headings)
        numbers: list[int] = []
        rows: list[str] = []
        for number, line in lines:
            row = self._joined(number, line)
            if line == header or (
                line.startswith("#") and not any(map(is_number, row.split(_JOIN, 9)[1:9]))
            ):
                continue
            if (size := row.count(_JOIN) + 1) != width:
                cells = _stripped([cell.strip() for cell in row.split(_JOIN)])
                if size == 1:  # A note under the table.
                    continue
                # Only a last column of remarks, such as MetaPhlAn's, may be left off.
                if len(cells) > width or (size < width and not self._may_lack(size)):
                    raise InputError(
                        f"{self.uri}: line {number} has {size} cells and the header has {width}; "
                        "is it cut short, or does a name have the separator in it?"
                    )
                row = _JOIN.join(cells + [""] * (width - len(cells)))
            numbers.append(number)
            rows.append(row)
            if len(rows) * width >= _CELLS_AT_ONCE:
                yield Block(self, numbers, rows)
                numbers, rows = [], []
        if rows:
            yield Block(self, numbers, rows)

    def _may_lack(self, size: int) -> bool:
        remarks = re.compile(r".*(species|genus|family|order|class|taxonomy|confidence).*", re.I)
        return all(map(remarks.fullmatch, self.headings[size:]))


def _stripped(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_comment(cells: list[str], following: list[str]) -> bool:
    """Of several lines that start with #, the last that has no numbers is the header."""
    marked = cells[0].startswith("#") and following[0].startswith("#")
    return marked and not following[0].startswith("#q2:") and not any(map(is_number, following[1:]))
