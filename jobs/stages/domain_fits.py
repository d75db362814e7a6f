"""Stage `fit`: three models of one genome's counts of one library's domains."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.stages.domain_search import DOMAIN
from lake.kernels.abundance_models import Spectrum, fit_models
from lake.store.domain_schemas import DOMAIN_FITS, FOUND_SETS, GIVEN_SETS


def plan(state: LakeState) -> Iterator[Unit]:
    # A dry run assumes counts that are not stored yet.
    unseen = set(state.finished(DOMAIN))
    for record in itertools.chain(state.records(GIVEN_SETS), state.records(FOUND_SETS)):
        unseen.discard(DOMAIN.unit_name(record))
        yield Unit(
            FIT.key_of(record),
            {n: record[n] for n in ("copies", "families", "digest")},
        )
    yield from (Unit(DOMAIN.unit_key(name), {}) for name in unseen)


def run(task: Task) -> Output:
    copies, families = (np.array(task.unit.inputs[name], float) for name in ("copies", "families"))
    digest = {"digest": task.unit.inputs["digest"]}
    rows = [its._asdict() | digest for its in fit_models(Spectrum(copies, families))]
    return {DOMAIN_FITS.name: [pa.Table.from_pylist(rows, DOMAIN_FITS.project(rows[0]))]}


FIT = Stage(
    "fit",
    version=1,
    key=("genome", "library"),
    tables=(DOMAIN_FITS,),
    plan=plan,
    run=run,
    batch_size=128,
)
