"""Committing one stage's outcomes: results, fingerprints and failures together."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lake.jobs.engine.planner import Failure, Job, LakeState, Plan
from lake.jobs.engine.worker import Outcome
from lake.store.commits import Change, commit
from lake.store.schemas import FAILURES, SNAPSHOTS, UNITS
from lake.store.snapshots import Snapshot

_MOST_ROWS, _ROWS_PER_OUTCOME = 200_000, 200
"""However few its rows, an outcome takes the memory of about this many."""
_LEAST_PAUSE = 1.0
_PAUSE_PER_COMMIT_SECOND = 40


class Recorder:
    """Gathers outcomes, and commits them as often as keeps commits to a fortieth of the time."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.done = 0
        self.errors: list[tuple[Job, str]] = []
        self.mended: list[str] = []
        """Of the committed units: how many succeeded, which failed, and which no longer do."""
        self._waiting: list[tuple[Job, Outcome]] = []
        self._waiting_rows = 0
        self._due = time.monotonic() + _LEAST_PAUSE
        # What the lake says of the units left to record. Only others' commits can change that.
        self._stored, self._failed = plan.stored, plan.failed
        self._known_at = _ledger_versions(plan.snapshot)
        self._wanted: set[str] | None = None
        self._checked_at = plan.snapshot.number

    def is_wanted(self, job: Job) -> bool:
        """False once a commit has found that its sample or reference was removed."""
        return self._wanted is None or job.name in self._wanted

    def add(self, job: Job, outcome: Outcome) -> None:
        self._waiting.append((job, outcome))
        self._waiting_rows += _ROWS_PER_OUTCOME + sum(map(len, outcome.rows.values()))

    def flush_if_due(self) -> None:
        if self._waiting_rows >= _MOST_ROWS or time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            started = time.monotonic()
            self._commit(self._waiting, (), ())
            self._waiting, self._waiting_rows = [], 0
            pause = _PAUSE_PER_COMMIT_SECOND * (time.monotonic() - started)
            self._due = time.monotonic() + max(pause, _LEAST_PAUSE)

    def tidy(self) -> None:
        """Remove the results of unwanted units, and the failures of units with nothing to do."""
        settled = self.plan.failed.keys() - {job.name for job in self.plan.jobs} - self.plan.held
        if self.plan.obsolete or settled:
            self._commit([], self.plan.obsolete, settled)

    def _commit(
        self,
        outcomes: list[tuple[Job, Outcome]],
        obsolete: Collection[str],
        settled: Collection[str],
    ) -> None:
        plan, stage = self.plan, self.plan.stage
        ours: list[tuple[Job, Outcome]] = []

        def build(base: Snapshot) -> list[Change]:
            nonlocal ours
            if _ledger_versions(base) != self._known_at:
                state = LakeState(base)
                self._stored, self._failed = state.finished(stage), state.failed(stage)
                self._known_at = _ledger_versions(base)
            stored, failed = self._stored, self._failed
            self._notice_removals(base)

            # A unit that another refresh has stored since the plan was made is left to it. Ours
            # may rest on older inputs, and the next plan redoes the unit if theirs does.
            def untouched(name: str) -> bool:
                return stored.get(name) == plan.stored.get(name)

            ours = [
                (job, outcome)
                for job, outcome in outcomes
                if untouched(job.name) and self.is_wanted(job)
            ]
            replaced = [job.name for job, o in ours if not o.error and job.name in stored]
            gone = [*replaced, *filter(untouched, obsolete)]
            return [*self._results(ours, gone), *self._failures(ours, settled, failed)]

        snapshot = commit(plan.snapshot.store, f"refresh {stage.name}", build)
        self._known_at, self._checked_at = _ledger_versions(snapshot), snapshot.number
        self.done += sum(not outcome.error for _, outcome in ours)
        self.errors += [(job, outcome.error) for job, outcome in ours if outcome.error]
        self.mended += [job.name for job, o in ours if not o.error and job.name in plan.failed]

    def _notice_removals(self, base: Snapshot) -> None:
        if base.number > self._checked_at:
            later = base.read(SNAPSHOTS).filter(pc.field("snapshot") > self._checked_at)
            if any(its.startswith("remove") for its in later["operation"].to_pylist()):
                stage = self.plan.stage
                self._wanted = {stage.unit_name(unit.key) for unit in stage.plan(LakeState(base))}
            self._checked_at = base.number

    def _results(self, outcomes: list[tuple[Job, Outcome]], gone: list[str]) -> list[Change]:
        stage = self.plan.stage
        done = [(job, outcome) for job, outcome in outcomes if not outcome.error]
        if not done and not gone:
            return []
        keys = [stage.unit_key(name) for name in gone]
        changes = []
        for table in stage.tables:
            rows = [outcome.rows[table.name] for _, outcome in done if not table.bulk]
            files = [
                outcome.files[table.name] for _, outcome in done if table.name in outcome.files
            ]
            changes.append(Change(table, keys, pa.concat_tables(rows) if rows else None, files))
        ledger = UNITS.from_records(
            {"stage": stage.name, "unit": job.name, "fingerprint": job.fingerprint}
            for job, _ in done
        )
        return [*changes, Change(UNITS, [{"stage": stage.name, "unit": n} for n in gone], ledger)]

    def _failures(
        self,
        outcomes: list[tuple[Job, Outcome]],
        settled: Collection[str],
        failed: Mapping[str, Failure],
    ) -> list[Change]:
        stage = self.plan.stage.name
        found = ((job, _failure(job, o, failed.get(job.name))) for job, o in outcomes)
        news = [(job, failure) for job, failure in found if failure != failed.get(job.name)]
        cleared = [name for name in (*settled, *(job.name for job, _ in news)) if name in failed]
        rows = FAILURES.from_records(
            {**job.unit.key, "stage": stage, "unit": job.name, **failure._asdict()}
            for job, failure in news
            if failure
        )
        keys = [{"stage": stage, "unit": name} for name in cleared]
        return [Change(FAILURES, keys, rows)] if keys or len(rows) else []


def _failure(job: Job, outcome: Outcome, last: Failure | None) -> Failure | None:
    if not outcome.error:
        return None
    if job.unit.problem:
        return Failure(outcome.error, "", 1, True)
    again = last and (last.error, last.fingerprint) == (outcome.error, job.attempt)
    attempts = last.attempts + 1 if last and again else 1
    return Failure(outcome.error, job.attempt, attempts, attempts >= outcome.most_attempts)


def _ledger_versions(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.version(UNITS), snapshot.version(FAILURES)
