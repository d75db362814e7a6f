"""Large lakes whose results are made up, and are written and committed as a refresh would."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lake.jobs.engine.dispatch import task_of
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.stage import Output, Stage, Task
from lake.jobs.engine.worker import run_batch
from lake.jobs.stages.clade_calls import CALL
from lake.jobs.stages.pileups import PILEUP
from lake.store.files import Rows
from lake.store.location import Location
from lake.store.schemas import CLADE_CALLS, CLADES, COVERAGE, PILEUPS
from lake.store.snapshots import Store

SAMPLES_PER_COHORT, SITES = 1000, 1_000_000
WHOLE = "SAMN00000077"
"""The one sample whose pileup has a row for every site. The others have 100."""
_SAMPLES_PER_COMMIT = 500
_FIELDS = 20


def write_reports(folder: Path, count: int) -> Iterator[tuple[str, Path]]:
    """An ENA file report for each cohort: a pair of files and 20 other fields a sample."""
    header = ["run_accession", "sample_accession", "fastq_ftp", "fastq_md5", "fastq_bytes"]
    header += [f"field_{n}" for n in range(_FIELDS)]
    for start in range(0, count, SAMPLES_PER_COHORT):
        lines = [header]
        for n in range(start, min(start + SAMPLES_PER_COHORT, count)):
            files = [f"127.0.0.1:1/vol1/fastq/SRR{n:08}_{mate}.fastq.gz" for mate in (1, 2)]
            checksums = [hashlib.md5(file.encode()).hexdigest() for file in files]
            fields = [f"value {n % (field + 2)}" for field in range(_FIELDS)]
            lines.append(
                [f"SRR{n:08}", f"SAMN{n:08}", ";".join(files), ";".join(checksums), "9;9", *fields]
            )
        (path := folder / f"study{start}.tsv").write_text("\n".join(map("\t".join, lines)))
        yield f"study{start // SAMPLES_PER_COHORT}", path


def made_up(seconds: float = 0) -> list[Stage]:
    """The stages `pileup` and `call`, with their own plans. A pileup burns `seconds` of CPU."""
    return [replace(PILEUP, prepare=None, run=partial(_pileup, seconds)), replace(CALL, run=_calls)]


def fill(uri: Path) -> None:
    """Store the made-up results of every pending unit, without a cluster."""
    store = Store(Location.parse(uri))
    for stage in made_up():
        plan = plan_stage(stage, LakeState(store.snapshot()))
        recorder = Recorder(plan)
        for start in range(0, len(plan.jobs), _SAMPLES_PER_COMMIT):
            jobs = plan.jobs[start : start + _SAMPLES_PER_COMMIT]
            outcomes = run_batch(stage, [task_of(plan, job) for job in jobs])
            for job, outcome in zip(jobs, outcomes, strict=True):
                assert not outcome.error, outcome.error
                recorder.add(job, outcome)
            recorder.flush()


def _pileup(seconds: float, task: Task) -> Output:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        hashlib.sha256(bytes(1 << 20))
    sites = SITES if task.unit.key["sample_id"] == WHOLE else 100
    rng = np.random.default_rng(int(task.fingerprint[:8], 16))
    counts = {
        name: rng.poisson(2.5 if name.startswith("depth") else 0.003, sites)
        for name in PILEUPS.schema.names[6:]
    }
    places = {"contig": pa.repeat("chromosome", sites), "pos": np.arange(1, sites + 1)}
    coverage = dict.fromkeys(COVERAGE.schema.names[3:], 100) | {
        "depth": rng.lognormal(),
        "breadth": sites / SITES,
        "pileup": task.fingerprint,
    }
    return {
        PILEUPS.name: [pa.table(places | {"ref": pa.repeat("A", sites)} | counts)],
        COVERAGE.name: [pa.Table.from_pylist([coverage])],
    }


def _calls(task: Task) -> Output:
    clades = _clades(task.rows[CLADES.name])
    rng, count = np.random.default_rng(int(task.fingerprint[:8], 16)), len(clades)
    present = rng.random(count) < 0.15
    columns: dict[str, Any] = {
        name: rng.random(count) * present for name in CLADE_CALLS.schema.names[5:12]
    }
    columns |= {"clade": clades, "status": np.where(present, "present", "absent")}
    columns |= {"probability": rng.random(count), "abundance_high": rng.random(count)}
    columns |= {name: rng.integers(500, size=count) for name in ("markers_covered", "markers_seen")}
    columns |= {name: pa.repeat(task.unit.inputs[name], count) for name in ("build", "pileup")}
    return {CLADE_CALLS.name: [pa.table(columns)]}


@cache
def _clades(rows: Rows) -> pa.ChunkedArray:
    return rows.read(["clade"])["clade"]
