"""Sheets of genomes: each one's length, taxonomy and files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lake.errors import InputError, first_few, repeats
from lake.formats import addresses
from lake.formats.cell_types import composed, is_missing, type_column
from lake.formats.domain_tables import GENOMES
from lake.formats.sheets import Row, plain_heading, read_sheet

RANKS = ("domain", "phylum", "class", "order", "family", "genus", "species")
_FILES = {
    "domains": ("domains", "annotation", "annotations", "interproscan", "domtblout", "hits"),
    "proteins": ("proteins", "faa"),
    "assembly": ("assembly", "fasta", "fna"),
    "file": ("file", "path"),
}
ROLES = {
    "genome": GENOMES,
    "length": (
        "genomelength",
        "length",
        "genomesize",
        "size",
        "lengthbp",
        "genomesizebp",
        "totallength",
    ),
    "taxonomy": ("taxonomy", "gtdbtaxonomy", "classification", "ncbitaxonomy"),
    **_FILES,
}
_SHORTEST_GENOME = 1000


@dataclass(frozen=True)
class Described:
    uri: str
    genome: str
    length: int | None = None
    labels: dict[str, str] = field(default_factory=dict)


def read_genome_sheet(uri: str) -> Iterator[tuple[Described, list[str]]]:
    """Each genome, with the addresses of its files."""
    rows = read_sheet(uri, ROLES, [["genome"]])
    if repeated := repeats(row.fields["genome"] for row in rows):
        raise InputError(
            f"{uri}: has more than one row for {first_few(repeated)}. A sheet has one a genome, "
            "and a table of counts has the columns genome, domain and count"
        )
    lengths = _lengths(uri, rows)
    for row in rows:
        if not (name := row.fields["genome"]):
            raise InputError(f"{uri}: line {row.line} has no genome")
        labels = _ranks(row) | {
            plain if (plain := plain_heading(heading)) in RANKS else heading: composed(cell)
            for heading, cell in row.others.items()
            if not is_missing(cell)
        }
        files = []
        # A column such as `proteins` may hold a number, and `assembly` may be the genome's name.
        for role in _FILES:
            is_path = role == "file" or re.search(r"\.[A-Za-z]|/", row.fields[role])
            if is_path and not is_missing(cell := row.fields[role]):
                files.append(addresses.beside(uri, cell))
        yield Described(uri, name, lengths.get(row.fields["length"]), labels), files


def _lengths(uri: str, rows: list[Row]) -> dict[str, int]:
    column = type_column("length", [row.fields["length"] for row in rows])
    if column.values and column.type not in ("BIGINT", "DOUBLE"):
        raise InputError(
            f"{uri}: lengths must be numbers of bases; {column.doubt or 'they are text'}"
        )
    for cell, value in column.values.items():
        if not _SHORTEST_GENOME <= float(value) < 1e12:
            raise InputError(f"{uri}: {cell!r} is no genome's length; give it in bases, as 4641652")
    return {cell: round(float(value)) for cell, value in column.values.items()}


def _ranks(row: Row) -> dict[str, str]:
    """From `d__Bacteria;p__Bacillota;...`, or from all seven names without their letters."""
    if is_missing(cell := row.fields["taxonomy"]):
        return {}
    parts, by_letter = (
        [part.strip() for part in re.split("[;|]", cell)],
        {r[0]: r for r in RANKS} | {"k": RANKS[0]},
    )
    if marked := [part for part in parts if part[1:3] == "__" and part[0].lower() in by_letter]:
        return {by_letter[part[0].lower()]: part[3:] for part in marked if part[3:]}
    if len(parts) == len(RANKS):
        return {rank: part for rank, part in zip(RANKS, parts, strict=True) if not is_missing(part)}
    return {"taxonomy": cell}
