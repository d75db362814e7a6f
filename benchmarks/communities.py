"""Community types at scale, on real rows resampled to size: `python -m benchmarks.communities`."""

from __future__ import annotations

import csv
import gzip
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lake
from benchmarks.measure import STRAINLAKE, STRAINS, Cost, cost_of, require
from lake.jobs.cli.display import table
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.engine.recorder import Recorder
from lake.jobs.engine.stage import Task
from lake.jobs.engine.worker import run_batch
from lake.jobs.stages.community_types import TYPE
from lake.store.community_schemas import PROFILE_TAXA
from lake.store.location import Location
from lake.store.snapshots import Store

_DATA = STRAINS.parent / "communities"
_CENTROIDS = _DATA / "CST_centroids_012920.csv"
_VALENCIA_SECONDS = 98
"""As recorded for 13,160 samples. It does not run under the present pandas."""


def write_table(path: Path, samples: int) -> Path:
    """Three studies' samples, each with its reads drawn again, in the centroids' 199 columns."""
    taxa = _CENTROIDS.read_text().splitlines()[0].split(",")[1:]
    real = []
    for study in ("isala", "vmet2", "ravel2011"):
        with gzip.open(_DATA / f"valencia_format/{study}.csv.gz", "rt") as file:
            real += [[float(row.get(t, 0)) for t in taxa] for row in csv.DictReader(file)]
    counts, rng = np.array([row for row in real if sum(row)]), np.random.default_rng(0)
    with path.open("w") as file:
        file.write(",".join(["sampleID", "read_count", *taxa]) + "\n")
        for first in range(0, samples, 10_000):
            drawn = counts[rng.integers(len(counts), size=min(samples - first, 10_000))]
            reads = drawn.sum(axis=1)
            drawn = rng.multinomial(reads.astype(int), drawn / reads[:, None])
            for number, row in enumerate(drawn.tolist(), first):
                file.write(f"S{number},{sum(row)},{','.join(map(str, row))}\n")
    return path


def in_process(folder: Path, path: Path) -> float:
    """CPU-s from the CSV to committed types, as `add` and a worker do it, with imports done."""
    opened = lake.open(folder)
    opened.add_centroids("valencia", _CENTROIDS)
    started = time.process_time()
    opened.add_profiles("c", path)
    snapshot = Store(location := Location.parse(folder)).snapshot()
    plan = plan_stage(TYPE, LakeState(snapshot))
    recorder = Recorder(plan)
    for job in plan.jobs:
        rows = {PROFILE_TAXA.name: snapshot.rows(PROFILE_TAXA, job.unit.needs[PROFILE_TAXA.name])}
        recorder.add(job, *run_batch(TYPE, [Task(location, job.unit, job.fingerprint, rows)]))
    recorder.flush()
    seconds = time.process_time() - started
    _check(folder, path)
    return seconds


def commands(folder: Path, path: Path) -> tuple[Cost, Cost]:
    lake.open(folder).add_centroids("valencia", _CENTROIDS)
    added = cost_of(STRAINLAKE, "--lake", folder, "add", "profiles", "--cohort", "c", path)
    refreshed = cost_of(STRAINLAKE, "--lake", folder, "refresh", "--workers", 1)
    _check(folder, path)
    return added, refreshed


def _check(folder: Path, path: Path) -> None:
    ((typed,),) = lake.open(folder).sql("select count(score) from community_types").fetchall()
    if typed != int(path.stem):
        sys.exit(f"{typed} of {path.stem} samples were classified")


def main() -> None:
    require("time")
    logging.getLogger("lake").setLevel(logging.ERROR)
    results: list[tuple[str, float, float | None]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {n: write_table(folder / f"{n}.csv", n) for n in (100, 13_160, 100_000, 10**6)}
        in_process(folder / "warm", paths.pop(100))
        seconds = float(np.median([in_process(folder / f"{n}", paths[13_160]) for n in range(3)]))
        results.append(("13,160 samples read, stored and classified, CPU-s", seconds, 1))
        results.append(
            ("  Valencia.py's recorded time over that", _VALENCIA_SECONDS / seconds, None)
        )
        for size, path in paths.items():
            for verb, cost in zip(
                ("add", "refresh"), commands(folder / f"c{size}", path), strict=True
            ):
                results.append((f"{size:,} samples, `{verb}`, CPU-s", cost.cpu_seconds, None))
                results.append(("  peak MB", cost.peak_megabytes, 1500))
        trained = cost_of(STRAINLAKE, "--lake", folder / "c13160", "train", "own")
        results.append(("13,160 samples, `train`, CPU-s", trained.cpu_seconds, None))
        results.append(("  peak MB", trained.peak_megabytes, 3000))
    print(table([{"measure": m, "value": f"{v:,.2f}", "limit": limit} for m, v, limit in results]))
    sys.exit(0 if all(limit is None or value < limit for _, value, limit in results) else 1)


if __name__ == "__main__":
    main()
