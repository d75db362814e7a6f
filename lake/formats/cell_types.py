"""Giving a column of cells an SQL type, and spelling its values as SQL does."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import NamedTuple

_MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "missing"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {f"not {what}" for what in ("applicable", "available", "collected", "provided")}
)
_IDENTIFIER = re.compile(r"(^|[\W_])(id|accession|barcode)$")
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_DATE_HEADING = re.compile(r"(^|[\W_])date($|[\W_])")
_DAY_SERIALS = range(10_000, 60_000)  # The years 1927 to 2064.
_THREE_PARTS = re.compile(r"\s*\w+\W+\w+\W+\d+")  # As every one of _DAY_FORMATS has.
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?Z?$")
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%)]?")  # noqa: RUF001
_MOST_DIGITS = 15  # Longer whole numbers are identifiers, and a double would round them.


class TypedColumn(NamedTuple):
    type: str
    values: dict[str, str]
    """The value of each cell that is not missing."""
    doubt: str | None = None
    """Why the column stays text, if it can be read in two ways, or nearly has a type."""


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def composed(cell: str) -> str:
    """With each accent as part of its letter. macOS writes them apart, which looks the same."""
    return unicodedata.normalize("NFC", cell)


def folded(cell: str) -> str:
    """What is left of a label without letter case, full-width letters or a full stop."""
    return unicodedata.normalize("NFKC", cell).casefold().rstrip(".")


def is_number(cell: str) -> bool:
    """Whether it looks like one, in any spelling."""
    return bool(_NUMBER.fullmatch(cell))


def type_column(name: str, cells: Collection[str]) -> TypedColumn:
    """Find the one reading that fits every cell. A column that has none, or several, is text.

    >>> type_column("bmi", ["21,5", "NA", "30"])
    TypedColumn(type='DOUBLE', values={'21,5': '21.5', '30': '30'}, doubt=None)
    >>> type_column("visit", ["01/02/2024"]).doubt
    "'01/02/2024' could be 2024-02-01 or 2024-01-02"
    """
    present = sorted({cell for cell in cells if not is_missing(cell)})
    text = TypedColumn("VARCHAR", {cell: composed(cell) for cell in present})
    if not present or _IDENTIFIER.search(name):
        return text
    for kind, spellings in _READERS.items():
        readings = [values for read in spellings if (values := _read_all(read, present))]
        if not readings:
            continue
        # A lone point is a decimal point unless the column shows otherwise.
        if kind == "DOUBLE" and not any("," in cell for cell in present):
            readings = readings[:1]
        for cell in present:
            if len(meanings := dict.fromkeys(values[cell] for values in readings)) > 1:
                return text._replace(doubt=f"{cell!r} could be {' or '.join(meanings)}")
        if kind == "DOUBLE" and all(map(_is_whole, readings[0].values())):
            kind = "BIGINT"
            if _DATE_HEADING.search(name) and all(
                int(v) in _DAY_SERIALS for v in readings[0].values()
            ):
                return text._replace(doubt=f"{present[0]!r} could be a spreadsheet's day number")
        return TypedColumn(kind, readings[0])

    for kind, spellings in _READERS.items():
        odd = [cell for cell in present if not any(_read_all(read, [cell]) for read in spellings)]
        if len(odd) <= len(present) / 2:
            cause = f"{odd[0]!r} is not a {kind}" if odd else "its cells are spelt in several ways"
            return text._replace(doubt=cause)
    return text


def _read_all(read: Callable[[str], str], cells: Collection[str]) -> dict[str, str] | None:
    try:
        return {cell: read(cell) for cell in cells}
    except ValueError:
        return None


def _is_whole(value: str) -> bool:
    return bool(re.fullmatch(rf"-?\d{{1,{_MOST_DIGITS}}}", value))


def _number(point: str, thousands: str, cell: str) -> str:
    """Leading zeros make a cell an identifier, not a number."""
    cell = re.sub("[\u00a0\u202f]", " ", cell).replace("\u2212", "-")
    whole = rf"0|[1-9]\d{{0,{_MOST_DIGITS - 1}}}|[1-9]\d{{0,2}}([{thousands}]\d{{3}}){{1,4}}"
    pattern = rf"[-+]?(({whole})([{point}]\d+)?|[{point}]\d+)([eE][-+]?\d{{1,2}})?"
    if not re.fullmatch(pattern, cell, re.ASCII):
        raise ValueError(cell)
    return f"{Decimal(re.sub(f'[{thousands}]', '', cell).replace(point, '.')).normalize():f}"


def _truth(cell: str) -> str:
    if cell.lower() not in ("true", "false"):
        raise ValueError(cell)
    return cell.lower()


def _day(spelling: str, cell: str) -> str:
    day = _MIDNIGHT.sub("", cell)
    # strptime is slow to refuse, and each cell of a text column meets every spelling.
    if not _THREE_PARTS.fullmatch(day):
        raise ValueError(cell)
    return datetime.strptime(day, spelling).date().isoformat()


_READERS: dict[str, list[Callable[[str], str]]] = {
    "DOUBLE": [partial(_number, ".", ", '"), partial(_number, ",", ". '")],
    "BOOLEAN": [_truth],
    "DATE": [partial(_day, spelling) for spelling in _DAY_FORMATS],
}
