"""Reading tables of abundances, in each of their layouts."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from lake.errors import InputError, first_few, repeats
from lake.formats import addresses, taxonomies
from lake.formats.grids import Grid
from lake.formats.profile_matrices import Profiles
from lake.formats.sheets import plain_heading
from lake.formats.table_layouts import (
    Layout,
    find_layout,
    is_metadata,
    is_summary,
    is_total,
    likeness,
)
from lake.kernels.table_checks import beside_shares
from lake.kernels.taxon_names import parse_taxon, taxon_likeness

logger = logging.getLogger(__name__)

_ENDINGS = re.compile(
    r"(_profile)?(\.(txt|tsv|csv|tab|out|profile|k?report2?|kraken2?|bracken|mpa|metaphlan\d?))*$",
    re.I,
)
_MOST_ODD = 0.05
"""The share of a table that something may have if its name is not at all like a taxon's."""


@dataclass(frozen=True)
class Reading:
    """What the user has said of the files."""

    samples_in: str | None = None
    ignore: Collection[str] = ()
    rename: bool = True
    taxonomy: Mapping[str, str] = field(default_factory=dict)
    """Lineages, by feature."""
    ignored: set[str] = field(default_factory=set)
    """Those of `ignore` that some file has had."""

    def ignores(self, name: str) -> bool:
        found = [its for its in self.ignore if plain_heading(its) == plain_heading(name)]
        self.ignored.update(found)
        return bool(found)


def sample_name(file_name: str) -> str:
    """
    >>> sample_name("S1.2.kraken2.report.txt.gz"), sample_name("S1_profile.txt")
    ('S1.2', 'S1')
    """
    name = addresses.split_name(file_name, ())[0]
    return _ENDINGS.sub("", name, count=1) or name


def read_table(grid: Grid, reading: Reading) -> Iterator[Profiles]:
    numeric = [p for p in grid.numeric_columns() if not reading.ignores(grid.headings[p])]
    for heading in grid.headings if reading.ignore else ():
        reading.ignores(heading)
    layout = find_layout(grid, numeric, reading.taxonomy, reading.samples_in)
    if layout.samples_in == "rows":
        yield from _samples_in_rows(grid, reading, layout.sample, numeric)
    else:
        read = _long if layout.samples_in == "long" else _samples_in_columns
        samples, features, values = read(grid, layout, numeric, reading)
        taxa = _taxa_among(grid.uri, features, reading, [])
        features, values = [features[place] for place in taxa], values[:, taxa]
        names = named(grid.uri, features, reading)
        _refuse_strays(grid.uri, features, values, reading)
        yield Profiles(samples, names, values)


def named(uri: str, features: Sequence[str], reading: Reading) -> list[str]:
    """The features' lineages if a taxonomy has them, and otherwise their own names."""
    known = reading.taxonomy
    if any(feature in known for feature in features):
        if missing := [feature[:40] for feature in features if feature not in known]:
            raise InputError(f"{uri}: the taxonomy lacks {first_few(missing, 3)}")
        return [known[feature] for feature in features]
    if features and reading.rename and likeness(features, ()) < 0.05:
        raise InputError(
            f"{uri}: {first_few([name[:40] for name in features], 3)} are not names of taxa. Give "
            "their taxonomy as another FILE, or --no-rename to keep them as they are"
        )
    return list(features)


def _taxa_among(uri: str, names: Sequence[str], reading: Reading, others: list[str]) -> list[int]:
    """The places of the names that are no metadata or totals. `others` are already left out."""
    kept = [
        place
        for place, name in enumerate(names)
        if not reading.ignores(name) and (name in reading.taxonomy or not is_metadata(name))
    ]
    _report(uri, "taxa", [*others, *(names[n] for n in sorted(set(range(len(names))) - set(kept)))])
    return kept


def _report(uri: str, what: str, left_out: Sequence[str]) -> None:
    if names := [name for name in left_out if name and plain_heading(name) != "readcount"]:
        logger.info("%s: left out %s, as no %s.", uri, first_few(names), what)


def _refuse_strays(
    uri: str, names: Sequence[str], values: sparse.csr_array, reading: Reading
) -> None:
    """Where no total vouches for them, refuse numbers that may be metadata under any name."""
    sums = values.sum(axis=0)
    large = np.flatnonzero(sums > _MOST_ODD * sums.sum()).tolist()
    doubtful = [
        *(place for place in large if reading.rename and not taxon_likeness(names[place])),
        *(
            place
            for place in beside_shares(values)
            if taxon_likeness(names[place]) < 1 and parse_taxon(names[place]).rank != "species"
        ),
    ]
    if strays := [
        names[place] for place in doubtful if names[place] not in ("", *reading.taxonomy)
    ]:
        raise InputError(
            f"{uri}: is {strays[0]!r} a taxon? If not, give --ignore for it. If it is, put its "
            "rank before it, as in g_Name"
        )


def _samples_in_rows(
    grid: Grid, reading: Reading, identifier: int, numeric: list[int]
) -> Iterator[Profiles]:
    headings, uri = grid.headings, grid.uri
    grid.check_names(identifier, "samples")
    numeric = [place for place in numeric if place != identifier and headings[place]]
    texts = [headings[p] for p in sorted(set(range(len(headings))) - {identifier, *numeric})]
    totals = [place for place in numeric if is_total(headings[place])][:1]
    taxa = [numeric[n] for n in _taxa_among(uri, [headings[p] for p in numeric], reading, texts)]
    if not taxa:
        raise InputError(f"{uri}: has no column of abundances")
    features = [headings[place] for place in taxa]
    names, mismatched = named(uri, features, reading), 0
    for block in grid.blocks():
        samples, values = block.column(identifier), block.numbers(taxa)
        summaries = [
            n for n, sample in enumerate(samples) if sample[-1:].isalpha() and is_summary(sample)
        ]
        _report(uri, "samples", [samples[row] for row in summaries])
        kept = (np.diff(values.indptr) > 0) | np.array([bool(sample) for sample in samples])
        kept[summaries] = False
        samples, values = [samples[row] for row in np.flatnonzero(kept)], values[kept]
        differing = 0
        if totals:
            stated = block.numbers(totals).sum(axis=1)[kept]
            differing = int(np.count_nonzero(~np.isclose(values.sum(axis=1), stated, rtol=1e-3)))
        vouched, mismatched = bool(totals and not differing), mismatched + differing
        if block is grid.first and not vouched:
            _refuse_strays(uri, features, values, reading)
            _refuse_copies(uri, features, values)
        yield Profiles(samples, names, values, exclusive=vouched)
    if mismatched:
        logger.warning(
            "%s: in %d sample(s), %r is not the sum of the taxa. Shares are of that sum.",
            *(uri, mismatched, headings[totals[0]]),
        )


def _refuse_copies(uri: str, names: list[str], values: sparse.csr_array) -> None:
    by_column = values.tocsc()
    for name in repeats(names):
        one, two, *_ = (by_column[:, [place]] for place, its in enumerate(names) if its == name)
        if one.nnz > 1 and not (one != two).nnz:
            raise InputError(f"{uri}: two columns are {name!r} and are equal; delete the copy")


def _samples_in_columns(
    grid: Grid, layout: Layout, numeric: list[int], reading: Reading
) -> tuple[list[str], list[str], sparse.csr_array]:
    headings = grid.headings
    listed = [place for place in numeric if place not in layout.naming and headings[place]]
    places = [
        p
        for p in listed
        if not (is_summary(headings[p]) or taxonomies.describes_features(headings[p]))
    ]
    samples = [headings[place] for place in places]
    if layout.value is not None:
        places, samples = [layout.value], [sample_name(grid.uri)]
    elif counts := [place for place in places if headings[place].endswith("_num")]:
        # Bracken's merged table has each sample's reads and also their fractions.
        places, samples = counts, [sample_name(headings[place][: -len("_num")]) for place in counts]
    else:
        _report(grid.uri, "samples", [headings[place] for place in sorted({*listed} - {*places})])
        if all(sample.endswith("_profile") for sample in samples):  # MetaPhlAn's files, merged.
            samples = [sample.removesuffix("_profile") for sample in samples]
    if not places:
        raise InputError(f"{grid.uri}: has no column of abundances")
    features, parts = [], []
    by_identifier = reading.taxonomy and grid.first.column(0)[0] in reading.taxonomy
    for block in grid.blocks():
        its = block.column(0) if by_identifier else taxonomies.lineages(grid, block, layout.naming)
        values = block.numbers(places)
        kept = np.flatnonzero(np.diff(values.indptr))
        features += [its[row] for row in kept]
        parts.append(values[kept])
    return samples, features, sparse.vstack(parts).T.tocsr()


def _long(grid: Grid, layout: Layout, *_: object) -> tuple[list[str], list[str], sparse.csr_array]:
    assert layout.value is not None
    samples: dict[str, int] = {}
    features: dict[str, int] = {}
    parts = []
    for block in grid.blocks():
        rows = [samples.setdefault(its, len(samples)) for its in block.column(layout.sample)]
        names = taxonomies.lineages(grid, block, layout.naming)
        columns = [features.setdefault(name, len(features)) for name in names]
        parts.append((block.numbers([layout.value]).sum(axis=1), np.array(rows), np.array(columns)))
    amounts, *places = map(np.concatenate, zip(*parts, strict=True))
    values = sparse.csr_array((amounts, tuple(places)))
    values.eliminate_zeros()
    return list(samples), list(features), values
