"""Streaming a large table of numbers with named rows and columns, however it was saved."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lake.errors import InputError
from lake.formats.cell_types import is_missing, is_number, type_column
from lake.formats.tables import JOIN, Line, Table
from lake.kernels.taxon_names import taxon_likeness

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE = 1 << 21
_REMARKS = re.compile("species|genus|family|order|class|taxonomy|confidence", re.I)


class Block:
    """Some rows of a grid."""

    def __init__(self, grid: Grid, lines: list[int], rows: list[str]) -> None:
        self._grid, self.lines = grid, lines
        self._cells = pc.split_pattern(pa.array(rows, pa.large_string()), JOIN).flatten()

    def column(self, place: int) -> list[str]:
        cells = self._cells.take(np.arange(place, len(self._cells), len(self._grid.headings)))
        return [cell.strip() for cell in cells.to_pylist()]

    @cached_property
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


class Grid(Table):
    """A table that is read in blocks. One sample's list of taxa and numbers needs no header."""

    def __init__(
        self,
        uri: str,
        lines: Iterable[Line],
        advice: str = ". --ignore skips a column",
        is_row: Callable[[list[str]], bool] | None = None,
    ) -> None:
        """`is_row` knows the first cells of any other table that has no header."""
        super().__init__(uri, lines)
        self.advice = advice
        if is_row and is_row(self.headings):
            self.do_without_header([f"column {n + 1}" for n in range(len(self.headings))])
        elif taxon_likeness(self.headings[0]) > 0.5 and all(map(is_number, self.headings[1:])):
            if len(self.headings) > 2:
                raise InputError(f"{uri}: has no header; its first line has a taxon and numbers")
            self.do_without_header(["taxon", "abundance"])
        self._blocks = self._read()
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

        cells = enumerate(self.first.first_row)
        return [p for p, cell in cells if is_number(cell) or not is_text(self.first.column(p))]

    def check_names(self, place: int, what: str) -> None:
        """Refuse to take a taxon's abundances for the names of the rows."""
        if taxon_likeness(self.headings[place]) > 0.5 and all(
            map(is_number, self.first.column(place))
        ):
            raise InputError(f"{self.uri}: has no column of the {what}' names; put one first")

    def _read(self) -> Iterator[Block]:
        rows = ((n, row) for n, line in self.lines() if (row := self.row(n, line)) is not None)
        while some := dict(itertools.islice(rows, -(-_CELLS_AT_ONCE // len(self.headings)))):
            yield Block(self, list(some), list(some.values()))

    def _may_be_left_off(self, heading: str) -> bool:
        """Only last columns of remarks, such as MetaPhlAn's."""
        return bool(_REMARKS.search(heading))
