"""Finding the work: the wanted fingerprints minus the stored ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lake.jobs.engine.stage import Stage, Unit, bundled
from lake.store.commits import Change
from lake.store.schemas import FAILURES, TABLES, UNITS
from lake.store.snapshots import Snapshot
from lake.store.tables import Table


class LakeState:
    """What stages plan from: a snapshot, with any changes that are assumed but not yet stored."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.location = snapshot.store.location
        self.new_objects: dict[str, bytes] = {}
        self._corrected: dict[str, dict[tuple[Any, ...], dict[str, Any]]] = {}
        self._finished: dict[str, dict[str, str]] = {}
        self._failed: dict[str, dict[str, str]] = {}

    def records(self, table: Table) -> list[dict[str, Any]]:
        records = self.snapshot.records(table)
        if corrected := self._corrected.get(table.name):
            return [corrected.get(_key_of(table, record), record) for record in records]
        return records

    def correct(self, table: Table, record: dict[str, Any]) -> None:
        """Replace the stored row that has this record's key."""
        self._corrected.setdefault(table.name, {})[_key_of(table, record)] = record

    def corrections(self) -> list[Change]:
        changes = []
        for name, records in self._corrected.items():
            table = TABLES[name]
            keys = [dict(zip(table.key, values, strict=True)) for values in records]
            changes.append(Change(table, keys, table.from_records(records.values())))
        return changes

    def finished(self, stage: Stage) -> dict[str, str]:
        """The stored fingerprint of each unit, by its name."""
        if stage.name not in self._finished:
            self._finished[stage.name] = self._by_unit(UNITS, stage, "fingerprint")
        return self._finished[stage.name]

    def failed(self, stage: Stage) -> dict[str, str]:
        """The last error of each unit, by its name."""
        if stage.name not in self._failed:
            self._failed[stage.name] = self._by_unit(FAILURES, stage, "error")
        return self._failed[stage.name]

    def assume_done(self, plan: Plan) -> None:
        finished = {name: old for name, old in plan.stored.items() if name not in plan.obsolete}
        finished |= {job.name: job.fingerprint for job in plan.jobs if not job.unit.problem}
        self._finished[plan.stage.name] = finished
        self._failed[plan.stage.name] = {
            job.name: job.unit.problem for job in plan.jobs if job.unit.problem
        }

    def _by_unit(self, table: Table, stage: Stage, column: str) -> dict[str, str]:
        rows = self.snapshot.read(table, stage=stage.name)
        return dict(zip(rows["unit"].to_pylist(), rows[column].to_pylist(), strict=True))


@dataclass(frozen=True)
class Job:
    name: str
    fingerprint: str
    unit: Unit


@dataclass(frozen=True)
class Plan:
    stage: Stage
    snapshot: Snapshot
    stored: dict[str, str]
    failed: dict[str, str]
    jobs: list[Job]
    current: int
    """How many units are up to date."""
    obsolete: set[str]
    """Stored units that are no longer wanted."""

    @property
    def read_bytes(self) -> int:
        units = (job.unit for job in self.jobs if not job.unit.problem)
        return sum(sum(first.reads.values()) for first, *_ in bundled(units, lambda unit: unit))


def plan_stage(stage: Stage, state: LakeState) -> Plan:
    stored = state.finished(stage)
    jobs, wanted = [], set()
    for unit in stage.plan(state):
        name, fingerprint = stage.unit_name(unit.key), stage.fingerprint(unit)
        wanted.add(name)
        if unit.problem or stored.get(name) != fingerprint:
            jobs.append(Job(name, fingerprint, unit))
    # Neighbours share a reference, so workers reuse its index, and files get narrow key ranges.
    jobs.sort(key=lambda job: [job.unit.key[column] for column in stage.key])
    current, obsolete = len(wanted) - len(jobs), stored.keys() - wanted
    return Plan(stage, state.snapshot, stored, state.failed(stage), jobs, current, obsolete)


def rechecked(snapshot: Snapshot, stages: Iterable[Stage]) -> LakeState:
    state = LakeState(snapshot)
    for stage in stages:
        if stage.recheck:
            stage.recheck(state)
    return state


def preview(snapshot: Snapshot, stages: Sequence[Stage]) -> list[Plan]:
    """Plan every stage as if the ones before it had succeeded. Nothing is written."""
    state = rechecked(snapshot, stages)
    plans = []
    for stage in stages:
        plans.append(plan_stage(stage, state))
        state.assume_done(plans[-1])
    return plans


def _key_of(table: Table, record: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(record[name] for name in table.key)
