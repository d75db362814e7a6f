"""The manual's own commands and queries."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language="sh"):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert found
    return found


def run_script(script, folder, **environment):
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=800,
    )
    assert process.returncode == 0, process.stderr
    return process


def recipes(paper, opened, strainlake):
    """Run the commands under one paper's heading in the cookbook, and give its queries."""
    page = (ROOT / "docs/cookbook.md").read_text()
    (section,) = (part for part in page.split("\n## ") if part.startswith(paper))
    for line in re.findall(r"^strainlake (add model .*|refresh)$", section, re.M):
        process = strainlake("--lake", opened.uri, *shlex.split(line))
        assert process.returncode == 0, process.stderr
    queries = re.findall(r"```sql\n(.*?)```", section, re.S)
    assert queries
    return queries
