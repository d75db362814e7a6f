"""The cache of compiled kernels, and their bounds, each in a process of its own."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import njit

from lake.kernels.vectors import WIDTH, within

ROOT = Path(__file__).parents[2]
CALLEE = "from lake.kernels.compiling import inlined\n@inlined\ndef part(): return {}\n"
CALLER = """from lake.kernels.callee import part
from lake.kernels.compiling import lean
@lean
def whole(): return part()
"""
CALL = "from lake.kernels.caller import whole; print(whole(), len(whole.stats.cache_hits))"


@pytest.fixture
def install(tmp_path):
    """A package with a kernel that calls one in another file."""
    kernels = tmp_path / "lake/kernels"
    kernels.mkdir(parents=True)
    (tmp_path / "lake/__init__.py").touch()
    shutil.copy(ROOT / "lake/kernels/compiling.py", kernels)
    (kernels / "callee.py").write_text(CALLEE.format(1))
    (kernels / "caller.py").write_text(CALLER)
    (tmp_path / "temporary").mkdir()
    return kernels


def call(install, home="home"):
    """What the kernel returns, and whether it came from a cache."""
    folder = install.parents[1]
    environment = {"HOME": str(folder / home), "TMPDIR": str(folder / "temporary")}
    command = [sys.executable, "-B", "-c", CALL]
    output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return tuple(map(int, output.split()))


def test_a_kernel_is_compiled_once_until_one_that_it_calls_changes(install):
    assert [call(install), call(install)] == [(1, 0), (1, 1)]
    (install / "callee.py").write_text(CALLEE.format(2))
    assert call(install) == (2, 0)


def test_a_read_only_install_caches_elsewhere_or_goes_without(install, tmp_path):
    # A file where a folder should be stops even root.
    (install / "__pycache__").touch()
    (tmp_path / "no home").touch()
    assert [call(install), call(install)] == [(1, 0), (1, 1)]
    assert list((tmp_path / "home").rglob("*.nbi"))
    assert [call(install, "no home"), call(install, "no home")] == [(1, 0), (1, 1)]
    (private,) = (tmp_path / "temporary").iterdir()
    private.chmod(0o777)
    assert call(install, "no home") == (1, 0)


def test_a_wide_load_never_leaves_its_array():
    load, text = njit(lambda text, at: within(text, at, 0, 0)), np.zeros(WIDTH + 1, np.uint8)
    assert load(text, 1) == -1
    for array, at in ((text, -1), (text, 2), (text[:0], 0), (text, 2**62)):
        with pytest.raises(IndexError):
            load(array, at)


def test_no_damaged_file_takes_a_kernel_out_of_bounds(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.damaged_reads", tmp_path]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | checked, text=True)
    outcomes = ast.literal_eval(output)
    assert len(outcomes) == 4
    assert min(outcomes.values()) > 50
