"""The lineages of a table's features: from its own columns, or from a file of QIIME 2 or DADA2."""

from __future__ import annotations

from collections.abc import Sequence

from lake.errors import InputError
from lake.formats.cell_types import is_number
from lake.formats.grids import Block, Grid
from lake.formats.sheets import plain_heading
from lake.kernels.taxon_names import RANKS, parse_taxon

_LINEAGES = ("lineage", "consensuslineage", "taxonomy", "classification", "cladename", "taxon")
_NAMES = (*_LINEAGES, "taxa", "taxonname", "name", "organism")
_RANKS = {rank: rank[0] for rank in RANKS[:-1]} | {"kingdom": "k", "superkingdom": "d"}
_RANKS |= {"species1": "s", "speciesexact": "s"}  # From DADA2's addSpecies.
FEATURES = ("featureid", "feature", "otuid", "otu", "asvid", "asv", "observationid")
REMARKS = (
    *("ncbitaxid", "taxid", "taxonomyid", "cladetaxid", "taxonomylvl", "rank", "ranklineage"),
    *("idlineage", "additionalspecies", "confidence", "consensus", "sequence", "seq", "size"),
)
"""Headings of columns that describe a feature and are no sample."""


def naming_columns(headings: Sequence[str]) -> list[int]:
    """The columns of ranks if there are several, or else the best one of lineages or names."""
    plain = list(map(plain_heading, headings))
    ranks = [plain.index(rank) for rank in _RANKS if rank in plain]
    ranks.sort(key=lambda place: "dkpcofgs".index(_RANKS[plain[place]]))
    named = [plain.index(name) for name in _NAMES if name in plain]
    # taxpasta's lineage may stop short of the taxon that is named beside it.
    named = named[:1] + [place for place in named[1:] if plain[place] == "name"]
    return ranks if len(ranks) > 1 or not named else named


def describes_features(heading: str) -> bool:
    plain = plain_heading(heading)
    return plain in (*_NAMES, *_RANKS, *FEATURES, *REMARKS)


def lineages(grid: Grid, block: Block, places: Sequence[int]) -> list[str]:
    if len(places) == 1:
        return block.column(places[0])
    if plain_heading(grid.headings[places[1]]) == "name":
        pairs = zip(*map(block.column, places), strict=True)
        return [
            f"{lineage};{name}"
            if parse_taxon(name).rank == "species" and name not in lineage
            else lineage or name
            for lineage, name in pairs
        ]
    marks = [f"{_RANKS[plain_heading(grid.headings[place])]}__" for place in places]
    return [
        ";".join(
            cell if cell[1:3] == "__" else mark + cell
            for mark, cell in zip(marks, row, strict=True)
            if cell
        )
        for row in zip(*map(block.column, places), strict=True)
    ]


def is_taxonomy(grid: Grid) -> bool:
    """Whether a table names its features and has no samples."""
    others = (p for p, heading in enumerate(grid.headings) if p and not describes_features(heading))
    has_numbers = (any(map(is_number, grid.first.column(place))) for place in others)
    return bool(naming_columns(grid.headings)) and not any(has_numbers)


def read_taxonomy(grid: Grid, known: dict[str, str]) -> None:
    """Add the lineage of each feature, under each identifier that it has."""
    naming, plain = naming_columns(grid.headings), list(map(plain_heading, grid.headings))
    keys = [place for place, name in enumerate(plain) if name in (*FEATURES, "id", "sequence")]
    for block in grid.blocks():
        names = lineages(grid, block, naming)
        for key in keys or [0]:
            for feature, lineage in zip(block.column(key), names, strict=True):
                if known.setdefault(feature, lineage) != lineage:
                    raise InputError(
                        f"{grid.uri}: the feature {feature[:40]!r} has two lineages; add each "
                        "table with its own taxonomy in a command of its own"
                    )
