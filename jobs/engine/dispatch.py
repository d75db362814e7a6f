"""Sending a stage's units to the cluster, with only a few batches in flight at a time."""

from __future__ import annotations

import logging
import math
import uuid
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from lake.errors import InputError, LakeError, one_line
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.planner import Job, Plan
from lake.jobs.engine.release import release
from lake.jobs.engine.stage import Task, bundled
from lake.jobs.engine.worker import COSTLY_ATTEMPTS, Outcome, run_packed
from lake.store.schemas import TABLES

if TYPE_CHECKING:
    from distributed import Future

logger = logging.getLogger(__name__)

_BATCHES_PER_THREAD = 3
_DIED = Outcome(error="its worker died each time; out of memory?", most_attempts=COSTLY_ATTEMPTS)


def dispatch(
    plan: Plan, jobs: list[Job], cluster: Cluster, is_wanted: Callable[[Job], bool]
) -> Generator[list[tuple[Job, Outcome]]]:
    """Yield each batch as it finishes, and an empty one for each second in which none does."""
    from distributed.protocol import pickle

    client, debug = cluster.connect(), logger.isEnabledFor(logging.DEBUG)
    # Small stages get small batches, so that every worker has something to do.
    bundles = _bundles(jobs)
    share = math.ceil(len(bundles) / cluster.threads() / _BATCHES_PER_THREAD)
    size = min(plan.stage.batch_size, share)
    queue = deque(
        [job for bundle in bundles[start : start + size] for job in bundle]
        for start in range(0, len(bundles), size)
    )
    # Dask blames a worker's death on every task that it held. So a unit that is blamed runs once
    # more with nothing beside it, and fails only if it is blamed then.
    suspects: deque[Job] = deque()
    flying: dict[Future[list[Outcome]], list[Job]] = {}
    landed: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()
    on_trial = False

    def submit(batch: list[Job]) -> None:
        # As bytes, or the scheduler would build every task's objects and keep them in its logs.
        packed = pickle.dumps((plan.stage, [task_of(plan, job) for job in batch]))
        work = partial(run_packed, packed, debug, release())
        future = client.submit(work, key=f"{plan.stage.name}-{uuid.uuid4().hex}")
        flying[future] = batch
        future.add_done_callback(landed.put)

    try:
        while queue or flying or suspects:
            room = _BATCHES_PER_THREAD * cluster.threads()
            while queue and len(flying) < room:
                if batch := list(filter(is_wanted, queue.popleft())):
                    submit(batch)
            if not flying:
                if not suspects:
                    break
                on_trial = True
                submit([suspects.popleft()])
            try:
                future = landed.get(timeout=1)
            except Empty:
                yield []
                continue
            batch = flying.pop(future)
            if outcomes := _outcomes(future):
                yield list(zip(batch, outcomes, strict=True))
            elif len(batch) > 1:
                # A bundle that is too much for a worker may fit one unit at a time.
                parts = _bundles(batch)
                queue.extendleft(parts if len(parts) > 1 else ([job] for job in batch))
            elif not on_trial:
                suspects.extend(batch)
            else:
                yield [(batch[0], _DIED)]
    finally:
        for future in flying:  # Or a running cluster would go on with the queued ones.
            future.release()


def _outcomes(future: Future[list[Outcome]]) -> list[Outcome] | None:
    """None if its worker died."""
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return None
    except InputError:
        raise
    except Exception as error:
        raise LakeError(f"the cluster failed: {one_line(error)}") from error
    finally:
        future.release()


def _bundles(jobs: list[Job]) -> list[list[Job]]:
    return bundled(jobs, lambda job: job.unit)


def task_of(plan: Plan, job: Job) -> Task:
    rows = {
        name: plan.snapshot.rows(TABLES[name.partition("/")[0]], key)
        for name, key in job.unit.needs.items()
    }
    return Task(plan.snapshot.store.location, job.unit, job.fingerprint, rows)
