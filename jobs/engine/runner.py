"""Running a refresh: plan each stage, keep a few batches in flight, commit as results arrive."""

from __future__ import annotations

import logging
import math
import uuid
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from lake.errors import LakeError, one_line
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.planner import Job, LakeState, Plan, plan_stage, rechecked
from lake.jobs.engine.progress import Progress
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.stage import Stage, Task
from lake.jobs.engine.worker import Outcome, run_batch
from lake.store.commits import Change, commit
from lake.store.schemas import TABLES
from lake.store.snapshots import Snapshot, Store

if TYPE_CHECKING:
    from distributed import Future

logger = logging.getLogger(__name__)

_BATCHES_PER_THREAD = 3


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
    from distributed import KilledWorker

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
    jobs = [job for job in jobs if not job.unit.problem]
    if not jobs:
        return

    client = cluster.connect()
    cluster.check_reach([uri for job in jobs for uri in job.unit.reads])
    debug = logger.isEnabledFor(logging.DEBUG)
    # Small stages get small batches, so that every worker has something to do.
    size = min(
        plan.stage.batch_size, math.ceil(len(jobs) / cluster.threads() / _BATCHES_PER_THREAD)
    )
    queue = deque(jobs[start : start + size] for start in range(0, len(jobs), size))
    flying: dict[Future[list[Outcome]], list[Job]] = {}
    landed: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()
    with Progress(plan.stage.name, len(jobs), show_progress) as progress:
        while queue or flying:
            recorder.flush_if_due()
            while queue and len(flying) < _BATCHES_PER_THREAD * cluster.threads():
                batch = queue.popleft()
                work = partial(run_batch, plan.stage, [_task(plan, job) for job in batch], debug)
                future = client.submit(work, key=f"{plan.stage.name}-{uuid.uuid4().hex}")
                flying[future] = batch
                future.add_done_callback(landed.put)
            try:
                future = landed.get(timeout=1)
            except Empty:
                continue
            batch = flying.pop(future)
            try:
                outcomes = future.result()
            except KilledWorker:
                if len(batch) > 1:  # Find the unit that kills workers, and save the others.
                    queue.extendleft([job] for job in batch)
                    continue
                outcomes = [Outcome(error="its worker died each time; out of memory?")]
            except Exception as error:
                raise LakeError(f"the cluster failed: {one_line(error)}") from error
            future.release()
            for job, outcome in zip(batch, outcomes, strict=True):
                record(job, outcome)
            progress.advance(len(batch))


def _task(plan: Plan, job: Job) -> Task:
    rows = {name: plan.snapshot.rows(TABLES[name], key) for name, key in job.unit.needs.items()}
    return Task(plan.snapshot.store.location, job.unit, job.fingerprint, rows)
