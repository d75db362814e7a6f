"""deploy/: what it exposes, that its commands are real ones, and the Slurm script at work."""

import configparser
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from distributed.cli import dask_scheduler, dask_worker

from lake.jobs.cli.commands import app
from tests.small_species import rows

DEPLOY = Path(__file__).parents[1] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
MANIFESTS = [m for p in DEPLOY.glob("kubernetes/*.yaml") for m in yaml.safe_load_all(p.read_text())]


def values_of(name, tree):
    if isinstance(tree, dict):
        yield from (value for key, value in tree.items() if key == name)
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from values_of(name, branch)


def commands():
    yield from (SERVICES[name]["command"] for name in ("scheduler", "worker"))
    yield ["strainlake", *SERVICES["strainlake"]["command"]]
    yield from values_of("args", MANIFESTS)
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd/strainlake@.service")
    for timer in DEPLOY.glob("systemd/*.timer"):
        yield shlex.split(unit["Service"]["ExecStart"].replace("%i", timer.stem.partition("@")[2]))


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_each_command_parses(command):
    program, verb, *arguments = command
    dask = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    verbs = dask if program == "dask" else typer.main.get_command(app).commands
    options = verbs[verb].make_context(verb, arguments).params
    assert not options.get("preload_argv")  # Where Dask puts options that it does not know.


def test_nothing_is_open_to_the_world_and_no_secret_has_a_default():
    assert {n: s["ports"] for n, s in SERVICES.items() if "ports" in s} == {
        "minio": ["127.0.0.1:9000:9000"]
    }
    settings = [pair for its in values_of("environment", SERVICES) for pair in its.items()]
    secrets = [value for name, value in settings if re.search("PASSWORD|KEY|USER", name)]
    assert secrets
    assert all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)

    kinds = {manifest["kind"]: manifest for manifest in MANIFESTS}
    assert kinds.keys() == {"Kustomization", "DaskCluster", "NetworkPolicy", "CronJob"}
    assert kinds["DaskCluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert not list(values_of("env", MANIFESTS))
    policy = kinds["NetworkPolicy"]["spec"]
    guarded = {"dask.org/cluster-name": kinds["DaskCluster"]["metadata"]["name"]}
    assert policy["podSelector"]["matchLabels"] == guarded
    (refresh_labels,) = values_of("labels", MANIFESTS)
    assert refresh_labels in values_of("matchLabels", policy["ingress"])


def test_the_slurm_script_refreshes_over_tls_and_cancels_its_jobs(species, tmp_path):
    """`sbatch` and `scancel` are stand-ins that run a job as a process group."""
    programs = {
        "sbatch": 'cp "$1" job.sh; setsid bash job.sh > log 2>&1 & echo "Submitted batch job $!"',
        "scancel": 'echo "$1" >> cancelled; kill -- "-$1"',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    opened = species.lake(tmp_path / "lake", "")
    opened.add_samples("c", species.reads(tmp_path / "s", a=1))
    options = ["--lake", opened.uri, "--jobs", "1", "--cores", "1", "--interface", "lo"]
    process = subprocess.run(
        [sys.executable, DEPLOY / "slurm/refresh.py", *options],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    assert len(rows(opened, "from coverage")) == 1
    job = (tmp_path / "job.sh").read_text()
    assert "tls://127.0.0.1:" in job
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in job
    assert (tmp_path / "cancelled").exists()
    assert not list(tmp_path.glob(".dask-jobqueue*"))
    assert "Traceback" not in process.stderr
