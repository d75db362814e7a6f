"""One genome's domains, from the output of InterProScan, HMMER or pfam_scan."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from lake.errors import InputError, first_few
from lake.formats.sheets import plain_heading
from lake.formats.tables import Line, split_line

logger = logging.getLogger(__name__)

PFAM = "Pfam"
_ACCESSION = re.compile(r"(?:pfam:)?(PF|pfam|TIGR|NF|IPR|SM|SSF|PTHR|COG|K)(\d{4,7})(\.\d+)?", re.I)
_LOOSEST_E_VALUE = 1e-5
_THRESHOLD = re.compile(r"\s(--cut_\w+|--dom[ET])")
"""-E and -T choose proteins, and let in all their domains up to an E-value of 10."""
_PFAM_SCAN = re.compile(
    r"\S+?([\s,;]+\d+){4}[\s,;]+(\S+?)[\s,;]+\S+?[\s,;]+[A-Za-z_-]+([\s,;]+\d+){3}[\s,;]"
)

Lines = Iterable[Line]


@dataclass(frozen=True)
class Hits:
    origin: str
    """The program."""
    library: str | None
    """If the file names it."""
    counts: Counter[str]


def is_accession(text: str) -> bool:
    return bool(_ACCESSION.fullmatch(text))


def domain_name(text: str) -> str:
    """
    >>> domain_name("PF00004.29"), domain_name("pfam00004"), domain_name("my.1")
    ('PF00004', 'PF00004', 'my.1')
    """
    found = _ACCESSION.fullmatch(text)
    return f"{found[1].upper().replace('PFAM', 'PF')}{found[2]}" if found else text


def reader_for(start: Sequence[str]) -> Callable[[str, Lines, str], Hits] | None:
    """By a file's first lines."""
    rows = [line for line in start if not line.startswith("#")][:10]
    if any(_interproscan_cells(line) for line in rows):
        return _read_interproscan
    if any(_hmmer_cells(line) for line in rows) or any(
        line.startswith("# target name") for line in start
    ):
        return _read_hmmer
    if any(map(_PFAM_SCAN.match, rows)) or start[0].startswith("# pfam_scan"):
        return _read_pfam_scan
    return None


def _interproscan_cells(line: str) -> list[str] | None:
    for separator in "\t;,":
        # InterProScan itself quotes nothing, whatever a description holds.
        cells = line.split("\t") if separator == "\t" else split_line(line, separator)
        cells = [cell.strip(' "') for cell in cells[:11]]
        if (
            len(cells) == 11
            and len(cells[1]) == 32
            and all(cells[n].isdecimal() for n in (2, 6, 7))
        ):
            return cells
    return None


def _hmmer_cells(line: str) -> list[str] | None:
    """Of a table of domains, which has lengths, or of sequences, which has none."""
    cells = line.split(None, 22)
    of_domains = len(cells) >= 22 and all(
        cells[n].isdecimal() for n in (2, 5, 9, 10, *range(15, 21))
    )
    if of_domains and not cells[1].isdecimal():
        return cells[:22]
    is_row = len(cells) >= 18 and all(map(str.isdecimal, cells[11:18])) and "." in cells[10]
    return cells[:18] if is_row and not cells[1].isdecimal() and not cells[3].isdecimal() else None


def _rows(
    uri: str, lines: Lines, parse: Callable[[str], list[str] | None], what: str, comments: list[str]
) -> Iterable[list[str]]:
    """Titles and a header may come before the first row, and again where files were joined."""
    above: set[str] = set()
    started = False
    for number, line in lines:
        if line.startswith("#"):
            comments.append(line)
        elif cells := parse(line):
            started = True
            yield cells
        elif not started:
            above.add(line)
        elif line not in above:
            raise InputError(f"{uri}: line {number} is no row of {what}; is the file cut short?")


def _read_interproscan(uri: str, lines: Lines, analysis: str) -> Hits:
    found: dict[str, Counter[str]] = {}
    for cells in _rows(uri, lines, _interproscan_cells, "InterProScan", []):
        found.setdefault(cells[3], Counter())[domain_name(cells[4])] += 1
    names = [name for name in found if plain_heading(name) == plain_heading(analysis)]
    if not names:
        raise InputError(
            f"{uri}: has no {analysis} rows, only {first_few(sorted(found))}; --analysis chooses"
        )
    library = PFAM if plain_heading(analysis) == "pfam" else names[0]
    return Hits("InterProScan", library, sum((found[name] for name in names), Counter()))


def _read_hmmer(uri: str, lines: Lines, _: str) -> Hits:
    rows = list(_rows(uri, lines, _hmmer_cells, "a table of HMMER's", comments := list[str]()))
    facts = {
        name.strip("# "): value.strip() for name, _, value in (c.partition(":") for c in comments)
    }
    sides = [(row[:2], row[3:5] if len(row) == 22 else row[2:4]) for row in rows]
    known = [sum(is_accession(pair[side][1]) for pair in sides) for side in (0, 1)]
    program = facts.get("Program") or (
        known[0] != known[1] and ("hmmscan", "hmmsearch")[known[1] > known[0]]
    )
    if program not in ("hmmscan", "hmmsearch"):
        raise InputError(
            f"{uri}: its profiles cannot be told from its proteins; keep the last lines that "
            "hmmsearch or hmmscan wrote"
        )
    if comments and "# [ok]" not in map(str.strip, comments):
        logger.warning("%s lacks HMMER's last lines. Did that run finish?", uri)
    loose = "Option settings" in facts and not _THRESHOLD.search(facts["Option settings"])
    if loose:
        logger.warning(
            "%s was made without a threshold for domains, so only E-values up to %g count.",
            uri,
            _LOOSEST_E_VALUE,
        )
    elif "Option settings" not in facts and any(len(r) == 22 and r[13][0] == "-" for r in rows):
        logger.warning("%s has domains with negative scores. Was it made with --cut_ga?", uri)
    counts = Counter[str]()
    for row, pair in zip(rows, sides, strict=True):
        name, accession = pair[program == "hmmsearch"]
        if not loose or float(row[12 if len(row) == 22 else 4]) <= _LOOSEST_E_VALUE:
            counts[name if accession == "-" else domain_name(accession)] += (
                1 if len(row) == 22 else int(row[17])
            )
    profiles = facts.get("Query file" if program == "hmmsearch" else "Target file", "")
    library = re.sub(r"^-$|^/dev/.*|.*/|\.hmm.*", "", profiles)
    return Hits("HMMER", PFAM if library == "Pfam-A" else library or None, +counts)


def _read_pfam_scan(uri: str, lines: Lines, _: str) -> Hits:
    def parse(line: str) -> list[str] | None:
        return [found[2]] if (found := _PFAM_SCAN.match(line.strip())) else None

    rows = _rows(uri, lines, parse, "pfam_scan", [])
    return Hits("pfam_scan", None, Counter(domain_name(name) for (name,) in rows))
