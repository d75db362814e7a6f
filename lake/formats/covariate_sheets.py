"""A sheet of pangenomes, with logical, numeric or categorical covariates."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Sequence

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import composed, folded, type_column
from lake.formats.sheets import plain_heading, read_sheet

logger = logging.getLogger(__name__)

Value = bool | float | str
_LOGICAL = ({"yes", "no"}, {"y", "n"}, {"t", "f"})
_ROLES = {"pangenome": ("pangenome", "dataset", "lineage", "name", "id", "clade")}


def read_covariates(
    uri: str, use: Sequence[str], known: Collection[str], categories: Sequence[str] = ()
) -> dict[str, dict[str, Value]]:
    """The values of each `known` pangenome that has them all. Without `use`, all columns count."""
    rows = read_sheet(uri, _ROLES, [["pangenome"]])
    if repeated := repeats(row.fields["pangenome"] for row in rows):
        raise InputError(f"{uri}: has more than one row for {first_few(repeated)}")
    cells = {
        row.fields["pangenome"]: row.others for row in rows if row.fields["pangenome"] in known
    }
    others = [row.fields["pangenome"] for row in rows if row.fields["pangenome"] not in known]
    if not cells:
        raise InputError(
            f"{uri}: lists {first_few(others)}, and the pangenomes are "
            f"{first_few(sorted(known)) or 'none'}"
        )
    if others:
        logger.warning(
            "%s: %s are not among the pangenomes, and are left out.", uri, first_few(others)
        )
    headings = {
        plain_heading(name): name for row in rows for name, cell in row.others.items() if cell
    }
    if not headings or (
        unknown := [name for name in (*use, *categories) if plain_heading(name) not in headings]
    ):
        wanted = (
            f"column {first_few(unknown)}, only {first_few([*headings.values()])}"
            if headings
            else "covariate"
        )
        raise InputError(f"{uri}: has no {wanted}")

    values: dict[str, dict[str, Value]] = {name: {} for name in cells}
    chosen = list(dict.fromkeys(headings[plain_heading(name)] for name in use or headings))
    for heading in list(chosen):
        column = _values(
            uri,
            heading,
            [its.get(heading, "") for its in cells.values()],
            plain_heading(heading) in map(plain_heading, categories),
        )
        if len(set(column.values())) < 2 and not use and len(chosen) > 1:
            logger.warning("%s: %r does not vary, and is left out.", uri, heading)
            chosen.remove(heading)
            continue
        for name, its in cells.items():
            if (cell := its.get(heading, "")) in column:
                values[name][heading] = column[cell]
    if partial := [name for name, its in values.items() if len(its) < len(chosen)]:
        logger.warning("%s: %s lack a covariate, and are left out.", uri, first_few(partial))
    return {name: its for name, its in values.items() if name not in partial}


def _values(uri: str, heading: str, cells: Sequence[str], as_text: bool) -> dict[str, Value]:
    """What each cell that is not missing means."""
    column = type_column("id" if as_text else heading, cells)  # An identifier stays text.
    if column.doubt:
        raise InputError(
            f"{uri}: column {heading!r} is neither numbers nor categories: {column.doubt}. "
            "Name it after --categories if it is those"
        )
    if column.type in ("BIGINT", "DOUBLE"):
        logger.info("%s: %r is taken as a quantity. --categories makes it groups.", uri, heading)
        return {cell: float(value) for cell, value in column.values.items()}
    if column.type == "BOOLEAN" or {cell.lower() for cell in column.values} in _LOGICAL:
        return {cell: value[0].lower() in "ty" for cell, value in column.values.items()}
    # Categories that differ only in letter case or the like are one, spelt as most cells spell it.
    spellings = {folded(cell): composed(cell) for cell, _ in reversed(Counter(cells).most_common())}
    found: dict[str, Value] = {cell: spellings[folded(cell)] for cell in column.values}
    if 2 < len(set(found.values())) == sum(cell in found for cell in cells):
        raise InputError(f"{uri}: each row has its own {heading!r}; name the covariates with --use")
    return found
