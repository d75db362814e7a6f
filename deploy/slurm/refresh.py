"""Refresh a lake on workers that Slurm starts. It needs `pip install ".[slurm]"`."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
from pathlib import Path

import dask
from dask_jobqueue.slurm import SLURMCluster

import lake


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lake", default=os.environ.get("STRAINLAKE_URI"))
    parser.add_argument("--jobs", type=int, default=4, help="Slurm jobs to keep running")
    parser.add_argument("--cores", type=int, default=8, help="workers in each job")
    parser.add_argument("--gigabytes", type=int, default=3, help="memory of each worker")
    parser.add_argument("--walltime", default="12:00:00", help="a job that ends is replaced")
    parser.add_argument("--wait-hours", type=float, default=12, help="longest time in the queue")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network to the nodes, such as ib0")
    parser.add_argument("--recheck", action="store_true")
    parser.add_argument("--retry-failed", action="store_true")
    options = parser.parse_args()
    if not options.lake:
        parser.error("name a lake with --lake or STRAINLAKE_URI")
    if not (opened := lake.open(options.lake)).exists():
        parser.error(f"{opened.uri}: no lake here")
    logging.getLogger("lake").addHandler(logging.StreamHandler())
    logging.getLogger("lake").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dask.config.set({"distributed.scheduler.allowed-failures": 0})

    # Other users reach the scheduler's port, so it takes only this run's certificate. The workers
    # read that from private files in the working folder, which they must share.
    with (
        SLURMCluster(
            job_name="strainlake",
            queue=options.partition,
            account=options.account,
            walltime=options.walltime,
            cores=options.cores,
            processes=options.cores,
            memory=f"{options.cores * options.gigabytes}GiB",
            interface=options.interface,
            security=True,
            protocol="tls://",
            shared_temp_directory=str(Path.cwd()),
            log_directory="strainlake-logs",
            job_script_prologue=["export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False"],
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)
        result = opened.refresh(
            scheduler=cluster,
            recheck=options.recheck,
            retry_failed=options.retry_failed,
            wait=options.wait_hours * 3600,
        )
    print(f"Done: {result.done.total():,}. Failed: {len(result.failed):,}.", file=sys.stderr)
    return 1 if result.failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except lake.LakeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, lake.InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
