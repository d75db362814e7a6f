"""What has to go with an input that is removed or replaced."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lake.jobs.engine.planner import LakeState
from lake.jobs.stages import STAGES
from lake.store.commits import Change
from lake.store.schemas import FAILURES, TABLES, UNITS
from lake.store.snapshots import Snapshot
from lake.store.tables import Key, Table


def everything_of(
    snapshot: Snapshot, keys: Sequence[Key], tables: Collection[Table] = TABLES.values()
) -> list[Change]:
    """Each row, unit and failure with one of these keys, in whichever table has their columns."""
    if not keys:
        return []
    columns, doomed = list(keys[0]), {tuple(key.values()) for key in keys}
    changes = [Change(table, keys) for table in tables if {*columns} <= {*table.key}]
    state = LakeState(snapshot)
    for stage in (its for its in STAGES if {*columns} <= {*its.key} and its.tables[0] in tables):
        for table, names in ((UNITS, state.finished(stage)), (FAILURES, state.failed(stage))):
            theirs = (n for n in names if tuple(map(stage.unit_key(n).get, columns)) in doomed)
            changes.append(Change(table, [{"stage": stage.name, "unit": name} for name in theirs]))
    failures = (r for r in snapshot.records(FAILURES) if tuple(map(r.get, columns)) in doomed)
    return [*changes, Change(FAILURES, [FAILURES.key_of(r) for r in failures])]
