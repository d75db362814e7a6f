"""Running a large lake: `python -m benchmarks.operations [PART...]`."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import lake
from benchmarks.counted_s3 import counted_s3
from benchmarks.measure import STRAINLAKE, Cost, cost_of, run_parts
from benchmarks.species import simulated
from benchmarks.synthetic_lakes import WHOLE, fill, made_up, write_reports
from lake.formats.fasta import read_fasta
from lake.jobs.demo.study import write_pairs
from lake.jobs.engine.cluster import Cluster
from lake.jobs.engine.runner import Options
from lake.jobs.engine.stage import Stage
from lake.jobs.refreshing import refresh_lake
from lake.jobs.stages import STAGES
from lake.jobs.stages.clade_calls import CALL
from lake.kernels.sequences import Genome
from lake.kernels.simulation import read_pairs
from lake.store.location import Location
from lake.store.snapshots import Store

_LINEAGES, _WORKERS = 32, 2
_ONE = f"cohort = 'study0' and sample_id = '{WHOLE}'"
_PREVALENCE = "select cohort, avg((status = 'present')::int) from {} where clade = 'C.1' group by 1"
_QUERIES = {
    "One sample's calls": (2, "clade_calls", f"from {{}} where {_ONE}"),
    "A pileup's region": (
        2,
        "pileups",
        f"from {{}} where {_ONE} and pos between 500000 and 501000",
    ),
    "A clade's prevalence": (5, "clade_calls", _PREVALENCE),
}
_PEER = "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()"


def _database(folder: Path) -> Path:
    """A lake with the real barcodes of a simulated species, and no samples."""
    if not (template := folder / "database").exists():
        (folder / "genomes").mkdir()
        species = simulated(folder / "genomes", np.random.default_rng(1))
        isolates = [
            species.genomes[name] for its in species.lineages[:_LINEAGES] for name in its[:3]
        ]
        opened = lake.open(template)
        opened.add_reference("sp", species.reference, isolates)
        opened.refresh(progress=False)
    return template


def _with_samples(folder: Path, name: str, count: int) -> Path:
    shutil.copytree(_database(folder), uri := folder / name)
    (reports := folder / f"{name} reports").mkdir()
    for cohort, report in write_reports(reports, count):
        lake.open(uri).add_samples(cohort, report)
    return uri


def _show(what: str, cost: Cost, more: str = "") -> Cost:
    print(f"  {what}: {cost.seconds:.2f} s, {cost.peak_megabytes:,.0f} MB{more}", flush=True)
    return cost


def size(folder: Path) -> bool:
    """Whole commands, on lakes as refreshes leave them: none has been compacted."""
    held = []
    for count in (10_000, 100_000):
        if not (uri := folder / f"lake{count}").exists():
            fill(_with_samples(folder, uri.name, count))
        command = [STRAINLAKE, "--lake", uri]
        ((clades,),) = lake.open(uri).sql("select count(*) from clades").fetchall()
        print(f"{count:,} samples, {clades} clades")
        idle = _show("Refresh with nothing to do", cost_of(*command, "refresh"))
        held.append(idle.seconds < 15 and idle.peak_megabytes < 2000)
        for what, (most, view, query) in _QUERIES.items():
            files = f"read_parquet('{uri}/tables/{view}/reference=*/**/*.parquet')"
            peer = cost_of(sys.executable, "-c", _PEER, query.format(files))
            cost = cost_of(*command, "sql", query.format(view))
            assert len(cost.output.splitlines()) > 10
            _show(what, cost, f"; DuckDB on the bare files takes {peer.seconds:.2f} s")
            held.append(cost.seconds < most)
        with counted_s3(uri, leave_out="tables/pileups/reference=") as (remote, requests):
            cost = cost_of(STRAINLAKE, "--lake", remote, "refresh")
            _show("Refresh on MinIO", cost, f", {requests():,} requests")
            held.append(cost.seconds < 15 and requests() < 2000)
        shutil.copytree(uri, copy := folder / "copy", copy_function=os.link)
        _show("Verify --quick", cost_of(STRAINLAKE, "--lake", copy, "verify", "--quick"))
        _show("Compact", cost_of(STRAINLAKE, "--lake", copy, "compact", "--keep-days", 0))
        others = [p for p in copy.rglob("*") if p.is_file() and "pileups/reference=" not in str(p)]
        stored = sum(path.stat().st_size for path in others if "objects" not in path.parts)
        print(f"  Beside pileups: {stored / count:,.0f} bytes a sample")
        shutil.rmtree(copy)
    return all(held)


def _refresh(uri: Path, stages: list[Stage]) -> tuple[float, float, list[float]]:
    """Wall and driver's CPU time, and the driver's MB every second."""
    store, memory, over = Store(Location.parse(uri)), [], threading.Event()

    def watch() -> None:
        while not over.wait(1):
            memory.append(psutil.Process().memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    started, clock = time.monotonic(), time.process_time()
    with Cluster(store.location, _WORKERS, None) as cluster:
        result = refresh_lake(store, stages, cluster, Options())
    over.set()
    assert not result.failed
    return time.monotonic() - started, time.process_time() - clock, memory


def driver(folder: Path) -> bool:
    """The second half of a stage must take under 2 kB a unit more memory than the first."""
    count = 40_000
    uri, held = _with_samples(folder, "instant", count), []
    for stage in made_up():
        # In a process of its own, which holds nothing from earlier work.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            wall, cpu, memory = pool.submit(_refresh, uri, [stage]).result()
        tenths = [round(max(part)) for part in np.array_split(memory, 10)]
        each = 1000 * cpu / count
        print(f"{count:,} instant {stage.name}s: {wall:.0f} s; driver {each:.1f} CPU-ms each")
        print(f"  The driver's MB in each tenth of that time: {tenths}", flush=True)
        held.append(1000 * (max(tenths[5:]) - max(tenths[:5])) / (count / 2) < 2)
    return all(held)


def overhead(folder: Path) -> bool:
    """Through a local cluster, with its start, and with both stages' commits."""
    wall, _, _ = _refresh(_with_samples(folder, "second", 1000), made_up(1))
    added = wall / (1000 / _WORKERS) - 1
    print(f"1,000 one-second samples: {wall:.0f} s, {added:.1%} over the bare work")
    return added < 0.1


def recall(folder: Path) -> bool:
    """Real calls on mixtures of three strains, after a new isolate has changed the barcodes."""
    rng, held = np.random.default_rng(2), []
    database = _database(folder)
    strains = sorted(folder.glob("genomes/L*_[34].fna"))
    count = 100
    for depth in (0.5, 5, 20):
        shutil.copytree(database, uri := folder / f"recall{depth}")
        lines = ["sample_id,fastq_1,fastq_2"]
        for mixture in range(5):
            chosen = (strains[n] for n in rng.choice(len(strains), 3, replace=False))
            genomes = [Genome.from_contigs(read_fasta(str(path))).codes for path in chosen]
            pairs = rng.dirichlet(np.ones(3)) * depth * len(genomes[0]) / 300
            reads = [
                read_pairs(rng, its, int(n) + 1) for its, n in zip(genomes, pairs, strict=True)
            ]
            first, second = write_pairs(uri.with_name(f"reads{mixture}"), np.concatenate(reads))
            lines += [f"{mixture}-{n},{first},{second}" for n in range(count // 5)]
        (sheet := folder / "sheet.csv").write_text("\n".join(lines))
        opened = lake.open(uri)
        opened.add_samples("c", sheet)
        opened.refresh(progress=False)
        opened.add_reference("sp", assemblies=strains[0])
        # The new isolate, tree and barcodes cost the same for any number of samples.
        store = Store(Location.parse(uri))
        with Cluster(store.location, _WORKERS, None) as cluster:
            refresh_lake(store, STAGES[: STAGES.index(CALL)], cluster, Options())
        cost = cost_of(STRAINLAKE, "--lake", uri, "refresh", "--workers", _WORKERS)
        (done,) = opened.sql("select done_by_stage from runs order by run desc limit 1").fetchall()
        assert done == ({"call": count},)
        print(f"Recalling at {depth}x: {cost.cpu_seconds / count:.3f} CPU-s a sample", flush=True)
        held.append(cost.cpu_seconds / count < 0.3)
        shutil.rmtree(uri)
    return all(held)


if __name__ == "__main__":
    run_parts(__doc__, [size, driver, overhead, recall], "time", "minio")
