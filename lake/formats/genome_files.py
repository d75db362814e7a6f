"""Whatever `add genomes` is given: sheets, sequences, and tables of domains."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats import fasta, sources
from lake.formats.cell_types import composed, is_missing, type_column
from lake.formats.domain_hits import PFAM, reader_for
from lake.formats.domain_tables import GENOMES, DomainCounts, read_domain_table
from lake.formats.grids import Grid
from lake.formats.sheets import Row, headings_of, plain_heading, read_sheet
from lake.formats.tables import filled_lines, table_lines

RANKS = ("domain", "phylum", "class", "order", "family", "genus", "species")
_ENDING = re.compile(
    r"(\.(tsv|csv|txt|out|dat|tbl|faa|pep|aa|fasta|fas|fa|fna|fsa|fsa_nt|mfa|seq)"
    r"|[._](interproscan|iprscan|hmmsearch|hmmscan|(dom)?tblout|domtbl|pfam_?scan|pfam_hits|pfam)"
    r"|_genomic|_protein)+$",
    re.I,
)
_FILES = {
    "domains": ("domains", "annotation", "annotations", "interproscan", "domtblout", "hits"),
    "proteins": ("proteins", "faa"),
    "assembly": ("assembly", "fasta", "fna"),
    "file": ("file", "path"),
}
_ROLES = {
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
class Counted:
    uri: str
    origin: str
    library: str | None
    table: DomainCounts


@dataclass(frozen=True)
class Sequences:
    uri: str
    genome: str
    kind: str
    """`assembly` or `proteins`."""
    content: bytes


@dataclass(frozen=True)
class Described:
    uri: str
    genome: str
    length: int | None = None
    labels: dict[str, str] = field(default_factory=dict)


def read_genome_file(
    uri: str, analysis: str, name: str | None = None
) -> Iterator[Counted | Sequences | Described]:
    """A file that a sheet gives the genome `name` cannot be a sheet itself."""
    genome = name or _ENDING.sub("", sources.split_name(uri, ())[0])
    lines = filled_lines(table_lines(uri, fits=lambda top: headings_of(top, _ROLES, [["genome"]])))
    if not (start := list(itertools.islice(lines, 100))):
        raise InputError(f"{uri}: is empty")
    if start[0][1].lstrip().startswith(">"):
        yield Sequences(
            uri, genome, *_sequences(uri, "".join(its for _, its in start if ">" not in its))
        )
    elif start[0][1].startswith("HMMER3"):
        raise InputError(f"{uri}: is a library of profiles; give it after --hmms")
    elif read := reader_for([line for _, line in start]):
        hits = read(uri, itertools.chain(start, lines), analysis)
        counts = sparse.csr_array(np.array([list(hits.counts.values())], np.int32))
        yield _counted(
            uri, hits.origin, hits.library, DomainCounts([genome], list(hits.counts), counts)
        )
    elif table := read_domain_table(Grid(uri, itertools.chain(start, lines), advice=""), genome):
        if name and len(table.genomes) > 1:
            raise InputError(f"{uri}: has {len(table.genomes)} genomes, and its row is of {name!r}")
        yield _counted(uri, "table", None, replace(table, genomes=[name]) if name else table)
    elif name:
        raise InputError(f"{uri}: is neither FASTA nor a table of domains")
    else:
        yield from _sheet(uri, analysis)


def _counted(uri: str, origin: str, library: str | None, table: DomainCounts) -> Counted:
    pfams = sum(bool(re.match(r"PF\d{5}\b", name)) for name in table.domains)
    from_pfam = pfams >= 0.9 * len(table.domains)  # A few may go by their names.
    return Counted(uri, origin, library or (PFAM if from_pfam else None), table)


def _sequences(uri: str, start: str) -> tuple[str, bytes]:
    if not re.search("[EFILPQ]", start, re.I):
        if re.search(r"\.ffn\b|_from_genomic", sources.file_name(uri), re.I):
            raise InputError(f"{uri}: holds genes; give the assembly, or the proteins")
        return "assembly", fasta.format_fasta(fasta.read_fasta(uri))
    text = sources.read_text(uri, fasta.MAX_BYTES).strip()
    proteins = [(name, its.strip(b"*")) for name, its in fasta.parse_fasta(text.encode())]
    for name, letters in proteins:
        if odd := re.search(rb"[^A-Z*]", letters):
            shown = odd[0].decode(errors="replace")
            raise InputError(f"{uri}: protein {name!r} has {shown!r}, which is no amino acid")
    return "proteins", fasta.format_fasta(its for its in proteins if its[1])


def _sheet(uri: str, analysis: str) -> Iterator[Counted | Sequences | Described]:
    rows = read_sheet(uri, _ROLES, [["genome"]])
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
        yield Described(uri, name, lengths.get(row.fields["length"]), labels)
        # A column such as `proteins` may hold a number, and `assembly` may be the genome's name.
        for role in _FILES:
            is_path = role == "file" or re.search(r"\.[A-Za-z]|/", row.fields[role])
            if is_path and not is_missing(cell := row.fields[role]):
                yield from read_genome_file(sources.beside(uri, cell), analysis, name)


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
