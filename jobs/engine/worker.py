"""What a Dask worker does with a batch of units."""

from __future__ import annotations

import ctypes
import gc
import importlib
import logging
import math
import os
import pickle
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import pyarrow as pa

from lake.errors import Damaged, InputError, LakeError, Unavailable, one_line
from lake.jobs.engine.release import release
from lake.jobs.engine.stage import Stage, Task, bundled
from lake.store.files import DataFile, write_file

logger = logging.getLogger(__name__)

COSTLY_ATTEMPTS = 3
"""For a failure that may pass, and that takes the whole unit's work to meet again."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Outcome:
    """A unit's small tables and the files of its bulk tables, or its error."""

    rows: dict[str, pa.Table] = field(default_factory=dict)
    files: dict[str, DataFile] = field(default_factory=dict)
    notes: Sequence[str] = ()
    error: str | None = None
    most_attempts: float = math.inf
    """In how many refreshes it may fail in this way before it is no longer tried."""
    cpu_seconds: float = 0


def run_packed(packed: bytes, debug: bool, wanted: str) -> list[Outcome]:
    # A worker can join at any time, so each batch brings the driver's release.
    if wanted != release():
        raise InputError(other_release(f"a worker on {socket.gethostname()}", release(), wanted))
    _load_stages()
    stage, tasks = pickle.loads(packed)
    return run_batch(stage, tasks, debug)


def run_batch(stage: Stage, tasks: Sequence[Task], debug: bool = False) -> list[Outcome]:
    """The tasks of a bundle must be neighbours. Whatever one unit raises, the others go on."""
    _keep_freed_memory()
    started, bundles = sum(os.times()[:4]), bundled(tasks, lambda task: task.unit)
    first, *rest = (outcome for its in bundles for outcome in _run_bundle(stage, its, debug))
    return [replace(first, cpu_seconds=sum(os.times()[:4]) - started), *rest]


def other_release(worker: str, its: str, ours: str) -> str:
    return f"{worker} runs strainlake {its}, and this is {ours}; install the same on both"


def _most_attempts(error: Exception) -> float:
    if isinstance(error, Damaged):
        return COSTLY_ATTEMPTS
    if isinstance(error, InputError) and not isinstance(error, Unavailable):
        return 1
    return math.inf if isinstance(error, LakeError | OSError) else COSTLY_ATTEMPTS


@cache
def _load_stages() -> None:
    """Modules stay for good, so the garbage collector need not look at them, now or later."""
    gc.disable()
    try:
        importlib.import_module("lake.jobs.stages")
        gc.freeze()
    finally:
        gc.enable()


@cache
def _keep_freed_memory() -> None:
    """Dask has glibc hand every freed array back to the system at once.

    Work that streams chunks would then spend a third of its time getting the same pages again.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _run_bundle(stage: Stage, tasks: Sequence[Task], debug: bool) -> list[Outcome]:
    def failure(task: Task, error: Exception) -> Outcome:
        if debug and not isinstance(error, LakeError):
            logger.exception("%s %s", stage.name, task.unit.key)
        return Outcome(error=one_line(error), most_attempts=_most_attempts(error))

    try:
        prepared = stage.prepare(tasks) if stage.prepare else None
    except Exception as error:
        return [failure(tasks[0], error)] * len(tasks)
    outcomes = []
    for task in tasks:
        try:
            outcomes.append(_run(stage, replace(task, prepared=prepared)))
        except Exception as error:
            outcomes.append(failure(task, error))
    return outcomes


def _run(stage: Stage, task: Task) -> Outcome:
    output = stage.run(task)
    key = stage.key_of(task.unit.key)
    rows, files = {}, {}
    for table in stage.tables:
        chunks = (table.conform(chunk, key) for chunk in output.get(table.name, ()))
        if not table.bulk:
            rows[table.name] = pa.concat_tables([table.schema.empty_table(), *chunks])
            table.check_key(rows[table.name])
        elif file := write_file(task.location, table, chunks):
            files[table.name] = file
    return Outcome(rows, files, task.notes)
