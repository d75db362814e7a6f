"""`add comparison`: pangenomes to compare in pairs, or against the covariates of a sheet."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from typing import Any

from lake.errors import InputError, first_few, repeats
from lake.formats.covariate_sheets import read_covariates
from lake.jobs.inputs.names import check_name
from lake.jobs.stored_pangenomes import label_of, units_fault
from lake.store.commits import Change, commit
from lake.store.connection import query
from lake.store.pangenome_schemas import COMPARISONS, PANGENOMES
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)

MOST_IN_PAIRS = 100


def known_members(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """By PANGENOME, and by PANGENOME:CLADE with a clade's name or label."""
    records = snapshot.records(PANGENOMES)
    clades = query(snapshot, "SELECT reference, clade, label FROM clades").fetchall()
    known = {
        f"{record['pangenome']}:{name}": record | {"clade": clade}
        for record in records
        for reference, clade, label in clades
        for name in (clade, label)
        if reference == record["reference"]
    }
    return known | {record["pangenome"]: record | {"clade": ""} for record in records}


def members_named(snapshot: Snapshot, names: Sequence[str]) -> list[dict[str, Any]]:
    known = known_members(snapshot)
    if unknown := [name for name in names if name not in known]:
        have = first_few(sorted(known, key=lambda name: (":" in name, name))) or "none"
        raise InputError(f"the lake has no pangenome {first_few(unknown)}; it has {have}")
    if repeated := repeats(label_of(known[name]) for name in names):
        raise InputError(f"{first_few(repeated)} is given twice")
    return [known[name] for name in names]


def add_comparison(
    snapshot: Snapshot,
    name: str,
    pangenomes: Sequence[str],
    sheet: str | None,
    use: Sequence[str],
    categories: Sequence[str],
    replace: bool,
) -> None:
    check_name("comparison", name)
    if (use or categories) and not sheet:
        raise InputError("--use and --categories name columns of the sheet that --covariates gives")
    covariates: dict[str, dict[str, Any]] = {}
    if sheet:
        covariates = read_covariates(sheet, use, pangenomes or known_members(snapshot), categories)
        if lacking := [its for its in pangenomes if its not in covariates]:
            raise InputError(f"{sheet}: has no complete row for {first_few(lacking)}")
    names = list(covariates) if sheet else pangenomes
    if len(names) < 2:
        raise InputError("a comparison takes at least two pangenomes")
    if not sheet and len(names) > MOST_IN_PAIRS:
        raise InputError(f"at most {MOST_IN_PAIRS} pangenomes are compared in pairs")

    def build(snapshot: Snapshot) -> list[Change]:
        if fault := units_fault(members := members_named(snapshot, names)):
            raise InputError(fault)
        described = [json.dumps(covariates[its]) if sheet else None for its in names]
        rows = COMPARISONS.from_records(
            member | {"comparison": name, "ordinal": place, "covariates": its}
            for place, (member, its) in enumerate(zip(members, described, strict=True), 1)
        )
        if (stored := snapshot.read(COMPARISONS, comparison=name).sort_by("ordinal")) == rows:
            return []
        if len(stored) and not replace:
            raise InputError(f"the lake has another comparison {name!r}; --replace takes this one")
        return [Change(COMPARISONS, [{"comparison": name}], rows)]

    commit(snapshot.store, "add comparison", build)
    view = "rate_associations" if sheet else "rate_comparisons"
    logger.info("The next refresh compares %d pangenomes, in the view `%s`.", len(names), view)
