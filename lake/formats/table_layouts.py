"""Telling how a table of abundances is laid out, and what its headings mean."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from lake.errors import InputError
from lake.formats import taxonomies
from lake.formats.grids import Grid
from lake.formats.sheets import place_of, plain_heading
from lake.kernels.taxon_names import taxon_likeness

SAMPLE_HEADINGS = (
    *("sampleid", "sample", "samples", "samplename", "biosampleid", "seqid", "id", "run"),
    *("libraryid", "file"),
)
_VALUES = (
    *("newestreads", "count", "counts", "readcount", "reads", "relativeabundance", "abundance"),
    *("value", "percent", "proportion", "fraction", "metaphlananalysis", "metaphlan2analysis"),
)
_COMPANIONS = re.compile("krakenassignedreads|addedreads|fractiontotalreads|coverage|estimated.*")
"""What profilers write beside one sample's abundances."""
_TOTAL = re.compile(r"(grand)?total.*|sums?|(n|num)?reads|readcounts?|(lib|library)size|depth")
_SUMMARY = re.compile(r"mean|average|median|prevalence|unnamed\d*|group|cluster")
_METADATA = re.compile(
    r"(^|[\W_])(id|index|age|ph|bmi|sex|subject|participant|patient|visit|day|week|month|year|time"
    r"|timepoint|trimester|date|score|sim|batch|plate|replicate|shannon|number|numotus|label"
    r"|status|nugent)($|[\W_\d])",
    re.I,
)


class Layout(NamedTuple):
    samples_in: Literal["rows", "columns", "long"]
    """A long table has a row for each taxon of each sample."""
    sample: int
    """The column that names samples, unless they are in columns."""
    naming: list[int]
    """The columns that name taxa, unless samples are in rows."""
    value: int | None
    """The only column of abundances, of a long table or of one sample."""


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(plain_heading(name)))


def is_summary(name: str) -> bool:
    """Whether a row or column sums up the others, on either axis."""
    return (
        is_total(name)
        or plain_heading(name) in _VALUES
        or bool(_SUMMARY.fullmatch(plain_heading(name)))
    )


def is_metadata(name: str) -> bool:
    """Whether something among the taxa describes the samples instead."""
    ranked = re.search("__|;|^[a-z]_", name)
    return not ranked and (is_summary(name) or bool(_METADATA.search(name)))


def likeness(names: Sequence[str], features: Container[str]) -> float:
    """How plainly some names are taxa, or `features` of a taxonomy: from 0 to 1."""
    some = [name for name in names[:: len(names) // 200 + 1] if not is_metadata(name)]
    return sum(name in features or taxon_likeness(name) for name in some) / (len(some) or 1)


def find_layout(
    grid: Grid, numeric: Sequence[int], features: Container[str], samples_in: str | None
) -> Layout:
    """`numeric` are the columns of numbers that the user has not excluded."""
    plain = list(map(plain_heading, grid.headings))
    sample = _sample_column(plain, numeric)
    naming = taxonomies.naming_columns(grid.headings)
    identifier = place_of(plain, taxonomies.FEATURES)
    texts = sorted(set(range(len(plain))) - set(numeric))
    if not naming or (features and identifier is not None):
        naming = [identifier if identifier is not None else min(texts, default=0)]
    has_taxa_heading = taxonomies.describes_features(plain[naming[0]])
    amounts = [p for p in numeric if plain[p] and not taxonomies.describes_features(plain[p])]
    across = likeness([grid.headings[place] for place in amounts], features)
    down = likeness(taxonomies.lineages(grid, grid.first, naming), features)

    value = place_of(plain, _VALUES)
    value = amounts[0] if value is None and len(amounts) == 1 else value
    if has_taxa_heading and value is not None and across < 0.3 and not samples_in:
        unused = [p for p in texts if plain[p] and not taxonomies.describes_features(plain[p])]
        owner = _long_samples(grid, naming, unused) if sample in (None, *naming) else sample
        if owner is not None and not (
            plain[owner] == "id" and _is_unique(grid.first.column(owner))
        ):
            return Layout("long", owner, naming, value)
    others = (plain[place] for place in amounts if place != value)
    if value is not None and not (
        plain[value] in _VALUES and all(n in _VALUES or _COMPANIONS.fullmatch(n) for n in others)
    ):
        value = None

    has_sample_heading = sample is not None and plain[sample] != "id"
    if not samples_in and has_sample_heading and across >= 0.5:
        samples_in = "rows"
    elif not samples_in and abs(across - down) >= 0.3:
        samples_in = "rows" if across > down else "columns"
    elif not samples_in and has_taxa_heading != has_sample_heading:
        samples_in = "columns" if has_taxa_heading else "rows" if down < 0.3 else None
    if not samples_in:
        raise InputError(
            f"{grid.uri}: neither its rows nor its columns alone are plainly the taxa. Give a "
            "taxonomy as another FILE, or say --samples-in rows or --samples-in columns"
        )
    return Layout("rows" if samples_in == "rows" else "columns", sample or 0, naming, value)


def _sample_column(plain: Sequence[str], numeric: Sequence[int]) -> int | None:
    if "numotus" in plain:  # mothur's.
        return place_of(plain, ["group"])
    first = next((place for place, name in enumerate(plain) if name in SAMPLE_HEADINGS[:4]), None)
    known = place_of(plain, SAMPLE_HEADINGS) if first is None else first
    after_row_numbers = not plain[0] and 0 in numeric and 1 not in numeric
    if known is None and after_row_numbers and re.match("sample(name|id)", plain[1]):
        return 1
    return known


def _is_unique(cells: Sequence[object]) -> bool:
    return len(set(cells)) == len(cells)


def _long_samples(grid: Grid, naming: list[int], unused: list[int]) -> int | None:
    """A column of repeated names that tells repeated taxa apart, or is headed like `subject`."""
    taxa = taxonomies.lineages(grid, grid.first, naming)
    found = []
    for place in unused:
        cells = grid.first.column(place)
        parts_taxa = len(set(zip(cells, taxa, strict=True))) > len(set(taxa))
        if not _is_unique(cells) and (parts_taxa or is_metadata(grid.headings[place])):
            found.append(place)
    if len(found) > 1:
        raise InputError(f"{grid.uri}: has taxa of several samples; head their column sample_id")
    return found[0] if found else None
