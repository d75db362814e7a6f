"""Gene-presence matrices: Rtab, and the tables of Panaroo, Roary, PIRATE and PPanGGOLiN."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import is_missing
from lake.formats.sheets import place_of, plain_heading, told_apart
from lake.formats.tables import Table, filled_lines, table_lines

logger = logging.getLogger(__name__)

MAX_CELLS, MAX_ROWS = 10**10, 5 * 10**6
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
    layout = _Layout(uri, set(expected))
    names, packed = list[str](), bytearray()
    for name, present in layout.presences():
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
    if not re.fullmatch(r"-?\d{1,9}([.,]\d*)?(e\+0\d)?", text):
        return _WORDS.get(text, _OTHER)
    number = float(text.replace(",", "."))
    return int(number > 0) if number >= 0 and number.is_integer() else _FRACTION


class _Layout(Table):
    """What the first lines show: which columns are genomes, and whether cells count or list."""

    def __init__(self, uri: str, expected: set[str]) -> None:
        super().__init__(uri, filled_lines(table_lines(uri)), "matrix of genes and genomes")
        self.expected = expected
        self._choose_columns([cells for its in self.start if (cells := self.cells(*its))])

    def _choose_columns(self, rows: list[list[str]]) -> None:
        plain = [plain_heading(heading) for heading in self.headings]
        # Only a table with several of the tools' headings is theirs: a gene may be called qc.
        theirs = sum(name in _DESCRIBING for name in plain) >= 3 or "annotation" in plain[:3]
        self._name_at = place_of(plain, _NAMING) or 0
        if self.headings[self._name_at] in self.expected:
            raise InputError(f"{self.uri}: has no column of the genes' names; put one first")
        places = [
            place
            for place, heading in enumerate(self.headings)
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
                    f"{self.uri}: {first_few(sorted(set(listed)))} are neither counts nor loci; "
                    "write 0 for absent and 1 for present"
                )
            worded = {p for p in worded if len(rows) > 2 and len({row[p] for row in rows}) == 1}
        remarks = [place for place in worded if self.headings[place] not in self.expected]
        if remarks:
            names = first_few([self.headings[place] for place in sorted(remarks)])
            logger.info("%s: %s holds words, and is taken for no genome.", self.uri, names)
        for place in places:
            if not self.headings[place] and (kinds[place][0] or kinds[place][1]):
                raise InputError(f"{self.uri}: column {place + 1} has no heading")
        self._places = [place for place in places if self.headings[place] and place not in remarks]
        self.names = [self.headings[place] for place in self._places]
        if not rows or not self.names:
            raise InputError(f"{self.uri}: has no row, or no column of a genome")

    def presences(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        plain = self._places == list(range(1, len(self.headings))) and not self._listing
        for number, line in self.lines():
            name, _, rest = line.partition(self.separator)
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
                    and (codes[1::2] == ord(self.separator)).all()
                ):
                    yield name.strip(), digits > 0
                    continue
            if cells := self.cells(number, line):
                if not (name := cells[self._name_at].strip()):
                    raise InputError(f"{self.uri}: line {number} has no name")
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
                f"{self.uri}: line {number} has {cells[place]!r} under {self.names[place]!r}; "
                "write 0 for absent, and 1 or the number of copies for present"
            )
        return meanings > 0
