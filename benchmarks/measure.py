"""Running commands for their cost, and the peers' own environments."""

from __future__ import annotations

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
STRAINS = ROOT.parent / "shared/data/strains"
STRAINLAKE = Path(sys.executable).with_name("strainlake")


class Cost(NamedTuple):
    """Of a command and all the processes that it started."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    """Resident memory of the largest of those processes."""
    total_megabytes: float
    """The most that they held together, looked at every `pause` seconds."""
    output: str


def cost_of(*command: object, folder: Path | None = None, pause: float = 0.2) -> Cost:
    # A child's peak memory starts at its parent's, so GNU time stands between the two.
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "--format", "%e %U %S %M", "--output", report.name, *map(str, command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with psutil.Popen(timed, cwd=folder, **pipes) as process:
            total, streams = 0, None
            while streams is None:
                with suppress(psutil.Error):
                    family = process.children(recursive=True)
                    total = max(total, sum(child.memory_info().rss for child in family))
                with suppress(subprocess.TimeoutExpired):
                    streams = process.communicate(timeout=pause)
        if process.returncode:
            sys.exit(f"{command} failed:\n{streams[1][-2000:]}")
        elapsed, user, system, kibibytes = map(float, report.read().split())
    return Cost(elapsed, user + system, kibibytes * 1024 / 1e6, total / 1e6, streams[0])


def require(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        sys.exit(f"the benchmarks need these programs: {', '.join(missing)}")


def run_parts(
    description: str | None, parts: Sequence[Callable[[Path], bool]], *programs: str
) -> None:
    """Run those that the command line names. Each gets a folder, and says if its targets hold."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(named)}. Default: all.")
    parser.add_argument("--folder", type=Path, help="Keep what is made here.")
    options = parser.parse_args()
    require(*programs)
    logging.getLogger("lake").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder = (options.folder or Path(name)).resolve()
        held = [named[part](folder) for part in options.parts or named]
    sys.exit(0 if all(held) else 1)


def phlame_environment() -> Path:
    """Install PHLAME by itself, since it needs an older NumPy. Returns its bin folder."""
    folder = ROOT / ".tools/phlame"
    if not (folder / "bin/phlame").exists():
        uv = os.environ.get("UV", "uv")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", "3.11", folder], check=True)
        packages = ["phlame==1.1.0", "six", "numpy<2.4"]
        subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *packages], check=True)
    return folder / "bin"
