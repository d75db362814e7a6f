"""Running a refresh: plan each stage, dispatch its units, and commit as results arrive."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.dispatch import dispatch
from lake.jobs.engine.planner import Job, LakeState, plan_stage, rechecked
from lake.jobs.engine.progress import Progress
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.stage import Stage
from lake.jobs.engine.worker import Outcome
from lake.store.commits import Change, commit
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)


@dataclass
class RefreshResult:
    done: Counter[str] = field(default_factory=Counter)
    """Units computed, by stage."""
    failed: dict[tuple[str, str], str] = field(default_factory=dict)
    """The error of each (stage, unit) that failed."""


def refresh(
    store: Store, stages: Sequence[Stage], cluster: Cluster, show_progress: bool
) -> RefreshResult:
    _record_changed_inputs(store, stages)
    result = RefreshResult()
    given_up: set[tuple[str, str, str]] = set()
    # Another pass picks up whatever was added, or stored by another refresh, during this one.
    busy = True
    while busy:
        busy = False
        for stage in stages:
            plan = plan_stage(stage, LakeState(store.snapshot()))
            recorder = Recorder(plan)
            recorder.tidy()
            jobs = [j for j in plan.jobs if (stage.name, j.name, j.fingerprint) not in given_up]
            if not jobs:
                continue
            busy = True
            try:
                _run_jobs(jobs, recorder, cluster, show_progress)
            finally:
                recorder.flush()  # An interrupted refresh keeps what it has finished.
            for job in jobs:
                if error := recorder.recorded.get(job.name):
                    given_up.add((stage.name, job.name, job.fingerprint))
                    result.failed[stage.name, job.name] = error
                elif job.name in recorder.recorded:
                    result.done[stage.name] += 1
                    result.failed.pop((stage.name, job.name), None)
    return result


def _record_changed_inputs(store: Store, stages: Sequence[Stage]) -> None:
    def build(snapshot: Snapshot) -> list[Change]:
        state = rechecked(snapshot, stages)
        for content in state.new_objects.values():
            store.location.put_object(content)
        return state.corrections()

    commit(store, "refresh inputs", build)


def _run_jobs(jobs: list[Job], recorder: Recorder, cluster: Cluster, show_progress: bool) -> None:
    plan = recorder.plan

    def record(job: Job, outcome: Outcome) -> None:
        recorder.add(job, outcome)
        for note in outcome.notes:
            logger.warning("%s", note)
        if outcome.error:
            logger.error("Failed: %s %s: %s", plan.stage.name, job.name, outcome.error)

    for job in jobs:
        if job.unit.problem:
            record(job, Outcome(error=job.unit.problem))
    if jobs := [job for job in jobs if not job.unit.problem]:
        cluster.connect()  # Before the progress clock starts.
        cluster.check_reach([uri for job in jobs for uri in job.unit.reads])
        with Progress(plan.stage.name, len(jobs), show_progress) as progress:
            for finished in dispatch(plan, jobs, cluster):
                for job, outcome in finished:
                    record(job, outcome)
                progress.advance(len(finished))
                recorder.flush_if_due()
