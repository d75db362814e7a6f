"""Finding the work: the wanted fingerprints minus the stored ones."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from lake.jobs.engine.release import release
from lake.jobs.engine.stage import Stage, Unit, bundled
from lake.store.commits import Change, joined
from lake.store.schemas import FAILURES, UNITS
from lake.store.snapshots import Snapshot
from lake.store.tables import Table

_RECORDS_AT_ONCE = 10_000


class Failure(NamedTuple):
    error: str
    fingerprint: str
    attempts: int
    permanent: bool


class LakeState:
    """What stages plan from: a snapshot, with any changes that are assumed but not yet stored."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.location = snapshot.store.location
        self.new_objects: dict[str, bytes] = {}
        self._assumed: list[Change] = []
        self._finished: dict[str, dict[str, str]] = {}
        self._failed: dict[str, dict[str, Failure]] = {}

    def read(self, table: Table) -> pa.Table:
        """All rows, sorted by key."""
        rows = self.snapshot.read(table)
        changes = [change for change in self._assumed if change.table is table]
        for change in changes:
            if change.remove:
                keys = pa.Table.from_pylist(list(change.remove))
                rows = rows.join(keys, keys.column_names, join_type="left anti").cast(table.schema)
            if change.rows:
                rows = pa.concat_tables([rows, change.rows])
        return rows.sort_by([(name, "ascending") for name in table.key]) if changes else rows

    def records(self, table: Table) -> Iterator[dict[str, Any]]:
        for batch in self.read(table).to_batches(_RECORDS_AT_ONCE):
            columns = [column.to_pylist() for column in batch.columns]
            names = batch.schema.names
            yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))

    def assume(self, change: Change) -> None:
        self._assumed.append(change)

    def assumed(self) -> list[Change]:
        return joined(self._assumed)

    def finished(self, stage: Stage) -> dict[str, str]:
        """The stored fingerprint of each unit, by its name."""
        if stage.name not in self._finished:
            rows = self.snapshot.read(UNITS, stage=stage.name)
            names, fingerprints = rows["unit"].to_pylist(), rows["fingerprint"].to_pylist()
            self._finished[stage.name] = dict(zip(names, fingerprints, strict=True))
        return self._finished[stage.name]

    def failed(self, stage: Stage) -> dict[str, Failure]:
        """The last failure of each unit, by its name."""
        if stage.name not in self._failed:
            self._failed[stage.name] = {
                record["unit"]: Failure(*(record[name] for name in Failure._fields))
                for record in self.snapshot.records(FAILURES, stage=stage.name)
            }
        return self._failed[stage.name]

    def has_finished(self, stage: Stage, unit: Unit) -> bool:
        return self.finished(stage).get(stage.unit_name(unit.key)) == stage.fingerprint(unit)

    def assume_done(self, plan: Plan) -> None:
        finished = {name: old for name, old in plan.stored.items() if name not in plan.obsolete}
        finished |= {job.name: job.fingerprint for job in plan.jobs if not job.unit.problem}
        self._finished[plan.stage.name] = finished
        self._failed[plan.stage.name] = {name: plan.failed[name] for name in plan.held} | {
            job.name: Failure(job.unit.problem, "", 1, True)
            for job in plan.jobs
            if job.unit.problem
        }


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    fingerprint: str
    unit: Unit

    @property
    def attempt(self) -> str:
        """A digest of all that could turn its failure into a result."""
        described = json.dumps([self.fingerprint, self.unit.hints, release()], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Plan:
    stage: Stage
    snapshot: Snapshot
    stored: dict[str, str]
    failed: dict[str, Failure]
    jobs: list[Job]
    current: int
    """How many units are up to date."""
    obsolete: set[str]
    """Stored units that are no longer wanted."""
    held: set[str]
    """Units that have failed for good, and so are no jobs."""

    @property
    def read_bytes(self) -> int:
        units = (job.unit for job in self.jobs if not job.unit.problem)
        return sum(sum(first.reads.values()) for first, *_ in bundled(units, lambda unit: unit))


def plan_stage(stage: Stage, state: LakeState, retry_failed: bool = False) -> Plan:
    stored, failed = state.finished(stage), state.failed(stage)
    jobs, held, current, obsolete = [], set(), 0, set(stored)
    for unit in stage.plan(state):
        name, fingerprint = stage.unit_name(unit.key), stage.fingerprint(unit)
        obsolete.discard(name)
        if not unit.problem and stored.get(name) == fingerprint:
            current += 1
            continue
        job, last = Job(name, fingerprint, unit), None if retry_failed else failed.get(name)
        if not unit.problem and last and last.permanent and last.fingerprint == job.attempt:
            held.add(name)
        else:
            jobs.append(job)
    # Neighbours share a reference, so workers reuse its index, and files get narrow key ranges.
    jobs.sort(key=lambda job: [job.unit.key[column] for column in stage.key])
    return Plan(stage, state.snapshot, stored, failed, jobs, current, obsolete, held)


def recheck(state: LakeState, stages: Iterable[Stage], thorough: bool) -> None:
    for stage in stages:
        if stage.recheck:
            stage.recheck(state, thorough)


def preview(
    state: LakeState, stages: Sequence[Stage], thorough: bool = False, retry_failed: bool = False
) -> Iterator[Plan]:
    """Plan every stage as if the ones before it had succeeded. Nothing is written."""
    recheck(state, stages, thorough)
    for stage in stages:
        yield (plan := plan_stage(stage, state, retry_failed))
        state.assume_done(plan)
