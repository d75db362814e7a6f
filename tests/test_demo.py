import re
import shlex

import lake
from tests.manual import blocks, recipes, run_script
from tests.report_page import Page
from tests.small_species import rows


def test_the_demo_finds_its_truth_and_its_queries_run(strainlake, tmp_path):
    install, *commands = blocks("README.md")[0].splitlines()
    assert install.endswith("pip install .")  # As `make wheel` tries it.
    process = run_script("\n".join(commands), tmp_path)
    right, calls = map(int, re.search(r"(\d+) of (\d+) calls are right", process.stdout).groups())
    assert right >= 0.98 * calls > 0

    assert len(re.findall(r"^(?:oily|moist|dry) +[123] ", process.stdout, re.M)) == 3

    rates = re.findall(
        r"^[a-z]+ +([\d.]+) +C[\d.]+ +[\d.]+ +([\d.]+) +([\d.]+)$", process.stdout, re.M
    )
    assert len(rates) == 5
    assert sum(float(low) < float(truth) < float(high) for truth, low, high in rates) >= 4

    opened = lake.open(tmp_path / "strainlake-demo")
    last = process.stdout.partition("\n  with ")[2].partition("\n\n")[0]
    first, *rest = opened.sql(f"with {last}").to_dicts()
    assert f"carry gamma (clade {first['clade']})" in process.stdout
    assert (first["odds_ratio"] > 5, first["q_value"] < 0.01) == (True, True)
    assert first["genes_per_snv"] > max(row["genes_per_snv"] for row in rest)
    assert re.search(rf"^oily +{first['commonest_type']} ", process.stdout, re.M)
    apart = max(rest, key=lambda row: row["domain_distance"])
    assert f"delta (clade {apart['clade']})" in process.stdout

    page = Page(tmp_path / "report.html")
    assert len(page.figures) == 10
    assert page.tables["top-associations"][1][:4] == ["clade", "demo", first["clade"], "condition"]
    assert all(rows(opened, query) for query in page.queries.values())

    commands = re.findall(r"^  strainlake .* sql .*", process.stdout, re.M)
    others = [rows(opened, shlex.split(command)[-1]) for command in commands]
    others += (rows(opened, recipe) for recipe in recipes("PHLAME", opened, strainlake))
    assert others
    assert all(others)
    examples = blocks("docs/queries.md", "sql") + blocks("docs/associations.md", "sql")
    assert examples
    assert all(rows(opened, example) for example in examples)


def test_the_demo_stays_out_of_a_lake_in_use(species, strainlake, tmp_path):
    process = strainlake("--lake", species.lake(tmp_path, "").uri, "demo")
    assert process.returncode == 2
    assert "holds other data" in process.stderr
