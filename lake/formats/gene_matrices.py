"""Gene-presence matrices: Rtab, and the tables of Panaroo, Roary, PIRATE and PPanGGOLiN."""

from __future__ import annotations

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lake.errors import InputError, first_few, repeats
from lake.formats import sources
from lake.formats.cell_types import is_missing
from lake.formats.sheets import plain_heading, refuse_workbook, told_apart

logger = logging.getLogger(__name__)

MAX_CELLS, MAX_ROWS = 10**10, 5 * 10**6
_SEPARATORS, _LINES_LOOKED_AT = "\t,; ", 120
_NAMING = ("genefamily", "clusterfamily", "gene")
_DESCRIBING = frozenset(
    # Roary's, which Panaroo and PPanGGOLiN write too.
    {"gene", "nonuniquegenename", "annotation", "noisolates", "nosequences", "qc"}
    | {"avgsequencesperisolate", "genomefragment", "orderwithinfragment", "accessoryfragment"}
    | {"accessoryorderwithfragment", *(f"{s}groupsizenuc" for s in ("min", "max", "avg"))}
    # PIRATE's.
    | {"allelename", "genefamily", "clusterfamily", "consensusgenename", "consensusproduct"}
    | {"threshold", "allelesatmaximumthreshold", "numbergenomes", "noloci", "products"}
    | {"genomescontainingfissions", "genomescontainingduplications", "numberfissionloci"}
    | {"numberduplicatedloci", "genenames", "cluster", "clusterorder"}
    | {f"{s}{what}" for s in ("min", "max", "average") for what in ("dose", "lengthbp")}
)
_WORDS = dict.fromkeys(("true", "t", "yes", "y", "present", "p", "+"), 1) | dict.fromkeys(
    ("false", "f", "no", "n", "absent", "a", "none", "-", "."), 0
)
_MISSING, _OTHER, _FRACTION = 2, 3, 4

Bits = NDArray[np.uint8]
Line = tuple[int, str]


@dataclass(frozen=True)
class GeneMatrix:
    genes: list[str]
    genomes: list[str]
    bits: Bits
    """[genes, genomes / 8] As `np.packbits` packs each gene's presence."""

    def presence(self, genes: slice = slice(None)) -> NDArray[np.bool_]:
        return np.unpackbits(self.bits[genes], axis=1, count=len(self.genomes)).view(bool)


def read_matrix(uri: str, expected: Collection[str]) -> GeneMatrix:
    """Genomes are the columns, unless it is the rows that have the `expected` genomes' names."""
    refuse_workbook(uri)
    numbered = enumerate(sources.read_lines(uri), 1)
    lines = ((n, line) for n, line in numbered if line.strip(_SEPARATORS + '"'))
    layout = _Layout(uri, list(itertools.islice(lines, _LINES_LOOKED_AT)), set(expected))
    names, packed = list[str](), bytearray()
    for name, present in layout.rows(lines):
        if name.lower() == "total" and names:
            logger.info("%s: its row %r is taken for no gene.", uri, name)
            continue
        names.append(name)
        packed += np.packbits(present).tobytes()
        if len(names) > MAX_ROWS or len(names) * len(present) > MAX_CELLS:
            raise InputError(f"{uri}: has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
    bits = np.frombuffer(packed, np.uint8).reshape(len(names), -1)
    matrix = GeneMatrix(names, layout.names, bits)
    in_rows, in_columns = (len(layout.expected.intersection(its)) for its in (names, layout.names))
    if in_rows == in_columns > 2:
        raise InputError(
            f"{uri}: both its rows and its columns have the tips' names; rename the genes"
        )
    if in_rows > in_columns:
        parts = (matrix.presence(slice(at, at + 256)).T for at in range(0, len(names), 256))
        matrix = GeneMatrix(layout.names, names, np.hstack([np.packbits(p, axis=1) for p in parts]))
    if repeated := repeats(matrix.genomes):
        raise InputError(f"{uri}: more than one genome is named {first_few(repeated)}")
    return GeneMatrix(told_apart(uri, "gene", matrix.genes), matrix.genomes, matrix.bits)


@lru_cache(maxsize=4096)
def _meaning(cell: str) -> int:
    """0 or 1 for a count of copies, or else what is wrong with it as one."""
    if is_missing(text := cell.strip().lower()):
        return _MISSING
    if not re.fullmatch(r"-?\d{1,9}([.,]\d*)?", text):
        return _WORDS.get(text, _OTHER)
    number = float(text.replace(",", "."))
    return int(number > 0) if number >= 0 and number.is_integer() else _FRACTION


class _Layout:
    """What the first lines show: the separator, the header, and whether cells count or list."""

    def __init__(self, uri: str, start: Sequence[Line], expected: set[str]) -> None:
        self._uri, self.expected = uri, expected
        body = [entry for entry in start if not entry[1].startswith("#")][-20:]
        if len(start) < 2 or not body:
            raise InputError(f"{uri}: is not a matrix with a header and rows")
        (_, self._width), self._separator = max(
            ((self._evenness(body, its), its) for its in _SEPARATORS), key=lambda found: found[0]
        )
        # A title fills few cells. R leaves out the heading of its row names.
        rows = (self._cells(*entry, lenient=True) for entry in start)
        enough = max(min(self._width - 1, self._width // 2 + 1), 2)
        at = next((n for n, cells in enumerate(rows) if sum(map(bool, cells)) >= enough), None)
        if at is None or at + 1 == len(start):
            raise InputError(
                f"{uri}: is not a matrix of genes and genomes; it starts {start[0][1][:80]!r}"
            )
        self._header, self._start = start[at][1], start[at + 1 :]
        headings = [cell.strip() for cell in self._cells(*start[at])]
        # Or each row ends in a separator.
        short = len(headings) == self._width - 1 and any(self._cells(*e)[-1] for e in self._start)
        self._headings = [""] * short + headings
        self._width = len(self._headings)
        self._choose_columns([cells for cells in map(self._row, self._start) if cells])

    def _choose_columns(self, rows: list[list[str]]) -> None:
        plain = [plain_heading(heading) for heading in self._headings]
        # Only a table with several of the tools' headings is theirs: a gene may be called qc.
        theirs = sum(name in _DESCRIBING for name in plain) >= 3 or "annotation" in plain[:3]
        self._name_at = next((plain.index(name) for name in _NAMING if name in plain), 0)
        if self._headings[self._name_at] in self.expected:
            raise InputError(f"{self._uri}: has no column of the genes' names; put one first")
        places = [
            place
            for place, heading in enumerate(self._headings)
            if place != self._name_at
            and (place or heading)  # An index of rows has no heading.
            and (heading in self.expected or not (theirs and plain[place] in _DESCRIBING))
        ]
        kinds = {place: Counter(_meaning(row[place]) for row in rows[:20]) for place in places}
        worded = {place for place, its in kinds.items() if its[_OTHER] > its[0] + its[1]}
        self._listing = len(worded) > sum(its[1] > its[_OTHER] for its in kinds.values())
        if self._listing:  # No two genes have the same locus.
            listed = [row[p] for row in rows for p in worded if _meaning(row[p]) == _OTHER]
            if 4 * len(set(listed)) <= len(listed):
                raise InputError(
                    f"{self._uri}: {first_few(sorted(set(listed)))} are neither counts nor loci; "
                    "write 0 for absent and 1 for present"
                )
            worded = {p for p in worded if len(rows) > 2 and len({row[p] for row in rows}) == 1}
        remarks = [place for place in worded if self._headings[place] not in self.expected]
        if remarks:
            names = first_few([self._headings[place] for place in sorted(remarks)])
            logger.info("%s: %s holds words, and is taken for no genome.", self._uri, names)
        for place in places:
            if not self._headings[place] and (kinds[place][0] or kinds[place][1]):
                raise InputError(f"{self._uri}: column {place + 1} has no heading")
        self._places = [place for place in places if self._headings[place] and place not in remarks]
        self.names = [self._headings[place] for place in self._places]
        if not rows or not self.names:
            raise InputError(f"{self._uri}: has no row, or no column of a genome")

    def rows(self, later: Iterator[Line]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        plain = self._places == list(range(1, self._width)) and not self._listing
        for number, line in itertools.chain(self._start, later):
            name, _, rest = line.partition(self._separator)
            # Most lines of a large matrix are single digits, and need no splitting.
            if (
                plain
                and len(rest) == 2 * len(self.names) - 1
                and rest.isascii()
                and '"' not in name
            ):
                codes = np.frombuffer(rest.encode(), np.uint8)
                digits = codes[::2] - ord("0")
                if (
                    name.strip()
                    and digits.max() <= 9
                    and (codes[1::2] == ord(self._separator)).all()
                ):
                    yield name.strip(), digits > 0
                    continue
            if cells := self._row((number, line)):
                if not (name := cells[self._name_at].strip()):
                    raise InputError(f"{self._uri}: line {number} has no name")
                yield name, self._present(number, [cells[place] for place in self._places])

    def _present(self, number: int, cells: list[str]) -> NDArray[np.bool_]:
        if self._listing:
            return np.array(
                [
                    len(cell) > 14 or (bool(cell) and _meaning(cell) not in (0, _MISSING))
                    for cell in cells
                ]
            )
        meanings = np.fromiter(map(_meaning, cells), np.int8, len(cells))
        if meanings.max() > 1:
            place = int(np.argmax(meanings > 1))
            raise InputError(
                f"{self._uri}: line {number} has {cells[place]!r} under {self.names[place]!r}; "
                "write 0 for absent, and 1 or the number of copies for present"
            )
        return meanings > 0

    def _row(self, entry: Line) -> list[str] | None:
        """None for a comment, a note or the header again."""
        number, line = entry
        cells = self._cells(number, line)
        if line == self._header or (len(cells) == 1 and line.count(" ") > 2):
            return None
        if line.startswith("#") and not any(cells[1:]):
            return None
        if len(cells) < self._width or any(cell.strip() for cell in cells[self._width :]):
            raise InputError(
                f"{self._uri}: line {number} has {len(cells)} cells and the header has "
                f"{self._width}; is it cut short, or does a name have the separator in it?"
            )
        return cells

    def _evenness(self, lines: Sequence[Line], separator: str) -> tuple[int, int]:
        """How many lines it cuts into the commonest number of cells, and that number."""
        self._separator = separator
        widths = Counter(len(self._cells(*entry, lenient=True)) for entry in lines)
        return max(((count, width) for width, count in widths.items() if width > 2), default=(0, 0))

    def _cells(self, number: int, line: str, lenient: bool = False) -> list[str]:
        if '"' not in line:
            cells = line.split(self._separator)
            return list(filter(None, cells)) if self._separator == " " else cells
        try:
            return next(
                csv.reader([line], delimiter=self._separator, skipinitialspace=True, strict=True)
            )
        except csv.Error as error:
            if lenient:
                return []
            raise InputError(f"{self._uri}: line {number} has a stray or unclosed quote") from error
