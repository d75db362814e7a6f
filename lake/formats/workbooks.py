"""A worksheet of an Excel workbook, as tab-separated lines that are numbered as its rows are."""

from __future__ import annotations

import io
import itertools
import logging
import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time, timedelta
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from lake.errors import InputError, LakeError, first_few

logger = logging.getLogger(__name__)

MAX_BYTES, MAX_CELLS = 250 * 10**6, 50 * 10**6
_LAST_ROW, _ROWS_LOOKED_AT = 1 << 20, 100
_BREAKS = re.compile(r"_x000D_|[\t\r\n]")
_PADDED = re.compile(r'((?:"[^"]*"|\\.)*)(00+)')
"""A number format such as 000 or "S"000, which shows 7 as an identifier."""
_UNCALCULATED = "\0"

Rows = dict[int, dict[int, str]]
"""The cells that are not empty, by row and column, from 1."""


def read_worksheet(
    uri: str, chunks: Iterable[bytes], fits: Callable[[str], object] | None
) -> Iterator[str]:
    """Of several visible worksheets, read the only one whose start `fits`, or the only table."""
    content = io.BytesIO()
    for chunk in chunks:
        content.write(chunk)
        _check_size(uri, content.tell())
    try:
        _check_package(uri, content)
        # openpyxl warns of each feature that it could not save again.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
            rows = _Worksheet(_choose(uri, book.worksheets, fits)).all_rows(uri)
    except (LakeError, MemoryError):
        raise
    except Exception as error:  # Zip, XML and openpyxl each have error classes of their own.
        raise InputError(f"{uri}: is a truncated or damaged workbook; save it again") from error
    return _lines(uri, rows)


def _check_size(uri: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{uri}: unpacked, it is larger than a workbook's limit of {MAX_BYTES // 10**6} MB; "
            'save the table as "CSV UTF-8"'
        )


def _check_package(uri: str, content: io.BytesIO) -> None:
    other_format = (
        f"{uri}: is a workbook in a format that is not read, such as .xls, .xlsb or .ods; save it "
        'as .xlsx or "CSV UTF-8"'
    )
    if not content.getvalue().startswith(b"PK"):
        if "EncryptedPackage".encode("utf-16-le") in content.getvalue():
            raise InputError(f"{uri}: is protected by a password; save a copy without one")
        raise InputError(other_format)
    with zipfile.ZipFile(content) as archive:
        names = set(archive.namelist())
        if names & {"content.xml", "xl/workbook.bin", "Index/Document.iwa"}:
            raise InputError(other_format)
        if not any(name.startswith("xl/") for name in names):
            raise InputError(
                f"{uri}: is a zip archive and no workbook; give the table that is in it"
            )
        # No member is unpacked past the size that the directory gives it.
        _check_size(uri, sum(member.file_size for member in archive.infolist()))


def _choose(uri: str, sheets: Iterable[Any], fits: Callable[[str], object] | None) -> Any:
    visible = (sheet for sheet in sheets if sheet.sheet_state == "visible")
    tops = {sheet: top for sheet in visible if (top := _Worksheet(sheet).top())}
    if not tops:
        raise InputError(f"{uri}: its worksheets are all empty or hidden")
    if len(tops) == 1:
        return next(iter(tops))
    fitting = [its for its, top in tops.items() if fits and fits("\n".join(_lines(uri, top)))]
    tables = [its for its, top in tops.items() if sum(len(row) > 1 for row in top.values()) > 1]
    chosen, *others = fitting or tables or tops
    if others:
        raise InputError(
            f"{uri}: the table could be on any of the worksheets "
            f"{first_few([its.title for its in (chosen, *others)], 10)}; hide all but one"
        )
    logger.info("%s: of its worksheets, %r is read.", uri, chosen.title)
    return chosen


class _Worksheet(WorkSheetParser):
    """The parser behind openpyxl's read-only rows.

    Those rows tell nothing of merged cells or of formulas without a value, and are padded or cut
    to a size that the file declares, often wrongly.
    """

    def __init__(self, sheet: Any) -> None:
        book, self._title = sheet.parent, sheet.title
        super().__init__(
            sheet._get_source(),
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        self._padding = cache(
            lambda style: _PADDED.fullmatch(
                ReadOnlyCell(sheet, 1, 1, None, style_id=style).number_format or ""
            )
        )

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if cell["value"] is None and _lacks_its_result(element):
            cell["value"] = _UNCALCULATED
        return cell

    def top(self) -> Rows:
        return dict(itertools.islice(self._filled_rows(), _ROWS_LOOKED_AT))

    def all_rows(self, uri: str) -> Rows:
        rows = dict(sorted(self._filled_rows(), key=lambda row: row[0]))
        for number, row in rows.items():
            if _UNCALCULATED in row.values():
                column = min(place for place, text in row.items() if text == _UNCALCULATED)
                raise InputError(
                    f"{uri}: cell {get_column_letter(column)}{number} of {self._title!r} has a "
                    "formula that was never calculated; open the workbook in a spreadsheet and "
                    "save it"
                )
        numbers = list(rows)
        merged: Any = self.merged_cells
        for area in merged.mergeCell if merged else ():
            if text := rows.get(area.min_row, {}).get(area.min_col):
                below = slice(*(bisect_right(numbers, n) for n in (area.min_row, area.max_row)))
                for number in numbers[below]:
                    rows[number][area.min_col] = text
        return rows

    def _filled_rows(self) -> Iterator[tuple[int, dict[int, str]]]:
        for number, cells in self.parse():
            if not 0 < number <= _LAST_ROW:
                raise ValueError(f"row {number}")
            texts = ((its["column"], self._text(its)) for its in cells if its["value"] is not None)
            if row := {column: text for column, text in texts if text.strip()}:
                yield number, row

    def _text(self, cell: dict[str, Any]) -> str:
        match value := cell["value"]:
            case str():
                return value if value.isprintable() and "_x0" not in value else _one_line(value)
            case bool():
                return str(value).upper()
            case int() | float():
                if value >= 0 and value % 1 == 0 and (padded := self._padding(cell["style_id"])):
                    return re.sub(r'["\\]', "", padded[1]) + str(int(value)).zfill(len(padded[2]))
                # A spreadsheet shows 15 digits. Any further ones are noise from arithmetic.
                return str(value) if isinstance(value, int) else f"{value:.15g}"
            case datetime() if value.time() == time():
                return value.date().isoformat()
            case timedelta():
                minutes, seconds = divmod(round(value.total_seconds()), 60)
                return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        return str(value)


def _lacks_its_result(cell: Element) -> bool:
    """A formula whose result is empty text is marked as text."""
    return cell.find(FORMULA_TAG) is not None and cell.get("t") != "str"


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, _BREAKS.split(text))))


def _lines(uri: str, rows: Rows) -> Iterator[str]:
    """The table starts at the first column of the rows that are more than a title."""
    body = [row for row in rows.values() if len(row) > 1] or rows.values()
    left, right = min(map(min, body)), max(map(max, rows.values()))
    if len(rows) * (right - left + 1) > MAX_CELLS:
        raise InputError(
            f"{uri}: its rows, as far as column {get_column_letter(right)}, are over a "
            f"worksheet's limit of {MAX_CELLS:,} cells"
        )
    for number in range(1, max(rows) + 1):
        cells = [""] * (right - left + 1) if number in rows else []
        for column, text in rows.get(number, {}).items():
            cells[max(column - left, 0)] = (
                '"' + text.replace('"', '""') + '"' if '"' in text else text
            )
        yield "\t".join(cells)
