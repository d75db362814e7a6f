"""`remove`: take isolates, levels or labels out of a reference. The next refresh follows suit."""

from __future__ import annotations

import logging
from collections.abc import Collection

from lake.errors import InputError, first_few
from lake.jobs.given_clades import NAMES
from lake.jobs.inputs.groups import relatives_of
from lake.jobs.inputs.names import known_reference
from lake.store.commits import Change, commit
from lake.store.schemas import GIVEN_CLADES, ISOLATE_FILES, ISOLATES, REFERENCE_GENOMES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)


def remove(store: Store, kind: str, names: Collection[str], reference: str | None) -> None:
    """An isolate is taken out of the reference's whole group."""
    if kind not in ("isolate", "level", "label"):
        raise InputError(f"an isolate, a level or a label can be removed, and not a {kind!r}")

    def build(snapshot: Snapshot) -> list[Change]:
        owner = known_reference(snapshot, reference)
        if kind == "isolate":
            (record,) = snapshot.records(REFERENCE_GENOMES, reference=owner)
            group = (owner, *relatives_of(snapshot, record))
            records = [r for member in group for r in snapshot.records(ISOLATES, reference=member)]
            column, tables = "genome", [ISOLATES, ISOLATE_FILES]
        else:
            given = snapshot.records(GIVEN_CLADES, reference=owner)
            records = [r for r in given if (r["level"] == NAMES) == (kind == "label")]
            column, tables = kind, [GIVEN_CLADES]
        known = {record[column] for record in records}
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"reference {owner!r} was given no {kind} named {first_few(unknown)}; it was given "
                f"{first_few(sorted(known)) or 'none'}"
            )
        keys = [{name: r[name] for name in tables[0].key} for r in records if r[column] in names]
        return [Change(table, keys) for table in tables]

    commit(store, f"remove {kind}", build)
    logger.info("Removed %s. The next refresh applies that.", first_few(list(names)))
