"""Whatever `add genomes` is given: sheets, sequences, and tables of domains."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from lake.errors import InputError
from lake.formats import addresses, fasta, texts
from lake.formats.domain_hits import PFAM, reader_for
from lake.formats.domain_tables import DomainCounts, read_domain_table
from lake.formats.genome_sheets import ROLES, Described, read_genome_sheet
from lake.formats.grids import Grid
from lake.formats.sheets import headings_of
from lake.formats.tables import filled_lines, table_lines

_ENDING = re.compile(
    r"(\.(tsv|csv|txt|out|dat|tbl|faa|pep|aa|fasta|fas|fa|fna|fsa|fsa_nt|mfa|seq)"
    r"|[._](interproscan|iprscan|hmmsearch|hmmscan|(dom)?tblout|domtbl|pfam_?scan|pfam_hits|pfam)"
    r"|_genomic|_protein)+$",
    re.I,
)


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


def read_genome_file(
    uri: str, analysis: str, name: str | None = None
) -> Iterator[Counted | Sequences | Described]:
    """A file that a sheet gives the genome `name` cannot be a sheet itself."""
    genome = name or _ENDING.sub("", addresses.split_name(uri, ())[0])
    lines = filled_lines(table_lines(uri, fits=lambda top: headings_of(top, ROLES, [["genome"]])))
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
        for described, files in read_genome_sheet(uri):
            yield described
            for file in files:
                yield from read_genome_file(file, analysis, described.genome)


def _counted(uri: str, origin: str, library: str | None, table: DomainCounts) -> Counted:
    pfams = sum(bool(re.match(r"PF\d{5}\b", name)) for name in table.domains)
    from_pfam = pfams >= 0.9 * len(table.domains)  # A few may go by their names.
    return Counted(uri, origin, library or (PFAM if from_pfam else None), table)


def _sequences(uri: str, start: str) -> tuple[str, bytes]:
    if not re.search("[EFILPQ]", start, re.I):
        if re.search(r"\.ffn\b|_from_genomic", addresses.file_name(uri), re.I):
            raise InputError(f"{uri}: holds genes; give the assembly, or the proteins")
        return "assembly", fasta.format_fasta(fasta.read_fasta(uri))
    text = texts.read_text(uri, fasta.MAX_BYTES).strip()
    proteins = [(name, its.strip(b"*")) for name, its in fasta.parse_fasta(text.encode())]
    for name, letters in proteins:
        if odd := re.search(rb"[^A-Z*]", letters):
            shown = odd[0].decode(errors="replace")
            raise InputError(f"{uri}: protein {name!r} has {shown!r}, which is no amino acid")
    return "proteins", fasta.format_fasta(its for its in proteins if its[1])
