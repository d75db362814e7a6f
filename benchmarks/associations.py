"""Associations: `python -m benchmarks.associations [PART...]`."""

from __future__ import annotations

import csv
import time
from pathlib import Path

import numpy as np
from scipy import stats

import lake
from benchmarks.measure import ROOT, STRAINLAKE, cost_of, run_parts
from benchmarks.synthetic_cohorts import lake_of_calls
from lake.jobs.engine.dispatch import task_of
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.engine.worker import run_batch
from lake.jobs.stages.models import MODEL
from lake.store.location import Location
from lake.store.snapshots import Store

_DATA = ROOT.parent / "shared/data/communities"
_SAMPLES, _CLADES = 100_000, 60


def tests(folder: Path) -> bool:
    """Whole commands. SciPy has the numbers in memory already, and tests each cohort alone."""
    rng = np.random.default_rng(0)
    abundances = rng.random((_SAMPLES, _CLADES)) * (rng.random((_SAMPLES, _CLADES)) < 0.15)
    cases, cohorts = rng.random(_SAMPLES) < 0.5, np.arange(_SAMPLES) // 5000
    metadata = {"is_case": cases, "age": rng.integers(18, 80, _SAMPLES)}
    opened = lake_of_calls(
        folder, [f"study{n}" for n in cohorts], metadata, np.full(_SAMPLES, 10.0), abundances
    )
    started = time.monotonic()
    for own in (cohorts == cohort for cohort in np.unique(cohorts)):
        stats.mannwhitneyu(abundances[own & cases], abundances[own & ~cases])
    print(f"SciPy's rank tests: {time.monotonic() - started:.1f} s")
    seconds = {}
    for test, variable in (("rank", "is_case"), ("prevalence", "is_case"), ("correlation", "age")):
        query = f"from {test}_test('clade', '{variable}')"
        cost = cost_of(STRAINLAKE, "--lake", opened.uri, "sql", query)
        assert len(cost.output.splitlines()) == 1 + _CLADES * 21
        print(f"{test}_test: {cost.seconds:.1f} s, {cost.peak_megabytes:,.0f} MB", flush=True)
        seconds[test] = cost.seconds
    return seconds["rank"] < 10


def mixed(folder: Path) -> bool:
    """A worker's whole unit, with its query. lme4's times are recorded."""
    (opened := lake.open(folder / "vaginal")).add_metadata(
        "all", _DATA / "all_samples_metadata.csv.gz"
    )
    rows = csv.DictReader(
        (_DATA / "expected/glmm_fits.tsv").read_text().splitlines(), delimiter="\t"
    )
    recorded = {row["model"]: float(row["cpu_s"]) for row in rows if row["nAGQ"] == "25"}
    for name in recorded:
        if name.startswith("cst_"):
            opened.add_model(name, "mixed", ["race", "age"], outcome=f"cst = '{name[4:]}'")
        else:
            opened.add_model(name, "mixed", "subcst", outcome="ph > 4.5")
    plan, held = plan_stage(MODEL, LakeState(Store(Location.parse(opened.uri)).snapshot())), []
    for job in plan.jobs:
        (outcome,) = run_batch(MODEL, [task_of(plan, job)])
        theirs = recorded[name := job.unit.key["model"]]
        print(f"{name}: {outcome.cpu_seconds:.2f} CPU-s; lme4 {theirs:.0f}")
        held.append(not outcome.error and outcome.cpu_seconds < 3)
    return all(held)


if __name__ == "__main__":
    run_parts(__doc__, [tests, mixed], "time")
