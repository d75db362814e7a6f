import ast
import re
import shlex
from pathlib import Path

import lake
from lake.jobs.settings import DEFAULTS
from lake.store.reference import table_reference
from tests.cookbook import recipes
from tests.small_species import rows

ROOT = Path(__file__).parents[1]


def test_the_demo_finds_its_truth_and_its_queries_run(strainlake, tmp_path):
    process = strainlake("demo", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    right, calls = map(int, re.search(r"(\d+) of (\d+) calls are right", process.stdout).groups())
    assert right >= 0.98 * calls > 0

    assert len(re.findall(r"^(?:oily|moist|dry) +[123] ", process.stdout, re.M)) == 3

    rates = re.findall(
        r"^[a-z]+ +([\d.]+) +C[\d.]+ +[\d.]+ +([\d.]+) +([\d.]+)$", process.stdout, re.M
    )
    assert len(rates) == 5
    assert sum(float(low) < float(truth) < float(high) for truth, low, high in rates) >= 4

    opened = lake.open(tmp_path / "strainlake-demo")
    commands = re.findall(r"^  strainlake .* sql .*", process.stdout, re.M)
    association, *others = (rows(opened, shlex.split(command)[-1]) for command in commands)
    (clade, subjects, odds_ratio, _, q_value), *_ = association
    assert f"carries gamma (clade {clade})" in process.stdout
    assert (subjects, odds_ratio > 5, q_value < 0.01) == (40, True, True)
    others += (rows(opened, recipe) for recipe in recipes("PHLAME", opened, strainlake))
    assert others
    assert all(others)
    examples = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/queries.md").read_text(), re.S)
    assert examples
    assert all(rows(opened, example) for example in examples)


def test_the_demo_stays_out_of_a_lake_in_use(species, strainlake, tmp_path):
    process = strainlake("--lake", species.lake(tmp_path, "").uri, "demo")
    assert process.returncode == 2
    assert "holds other data" in process.stderr


def test_the_table_reference_is_current():
    assert (ROOT / "docs/tables.md").read_text() == table_reference() + "\n", "run `make docs`"


def test_the_settings_page_is_current():
    listed = re.findall(
        r"^\| `(\w+\.\w+)` \| (\S*) \|", (ROOT / "docs/settings.md").read_text(), re.M
    )
    assert dict(listed) == {name: str(default) for name, default in DEFAULTS.items()}


def test_imports_run_one_way():
    allowed = {
        "kernels": {"kernels"},
        "formats": {"formats", "kernels", "errors"},
        "plots": {"plots", "kernels"},
        "store": {"store", "errors"},
    }
    for package, others in allowed.items():
        for path in (ROOT / "lake" / package).glob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text()))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            assert {m.split(".")[1] for m in modules if m.startswith("lake.")} <= others, path
