"""Tables of abundances: which way round one is, and which of its columns are what."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats import sources, taxonomies
from lake.formats.cell_types import is_missing
from lake.formats.grids import Grid, is_number
from lake.formats.sheets import plain_heading
from lake.kernels.sequences import Reals
from lake.kernels.taxon_names import looks_like_taxon

logger = logging.getLogger(__name__)

SAMPLE_HEADINGS = ("sampleid", "sample", "samples", "samplename", "biosampleid", "seqid", "run")
_VALUES = ("newestreads", "relativeabundance", "abundance", "count", "counts", "reads", "value")
_TOTALS = re.compile(
    r"(grand)?(total|sum)s?(reads|counts?)?|(n|num)?reads|readcounts?|(lib|library)size|depth"
)
_METADATA = re.compile(
    r"(^|[\W_])(id|index|age|ph|bmi|sex|subject|participant|patient|visit|day|week|month|year|time"
    r"|timepoint|date|score|sim|batch|plate|replicate|shannon|number|numotus|label|status|nugent)"
    r"($|[\W_\d])",
    re.I,
)
_ENDINGS = re.compile(
    r"(\.(txt|tsv|csv|tab|out|profile|k?report2?|kraken2?|bracken|metaphlan\d?|mpa))+$", re.I
)
_MOST_ODD = 0.05
"""The share of a table that a column may have if its heading is not plainly a taxon."""


class Profiles(NamedTuple):
    """Some samples of one file, as it gives them."""

    samples: list[str]
    names: list[str]
    """Of taxa, and maybe repeated."""
    values: sparse.csr_array
    """[samples, names]"""
    exclusive: bool = False
    """It is known that no value includes another."""


@dataclass(frozen=True)
class Reading:
    """What the user has said of the files."""

    samples_in: str | None = None
    ignore: Collection[str] = ()
    rename: bool = True
    taxonomy: Mapping[str, str] = field(default_factory=dict)
    """Lineages, by feature."""


def sample_name(file_name: str) -> str:
    """
    >>> sample_name("S1.2.kraken2.report.txt.gz")
    'S1.2'
    """
    return _ENDINGS.sub("", sources.split_name(file_name, ())[0])


def read_table(grid: Grid, reading: Reading) -> Iterator[Profiles]:
    plain = list(map(plain_heading, grid.headings))
    samples, values = (_place_of(plain, names) for names in (SAMPLE_HEADINGS, _VALUES))
    naming = taxonomies.naming_columns(grid.headings)
    features = _place_of(plain, taxonomies.FEATURES)
    if not naming or (reading.taxonomy and features is not None):
        naming = [features or 0]
    is_long = samples not in naming and taxonomies.describes_features(grid.headings[naming[0]])
    if is_long and samples is not None and values is not None:
        yield _long(grid, reading, samples, naming, values)
    elif (reading.samples_in or _samples_in(grid, reading, naming)) == "rows":
        yield from _samples_in_rows(grid, reading, samples or 0)
    else:
        yield _samples_in_columns(grid, reading, naming)


def named(uri: str, features: Sequence[str], reading: Reading) -> list[str]:
    """The features' lineages if a taxonomy has them, and otherwise their own names."""
    known = reading.taxonomy
    if any(feature in known for feature in features):
        if missing := [feature[:40] for feature in features if feature not in known]:
            raise InputError(f"{uri}: the taxonomy lacks {first_few(missing, 3)}")
        return [known[feature] for feature in features]
    if reading.rename and _share_of_taxa(features, reading) < 0.1:
        raise InputError(
            f"{uri}: {first_few([name[:40] for name in features], 3)} are not names of taxa. Give "
            "their taxonomy as another FILE, or --no-rename to keep them as they are"
        )
    return list(features)


def _place_of(plain: Sequence[str], names: Sequence[str]) -> int | None:
    return next((plain.index(name) for name in names if name in plain), None)


def _share_of_taxa(names: Sequence[str], reading: Reading) -> float:
    some = names[:: len(names) // 200 + 1]
    return sum(name in reading.taxonomy or looks_like_taxon(name) for name in some) / (
        len(some) or 1
    )


def _samples_in(grid: Grid, reading: Reading, naming: list[int]) -> str:
    headings = [heading for heading in grid.headings[1:] if not _METADATA.search(heading)]
    across = _share_of_taxa(headings, reading)
    down = _share_of_taxa(taxonomies.lineages(grid, grid.first, naming), reading)
    if abs(across - down) >= 0.3:
        return "rows" if across > down else "columns"
    if plain_heading(grid.headings[0]) in SAMPLE_HEADINGS:
        return "rows"
    if taxonomies.describes_features(grid.headings[naming[0]]):
        return "columns"
    raise InputError(
        f"{grid.uri}: neither its rows nor its columns are plainly the taxa. Give a taxonomy as "
        "another FILE, or say --samples-in rows or --samples-in columns"
    )


def _numeric_columns(grid: Grid, reading: Reading, places: Sequence[int]) -> list[int]:
    """Those of `places` that hold numbers, and that the user has not excluded."""
    ignored, first = set(map(plain_heading, reading.ignore)), grid.first.first_row()
    return [
        place
        for place in places
        if not (ignored and plain_heading(grid.headings[place]) in ignored)
        and (is_number(first[place]) or not _is_text(grid.first.column(place)))
    ]


def _is_text(cells: Sequence[str]) -> bool:
    """A stray word among numbers is a fault to report, and no reason to skip their column."""
    present = [cell for cell in cells if not is_missing(cell) and cell != "-"]
    return 2 * sum(map(is_number, present)) < len(present)


def _samples_in_rows(grid: Grid, reading: Reading, identifier: int) -> Iterator[Profiles]:
    headings = grid.headings
    numeric = _numeric_columns(grid, reading, [p for p in range(len(headings)) if p != identifier])
    totals = [place for place in numeric if _TOTALS.fullmatch(plain_heading(headings[place]))]
    plainly = {p for p in numeric if headings[p] in reading.taxonomy or _is_taxon(headings[p])}
    taxa = [
        place
        for place in numeric
        if place in plainly
        or (place not in totals and headings[place] and not _METADATA.search(headings[place]))
    ]
    if not taxa:
        raise InputError(f"{grid.uri}: has no column of abundances")
    names = named(grid.uri, [headings[place] for place in taxa], reading)
    if left := sorted(set(range(len(headings))) - {identifier, *taxa, *totals}):
        logger.info(
            "%s: left out %s, as no taxa.", grid.uri, first_few([headings[p] for p in left])
        )
    mismatched = 0
    for block in grid.blocks():
        samples, values = block.column(identifier), block.numbers(taxa)
        kept = np.array([not _TOTALS.fullmatch(plain_heading(sample)) for sample in samples])
        stated = block.numbers(totals[:1]).sum(axis=1) if totals else None
        differing = _differing(values.sum(axis=1)[kept], None if stated is None else stated[kept])
        if block is grid.first and (differing or not totals):
            odd = [n for n, place in enumerate(taxa) if reading.rename and place not in plainly]
            _check_columns(grid, [headings[place] for place in taxa], values, odd)
        mismatched += differing
        kept &= (np.diff(values.indptr) > 0) | np.array([bool(sample) for sample in samples])
        samples = [sample for sample, keep in zip(samples, kept, strict=True) if keep]
        yield Profiles(samples, names, values[kept], exclusive=bool(totals and not differing))
    if mismatched:
        logger.warning(
            "%s: in %d sample(s), %r is not the sum of the taxa. Shares are of that sum.",
            *(grid.uri, mismatched, headings[totals[0]]),
        )


def _is_taxon(heading: str) -> bool:
    other = _METADATA.search(heading) or _TOTALS.fullmatch(plain_heading(heading))
    return looks_like_taxon(heading) and not (other and not re.search("__|;|^[a-z]_", heading))


def _differing(sums: Reals, stated: Reals | None) -> int:
    return 0 if stated is None else int(np.count_nonzero(~np.isclose(sums, stated, rtol=1e-3)))


def _check_columns(grid: Grid, names: list[str], values: sparse.csr_array, odd: list[int]) -> None:
    """No total vouches for these columns, so refuse any that could be metadata or a copy."""
    sums = values.sum(axis=0)
    if large := [names[place] for place in odd if sums[place] > _MOST_ODD * sums.sum()]:
        raise InputError(
            f"{grid.uri}: is {large[0]!r} a taxon? If not, give --ignore for it. If it is, put its "
            "rank before it, as in g_Name, or give --no-rename"
        )
    by_column = values.tocsc()
    for name in repeats(names):
        one, two, *_ = (by_column[:, [place]] for place, its in enumerate(names) if its == name)
        if one.nnz > 1 and not (one != two).nnz:
            raise InputError(f"{grid.uri}: two columns are {name!r} and are equal; delete the copy")


def _samples_in_columns(grid: Grid, reading: Reading, naming: list[int]) -> Profiles:
    plain = list(map(plain_heading, grid.headings))
    numeric = _numeric_columns(grid, reading, range(len(plain)))
    places = [
        place
        for place in numeric
        if place not in naming
        and plain[place]
        and not (_TOTALS.fullmatch(plain[place]) and len(numeric) > 1)
        and not taxonomies.describes_features(plain[place])
    ]
    samples = [grid.headings[place] for place in places]
    value = _place_of(plain, (*_VALUES, "metaphlananalysis", "metaphlan2analysis"))
    if value is not None and plain.count(plain[value]) == 1:
        places, samples = [value], [sample_name(grid.uri)]
    elif counts := [place for place in places if grid.headings[place].endswith("_num")]:
        # Bracken's merged table has each sample's reads and also their fractions.
        places, samples = counts, [sample_name(grid.headings[p][: -len("_num")]) for p in counts]
    if not places:
        raise InputError(f"{grid.uri}: has no column of abundances")
    features, parts = [], []
    by_identifier = reading.taxonomy and grid.first.column(0)[0] in reading.taxonomy
    for block in grid.blocks():
        its = block.column(0) if by_identifier else taxonomies.lineages(grid, block, naming)
        values = block.numbers(places)
        totals = np.array([bool(_TOTALS.fullmatch(plain_heading(name))) for name in its])
        kept = ~totals & (np.diff(values.indptr) > 0) | np.array(
            [name in reading.taxonomy for name in its]
        )
        features += [name for name, keep in zip(its, kept, strict=True) if keep]
        parts.append(values[kept])
    names = named(grid.uri, features, reading) if features else []
    return Profiles(samples, names, sparse.vstack(parts).T.tocsr())


def _long(grid: Grid, reading: Reading, sample: int, naming: list[int], value: int) -> Profiles:
    """One row for each taxon of each sample."""
    samples: dict[str, int] = {}
    features: dict[str, int] = {}
    parts = []
    for block in grid.blocks():
        rows = [samples.setdefault(its, len(samples)) for its in block.column(sample)]
        names = taxonomies.lineages(grid, block, naming)
        columns = [features.setdefault(name, len(features)) for name in names]
        parts.append((block.numbers([value]).sum(axis=1), np.array(rows), np.array(columns)))
    amounts, *places = map(np.concatenate, zip(*parts, strict=True))
    values = sparse.csr_array((amounts, tuple(places)))
    values.eliminate_zeros()
    return Profiles(list(samples), named(grid.uri, list(features), reading), values)
