"""A stage that is no part of the product, to try the engine by itself."""

import os
import signal
import time
from dataclasses import dataclass

import pyarrow as pa

from lake.jobs.engine.stage import Stage, Unit
from lake.store.schemas import SAMPLES


@dataclass(frozen=True)
class Rules:
    strictness: int = 1


DEFAULTS = (Rules(),)


def run(task):
    match task.unit.inputs["subject"]:
        case "raise":
            raise RuntimeError("two\nlines")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "slow":
            time.sleep(0.3)
    return {SAMPLES.name: [pa.table({"subject": [task.unit.inputs["subject"]]})]}


def prepare_one_at_most(tasks):
    if len(tasks) > 1:
        os.kill(os.getpid(), signal.SIGKILL)


def stage(subjects, settings=DEFAULTS, bundle=None, **options):
    """Give each named sample its subject."""
    units = [
        Unit({"cohort": "c", "sample_id": n}, {"subject": s}, settings, bundle=bundle)
        for n, s in subjects.items()
    ]
    options = {"version": 1, "batch_size": 4} | options
    return Stage(
        "toy", key=SAMPLES.key, tables=(SAMPLES,), plan=lambda _: units, run=run, **options
    )
