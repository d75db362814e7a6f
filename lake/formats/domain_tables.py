"""Tables of domains: long, with a count or a row for each hit, or wide, either way round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats.domain_hits import domain_name, is_accession
from lake.formats.grids import Grid
from lake.formats.isolate_sheets import GENOME_HEADINGS
from lake.formats.sheets import plain_heading, told_apart

MOST_COPIES = 10**6
GENOMES = (*GENOME_HEADINGS, "assemblyaccession", "assembly", "bin", "mag")
_NO_DOMAINS = ("length", "genomelength", "genomesize", "size", "completeness", "contamination")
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

    def place_of(names: Sequence[str], but: int | None = None) -> int | None:
        return next(
            (p for name in names for p, its in enumerate(plain) if its == name and p != but), None
        )

    if _mostly_accessions(grid.headings[1:]):
        places = [p for p in grid.numeric_columns() if p and plain[p] not in _NO_DOMAINS]
        return _checked(grid.uri, *_wide(grid, places))
    domain = next(
        (p for p in range(min(len(plain), 30)) if _mostly_accessions(grid.first.column(p)[:50])),
        None,
    )
    count = place_of(_COUNTS)
    if domain is None and (count is not None or plain[0] in _DOMAINS[:3]):
        domain = place_of(_DOMAINS)
    if domain is None:
        return None
    genome, numeric = place_of(GENOMES, but=domain), grid.numeric_columns()
    distinct = not any(repeats(grid.first.column(place)) for place in {0, genome or 0})
    if count is None and domain == 0 and numeric and distinct:
        domains, genomes, counts = _wide(grid, numeric)
        return _checked(grid.uri, genomes, domains, counts.T)
    if count is None and len(plain) <= 3 and (others := set(numeric) - {genome}):
        count = min(others)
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
    if (
        count is not None
        and counts.nnz < len(rows)
        and "proteinid" not in plain
        and "protein" not in plain
    ):
        raise InputError(f"{grid.uri}: has more than one count for the same genome and domain")
    return _checked(grid.uri, rows.dictionary.to_pylist(), columns.dictionary.to_pylist(), counts)


def _mostly_accessions(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_accession, cells)) > len(cells)


def _wide(grid: Grid, places: Sequence[int]) -> tuple[list[str], list[str], sparse.csr_array]:
    names, parts = [], []
    for block in grid.blocks():
        names += block.column(0)
        parts.append(block.numbers(places))
    return names, [grid.headings[place] for place in places], sparse.vstack(parts, "csr")


def _checked(
    uri: str, genomes: list[str], domains: list[str], counts: sparse.csr_array
) -> DomainCounts:
    """Versions of an accession are one domain, and a row of totals is none."""
    if repeated := repeats(genomes):
        raise InputError(f"{uri}: lists {first_few(repeated)} more than once")
    entries, domains = counts.tocoo(), told_apart(uri, "domain", domains)
    if (odd := (entries.data % 1 != 0) | (entries.data > MOST_COPIES)).any():
        at = int(odd.argmax())
        raise InputError(
            f"{uri}: {genomes[entries.row[at]]!r} has {entries.data[at]:g} of "
            f"{domains[entries.col[at]]!r}; a count is a whole number, up to {MOST_COPIES:,}"
        )
    if "" in domains:
        raise InputError(f"{uri}: a domain has no name")
    names, columns = np.unique([domain_name(name) for name in domains], return_inverse=True)
    merged = sparse.csr_array(
        (entries.data.astype(np.int32), (entries.row, columns[entries.col])),
        (len(genomes), len(names)),
    )
    rows, kept = (
        [n for n, name in enumerate(its) if plain_heading(name) not in ("total", "sum")]
        for its in (genomes, names)
    )
    (merged := merged[rows][:, kept]).eliminate_zeros()
    return DomainCounts([genomes[n] for n in rows], names[kept].tolist(), merged)
