"""Small tables of text, whose header is known by the names of its columns."""

from __future__ import annotations

import csv
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import is_number
from lake.formats.tables import SEPARATORS, declared_separator, split_line, table_lines

logger = logging.getLogger(__name__)

MAX_BYTES, MAX_CELLS = 200 * 10**6, 100 * 10**6
_LINES_ABOVE_HEADER = 100


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, str]
    """The cells that have a role, by role. A role without a column is empty."""
    others: dict[str, str]
    """The remaining cells, by their heading in lower case."""


@lru_cache(maxsize=4096)
def plain_heading(heading: str) -> str:
    """
    >>> plain_heading("#Sample ID"), plain_heading("Subject.ID")
    ('sampleid', 'subjectid')
    """
    return re.sub(r"[\W_]", "", heading.lower())


def place_of(plain: Sequence[str], names: Sequence[str]) -> int | None:
    """Among plain headings, that of the first of `names` that they have."""
    return next((plain.index(name) for name in names if name in plain), None)


def inert(text: str) -> str:
    """For a cell that is to be written: safe from being run by a spreadsheet."""
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def read_sheet(
    uri: str, roles: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]]
) -> list[Row]:
    text = sheet_text(uri, lambda start: headings_of(start, roles, required))
    return parse_sheet(uri, text, roles, required)


def headings_of(
    text: str, roles: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]]
) -> list[str]:
    """The plain headings of the header that `parse_sheet` would find, or none."""
    try:
        return [plain_heading(heading) for heading in _find_header("", text, roles, required)[2]]
    except InputError:
        return []


def parse_sheet(
    uri: str,
    text: str,
    roles: Mapping[str, Sequence[str]],
    required: Sequence[Sequence[str]],
    join_repeats: bool = False,
) -> list[Row]:
    """Read a delimited table whose header is found by its column names.

    `roles` gives the plain headings that each role goes by, best first. The first role names the
    rows. The header is the first line that, split at one of the usual separators, has one role from
    each group in `required`. `join_repeats` makes one column of those that have the same heading.
    """
    separator, header_line, headings = _find_header(uri, text, roles, required)
    if len(headings) * text.count("\n") > MAX_CELLS:
        raise InputError(f"{uri}: has more than the limit of {MAX_CELLS:,} cells")
    places = _places(headings, roles)
    names = [" ".join(heading.lower().split()) for heading in headings]
    if not join_repeats and (repeated := repeats(filter(None, names))):
        raise InputError(f"{uri}: more than one column is headed {first_few(repeated)}")
    others = {place: name for place, name in enumerate(names) if place not in places.values()}

    rows = []
    for line, cells in _split(uri, text, separator, skip=header_line):
        filled = [cell for cell in cells if cell]
        is_comment = filled and filled[0].startswith("#" if len(filled) == 1 else "#q2:")
        if not filled or is_comment or cells == headings:
            continue
        if any(cells[len(headings) :]):
            raise InputError(
                f"{uri}: line {line} has {len(cells)} cells and the header has {len(headings)}; "
                f"give every column a heading, and put quotes around any cell with {separator!r}"
            )
        cells += [""] * (len(headings) - len(cells))
        fields = {role: cells[places[role]] if role in places else "" for role in roles}
        if line == header_line + 1 and all(cells[p] == headings[p] for p in places.values()):
            raise InputError(f"{uri}: its header goes on in line {line}; make it one row")
        if _is_total(*fields.values()):
            logger.info("%s: line %d is taken for totals, and left out.", uri, line)
            continue
        rest: dict[str, str] = {}
        for place, name in others.items():
            if name or cells[place]:
                cell = cells[place]
                if (known := rest.get(name)) and known != cell:
                    cell = f"{known};{cell}" if cell else known
                rest[name or f"column_{place + 1}"] = cell
        rows.append(Row(line, fields, rest))
    if not rows:
        raise InputError(f"{uri}: has a header and no rows")
    return rows


def read_pairs(
    uri: str, roles: Mapping[str, Sequence[str]], values: Container[str]
) -> list[tuple[int, str, str]]:
    """Read (line, cell, cell) from a table of two roles that needs no header.

    A header that names both lets it have other columns. Otherwise the cells are in file order.
    `values` are cells that are never headings.
    """
    required = [[role] for role in roles]
    text = sheet_text(uri, lambda start: headings_of(start, roles, required))
    first, second = roles
    if headings_of(text, roles, required):
        return [
            (r.line, r.fields[first], r.fields[second])
            for r in parse_sheet(uri, text, roles, required)
        ]

    # The separator is the first that the last line has, which is neither a title nor a header.
    lines = text.split("\n")
    last = next((line for line in reversed(lines) if line.strip()[:1] not in "#"), "")
    declared = declared_separator(lines[0])
    separator = declared or next((s for s in "\t;|, " if s in last.strip(" ")), ",")
    rows = [row for row in _split(uri, text, separator, skip=len(declared)) if any(row[1])]
    for place, (_, cells) in enumerate(rows[:_LINES_ABOVE_HEADER]):
        if any(cell in values for cell in cells):
            break
        if len(cells) == 2 and any(plain_heading(cell) in roles[first] for cell in cells):
            rows = rows[place + 1 :]
            break
    rows = [(line, cells) for line, cells in rows if not cells[0].startswith("#")]
    rows = list(itertools.dropwhile(lambda row: not any(row[1][1:]), rows))  # Titles.
    if not rows:
        raise InputError(f"{uri}: no line has both a {first} and a {second}")
    for line, cells in rows:
        if any(cells[2:]):
            raise InputError(
                f"{uri}: line {line} must have two cells, and has {first_few(cells)}; to keep "
                f"other columns, head these two {first} and {second}"
            )
    return [(line, cells[0], "".join(cells[1:2])) for line, cells in rows]


def told_apart(uri: str, kind: str, names: list[str]) -> list[str]:
    if not (repeated := repeats(names)):
        return names
    logger.warning(
        "%s: more than one %s is named %s. Each gets a number.", uri, kind, first_few(repeated)
    )
    taken, seen, named = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        named.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return named


def sheet_text(uri: str, fits: Callable[[str], object] | None = None) -> str:
    """Of a workbook's worksheets, that whose first lines `fits` accepts."""
    text = io.StringIO()
    for number, line in enumerate(table_lines(uri, MAX_BYTES, fits)):
        text.write(f"\n{line}" if number else line)
        if text.tell() > MAX_BYTES:  # A workbook stores a repeated cell only once.
            raise InputError(f"{uri}: larger than the limit of {MAX_BYTES // 10**6} MB")
    return text.getvalue()


def _is_total(name: str, *cells: str) -> bool:
    named = name.lower().rstrip(":") in ("total", "totals", "grand total")
    return named and all(map(is_number, filter(None, cells)))


def _find_header(
    uri: str, text: str, roles: Mapping[str, Sequence[str]], required: Sequence[Sequence[str]]
) -> tuple[str, int, list[str]]:
    lines = list(itertools.islice(io.StringIO(text, newline=""), _LINES_ABOVE_HEADER))
    declared = declared_separator(lines[0]) if lines else ""
    lacking, nearest = list(required), ""
    # Spaces come last, or a title such as "Sample list with BAM paths" would be a header.
    for separators in [declared] if declared else [SEPARATORS[:-1], SEPARATORS[-1]]:
        for number, line in enumerate(lines, 1):
            readings = {}
            for separator in separators:
                headings = [cell.strip() for cell in split_line(line.rstrip("\n"), separator)]
                places = _places(headings, roles)
                missing = [group for group in required if places.keys().isdisjoint(group)]
                if not missing:
                    readings[separator] = headings
                elif len(missing) < len(lacking) and separator != " ":
                    lacking, nearest = missing, f"line {number} has {first_few(headings, 12)}"
            if readings:
                # A tab is in no heading. One heading alone is taken to be of a CSV file.
                best = max(
                    readings, key=lambda s: (s == "\t" and s in line, len(readings[s]), s == ",")
                )
                return best, number, readings[best]
    wanted = " and ".join(" or ".join(group) for group in lacking)
    first = next((line.strip() for line in lines if line.strip()), "")
    seen = nearest[:300] or f"it starts {first[:80]!r}"
    raise InputError(f"{uri}: no header line has the columns {wanted}; {seen}")


def _places(headings: Sequence[str], roles: Mapping[str, Sequence[str]]) -> dict[str, int]:
    plain = [plain_heading(heading) for heading in headings]
    found = {role: place_of(plain, names) for role, names in roles.items()}
    return {role: place for role, place in found.items() if place is not None}


def _split(uri: str, text: str, separator: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.islice(io.StringIO(text, newline=""), skip, None)
    if separator == "\t" and '"' in text and _is_plain_grid(text, skip):
        yield from ((n, _unquoted(line)) for n, line in enumerate(lines, skip + 1))
        return
    # Strict, or a quote that is never closed would swallow the rest of the file.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = skip + 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{uri}: line {start} has a stray or unclosed quote ({error})") from error


def _is_plain_grid(text: str, header_line: int) -> bool:
    """Whether each line has the header's tabs, so that no quote hides one or a line's end.

    Archives write their tables without quoting, and a title in them may start with a quote.
    """
    lines = itertools.islice(io.StringIO(text, newline=""), max(header_line - 1, 0), None)
    counts = {line.count("\t") for line in lines if line.strip()}
    return header_line > 0 and len(counts) == 1 and 0 not in counts


def _unquoted(line: str) -> list[str]:
    cells = (cell.strip() for cell in line.split("\t"))
    quoted = re.compile(r'"([^"]|"")*"')
    return [c[1:-1].replace('""', '"').strip() if quoted.fullmatch(c) else c for c in cells]
