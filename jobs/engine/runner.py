"""Running a refresh: plan each stage, dispatch its units, and commit as results arrive."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.dispatch import dispatch
from lake.jobs.engine.planner import Job, LakeState, Plan, plan_stage, recheck
from lake.jobs.engine.progress import Progress
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.stage import Stage
from lake.jobs.engine.worker import Outcome
from lake.store.commits import Change, commit
from lake.store.snapshots import Derived, Snapshot, Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    progress: bool = False
    recheck: bool = False
    retry_failed: bool = False


@dataclass
class RefreshResult:
    run: int = 0
    """Its number in the view `runs`."""
    new_samples: int = 0
    done: Counter[str] = field(default_factory=Counter)
    """Units computed, by stage."""
    failed: dict[tuple[str, str], str] = field(default_factory=dict)
    """The error of each (stage, unit) that has failed, now or for good."""
    held: set[tuple[str, str]] = field(default_factory=set)
    """Those of them that had failed for good, and were not tried again."""
    worker_seconds: float = 0
    """CPU time."""


def refresh(
    store: Store,
    stages: Sequence[Stage],
    cluster: Cluster,
    options: Options,
    result: RefreshResult | None = None,
) -> RefreshResult:
    """A `result` that is given has the counts so far, even if the refresh stops."""
    result = result or RefreshResult()
    _record_changed_inputs(store, stages, options.recheck)
    given_up: set[tuple[str, str, str]] = set()
    # Another pass picks up whatever another writer has added or stored during this one.
    while True:
        by_others, busy = store.snapshot().number - store.commits, False
        for stage in stages:
            plan = plan_stage(stage, LakeState(store.snapshot()), options.retry_failed)
            busy |= _run_stage(plan, cluster, options, result, given_up)
            del plan  # Or two stages' plans would be in memory together.
        if not busy or store.snapshot().number - store.commits == by_others:
            return result


def _record_changed_inputs(store: Store, stages: Sequence[Stage], thorough: bool) -> None:
    def build(snapshot: Snapshot) -> list[Change]:
        recheck(state := LakeState(snapshot), stages, thorough)
        for content in state.new_objects.values():
            store.location.put_object(content)
        return state.assumed()

    commit(store, "refresh inputs", Derived(build))


def _run_stage(
    plan: Plan,
    cluster: Cluster,
    options: Options,
    result: RefreshResult,
    given_up: set[tuple[str, str, str]],
) -> bool:
    """Return whether there was anything to try."""
    stage, recorder = plan.stage.name, Recorder(plan)
    recorder.tidy()
    for key in [key for key in result.failed if key[0] == stage and key[1] not in plan.failed]:
        del result.failed[key]  # Its sample has been removed, or another refresh has done it.
    for name in plan.held:
        if (stage, name) not in result.failed:
            result.failed[stage, name] = plan.failed[name].error
            result.held.add((stage, name))
    jobs = [job for job in plan.jobs if (stage, job.name, job.fingerprint) not in given_up]
    try:
        _run_jobs(jobs, recorder, cluster, options.progress, result)
    finally:
        recorder.flush()  # An interrupted refresh keeps what it has finished.
        if recorder.done:
            result.done[stage] += recorder.done
        result.failed |= {(stage, job.name): error for job, error in recorder.errors}
    given_up.update((stage, job.name, job.fingerprint) for job, _ in recorder.errors)
    for name in recorder.mended:
        result.failed.pop((stage, name), None)
    result.held &= result.failed.keys()
    return bool(jobs)


def _run_jobs(
    jobs: list[Job], recorder: Recorder, cluster: Cluster, show: bool, result: RefreshResult
) -> None:
    plan = recorder.plan

    def record(job: Job, outcome: Outcome) -> None:
        recorder.add(job, outcome)
        result.worker_seconds += outcome.cpu_seconds
        for note in outcome.notes:
            logger.warning("%s", note)
        if outcome.error:
            logger.error("Failed: %s %s: %s", plan.stage.name, job.name, outcome.error)

    for job in jobs:
        if job.unit.problem:
            record(job, Outcome(error=job.unit.problem, most_attempts=1))
    if jobs := [job for job in jobs if not job.unit.problem]:
        cluster.connect()  # Before the progress clock starts.
        cluster.check_reach(uri for job in jobs for uri in job.unit.reads)
        with (
            Progress(plan.stage.name, len(jobs), show) as progress,
            closing(dispatch(plan, jobs, cluster, recorder.is_wanted)) as batches,
        ):
            for finished in batches:
                for job, outcome in finished:
                    record(job, outcome)
                progress.advance(len(finished))
                recorder.flush_if_due()
