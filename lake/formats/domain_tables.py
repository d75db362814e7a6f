"""Tables of domains: long, with a count or a row for each hit, or wide, either way round."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import is_missing
from lake.formats.domain_hits import domain_name, is_accession
from lake.formats.grids import Grid
from lake.formats.isolate_sheets import GENOME_HEADINGS
from lake.formats.sheets import place_of, plain_heading, told_apart

logger = logging.getLogger(__name__)

MOST_COPIES = 10**6
GENOMES = (*GENOME_HEADINGS, "assemblyaccession", "assembly", "bin", "mag")
_NO_COUNTS = re.compile(
    r"|.*(length|size|start|end|from|score|evalue|fraction|percent|coverage)|len|to|stop|pos|bias"
    r"|completeness|contamination|total|sum|index|(gene|protein|orf|seq|query|target|tax)?(id)?"
)
_ALSO_GENOMES = ("organism", "species", "taxon", "file")
_DOMAINS = ("domain", "pfam", "pfamid", "family", "hmm", "profile", "signature")
_COUNTS = (
    "count",
    "counts",
    "n",
    "copies",
    "abundance",
    "hits",
    "freq",
    "frequency",
    "ndomains",
    "value",
)


@dataclass(frozen=True)
class DomainCounts:
    genomes: list[str]
    domains: list[str]
    counts: sparse.csr_array
    """[genomes, domains]"""


def read_domain_table(grid: Grid, default_genome: str) -> DomainCounts | None:
    """None if it is no table of domains. Without a column of genomes, it is one genome's."""
    plain = [plain_heading(heading) for heading in grid.headings]
    listing = (
        p for p in range(min(len(plain), 30)) if _mostly_accessions(grid.first.column(p)[:50])
    )
    domain, count = next(listing, None), place_of(plain, _COUNTS)
    if domain is None and any(map(_mostly_accessions, (grid.headings, grid.headings[1:]))):
        names = place_of(plain, GENOMES) or 0
        if is_accession(grid.headings[names]):
            raise InputError(f"{grid.uri}: has no column of the genomes' names; put one first")
        return _checked(grid.uri, *_wide(grid, names, _countable(grid, names)))
    if domain is None and (count is not None or plain[0] in _DOMAINS[:3]):
        domain = place_of(plain, _DOMAINS)
    if domain is None:
        return None
    if is_accession(grid.headings[domain]):
        raise InputError(f"{grid.uri}: has no header; head its columns genome, domain and count")
    genome = place_of([*plain[:domain], "", *plain[domain + 1 :]], (*GENOMES, *_ALSO_GENOMES))
    once_each = not repeats(grid.first.column(domain))
    if (
        genome is not None
        and plain[genome] in ("name", "id", "accession")
        and once_each
        and not repeats(grid.first.column(genome))
    ):
        genome = None  # It is the domain's.
    numbers = _countable(grid, genome)
    has_count = count is not None and (plain[count] != "n" or len(numbers) == 1)
    if genome is None and once_each and numbers and not has_count:
        domains, genomes, counts = _wide(grid, domain, numbers)
        return _checked(grid.uri, genomes, domains, counts.T)
    if count is None and numbers:
        raise InputError(
            f"{grid.uri}: has numbers under {first_few([grid.headings[p] for p in numbers])}. Head "
            "the counts `count` or, if each row is one hit, take those columns out"
        )
    if count is None:
        logger.info("%s has no counts, so each row is one hit.", grid.uri)
    return _long(grid, genome, domain, count, default_genome)


def _countable(grid: Grid, but: int | None) -> list[int]:
    """The columns of numbers, less those whose headings say that they are something else."""
    places = (place for place in grid.numeric_columns() if place != but)
    filled = (p for p in places if grid.first.first_row[p] or any(grid.first.column(p)))
    return [p for p in filled if not _NO_COUNTS.fullmatch(plain_heading(grid.headings[p]))]


def _long(
    grid: Grid, genome: int | None, domain: int, count: int | None, default_genome: str
) -> DomainCounts:
    names, families, values = [], [], []
    for block in grid.blocks():
        names.append(
            pa.array(
                block.column(genome) if genome is not None else [default_genome] * len(block.lines)
            )
        )
        families.append(pa.array(block.column(domain)))
        values.append(
            np.ones(len(block.lines)) if count is None else block.numbers([count]).toarray()[:, 0]
        )
    rows, columns = (pa.concat_arrays(its).dictionary_encode() for its in (names, families))
    entries = np.concatenate(values), (rows.indices.to_numpy(), columns.indices.to_numpy())
    counts = sparse.csr_array(entries)
    by_protein = any("protein" in heading.lower() for heading in grid.headings)
    if count is not None and counts.nnz < len(rows) and not by_protein:
        raise InputError(f"{grid.uri}: has more than one count for the same genome and domain")
    return _checked(grid.uri, rows.dictionary.to_pylist(), columns.dictionary.to_pylist(), counts)


def _is_name(cell: str) -> bool:
    return not is_missing(cell) and plain_heading(cell) not in ("", "total", "sum")


def _mostly_accessions(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_accession, cells)) > sum(map(_is_name, cells))


def _wide(
    grid: Grid, names_at: int, places: Sequence[int]
) -> tuple[list[str], list[str], sparse.csr_array]:
    names, parts = [], []
    for block in grid.blocks():
        names += block.column(names_at)
        parts.append(block.numbers(places))
    return names, [grid.headings[place] for place in places], sparse.vstack(parts, "csr")


def _checked(
    uri: str, genomes: list[str], domains: list[str], counts: sparse.csr_array
) -> DomainCounts:
    """Versions of an accession are one domain, and a total or a placeholder is none."""
    if repeated := repeats(genomes):
        raise InputError(f"{uri}: lists {first_few(repeated)} more than once")
    if "" in genomes and counts[[genomes.index("")]].count_nonzero():
        raise InputError(f"{uri}: some counts have no genome")
    entries, domains = counts.tocoo(), told_apart(uri, "domain", domains)
    if (odd := (entries.data % 1 != 0) | (entries.data > MOST_COPIES)).any():
        at = int(odd.argmax())
        raise InputError(
            f"{uri}: {genomes[entries.row[at]]!r} has {entries.data[at]:g} of "
            f"{domains[entries.col[at]]!r}; a count is a whole number, up to {MOST_COPIES:,}"
        )
    if lists := [
        name
        for name in domains
        if is_accession(re.split("[;,|]", name)[0]) and not is_accession(name)
    ]:
        raise InputError(f"{uri}: {lists[0]!r} lists several domains; give each its own row")
    names, columns = np.unique([domain_name(name) for name in domains], return_inverse=True)
    merged = sparse.csr_array(
        (entries.data.astype(np.int32), (entries.row, columns[entries.col])),
        (len(genomes), len(names)),
    )
    rows, kept = ([n for n, name in enumerate(its) if _is_name(name)] for its in (genomes, names))
    (merged := merged[rows][:, kept]).eliminate_zeros()
    return DomainCounts([genomes[n] for n in rows], names[kept].tolist(), merged)
