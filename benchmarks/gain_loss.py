"""Gene gain and loss: `python -m benchmarks.gain_loss [PART...]`."""

from __future__ import annotations

import csv
import time
from pathlib import Path

import numpy as np

import lake
from benchmarks.measure import ROOT, STRAINLAKE, cost_of, run_parts
from benchmarks.pangenome_trials import halves, reconstructed, simulated
from lake.formats.gene_matrices import read_matrix
from lake.formats.trees import format_newick, parse_tree, read_tree_text
from lake.jobs.cli.display import table
from lake.jobs.demo.pangenome import write_rtab
from lake.kernels.gene_turnover import TERMS, Branches, TurnoverRules, regression, turnover_rate
from lake.kernels.pangenome_simulation import Exchange
from lake.kernels.turnover_comparisons import REPORTED, compare

_DATA = ROOT.parent / "shared/data/pangenomes"
_DEALS = 200


def _files(name: str) -> tuple[Path, Path]:
    own = _DATA / name / "matrix.Rtab.gz"
    shared = _DATA / name.partition("_")[0] / own.name
    return own if own.exists() else shared, _DATA / name / "tree.nwk.gz"


def _branches(name: str) -> Branches:
    matrix_file, tree_file = map(str, _files(name))
    tree = parse_tree(read_tree_text(tree_file), name)
    matrix = read_matrix(matrix_file, tree.tip_names)
    column = {genome: place for place, genome in enumerate(matrix.genomes)}
    return reconstructed(tree, matrix.presence()[:, [column[tip] for tip in tree.tip_names]])


def _records(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def speed(_: Path) -> bool:
    """From the files to both models and the rate. Panstripe's time is of one model."""
    regression(_branches("example"), "intercept", TurnoverRules(replicates=100))  # Compiles.
    held = []
    for row in _records(_DATA / "timings.tsv"):
        started = time.process_time()
        turnover_rate(branches := _branches(row["dataset"]), TurnoverRules.replicates)
        for model in TERMS:
            regression(branches, model, TurnoverRules())
        ours, theirs = time.process_time() - started, float(row["nboot1000_cpu_s"])
        print(f"{row['dataset']}: {ours:.2f} CPU-s; recorded {theirs} s, {theirs / ours:.0f} times")
        held.append(theirs / ours >= 20)
    return all(held)


def size(folder: Path) -> bool:
    exchange = Exchange(1e-4, sets=16_000, share_present=0.06, core_genes=2200, errors=5)
    tree, presence = simulated(np.random.default_rng(1), 10_000, exchange)
    matrix = write_rtab(folder / "large.Rtab", tree.tip_names, presence[:50_000])
    print(f"{len(tree.tips):,} genomes by {len(presence[:50_000]):,} genes")
    (newick := folder / "large.nwk").write_text(format_newick(tree))
    command, held = [STRAINLAKE, "--lake", folder / "large"], []
    for verb in (["add", "pangenome", "p", "--matrix", matrix, "--tree", newick], ["refresh"]):
        cost = cost_of(*command, *verb)
        most = max(cost.total_megabytes, cost.peak_megabytes)
        print(f"  {verb[0]}: {cost.seconds:.0f} s, and {most:,.0f} MB in all processes")
        held.append(most < 4000)
    return all(held)


def calibration(_: Path) -> bool:
    rng = np.random.default_rng(2)

    def shares(label: str, pairs: list[tuple[Branches, Branches]]) -> float:
        found = np.array(
            [[(c.p_value, c.estimate) for c in compare(*its, _DEALS)[0]] for its in pairs], float
        )
        below, ratios = (found[..., 0] < 0.05).mean(axis=0), np.exp(found[..., 1].mean(axis=0))
        rows = zip(REPORTED, below, ratios, strict=True)
        print(f"{label}:", ", ".join(f"{t} {b:.1%} ({r:.2f})" for t, b, r in rows), flush=True)
        return float(below[0])

    held = []
    for name in ("efaecalis_pp2", "spneumoniae_GPSC16", "example"):
        whole = _branches(name)
        held.append(
            shares(f"500 splits of {name}", [halves(rng, whole) for _ in range(500)]) <= 0.08
        )
    for label, rate in (("the same rate", 1e-3), ("a doubled rate", 2e-3)):
        exchanges = Exchange(errors=2), Exchange(rate, errors=2)
        drawn = ([reconstructed(*simulated(rng, 100, e)) for e in exchanges] for _ in range(200))
        found = shares(f"200 simulations of {label}", [(first, second) for first, second in drawn])
    return all(held) and found >= 0.8


def paper(folder: Path) -> bool:
    """The paper's comparisons, with default settings."""
    opened, sheet = lake.open(folder / "paper"), _DATA / "comparisons/gpsc_covariates.tsv"
    names = [row["dataset"] for row in _records(_DATA / "datasets.tsv")][1:]
    for name in names:
        opened.add_pangenome(name, *_files(name), units="years")
    opened.add_comparison("clades", [name for name in names if name.startswith("e")])
    opened.add_comparison("invasive", covariates=sheet)
    failed = opened.refresh(progress=False).failed
    shown = "term, ratio, ratio_low, ratio_high, p_value"
    for query in (
        "select pangenome, rate, rate_low, rate_high from gain_loss where pangenome like 'e%'",
        f"select pangenome_a, pangenome_b, {shown}, q_value from rate_comparisons "
        "where term in ('rate', 'event_size')",
        f"select {shown} from rate_associations",
    ):
        print(table(opened.sql(f"{query} order by all").to_dicts()), end="\n\n")
    return not failed


if __name__ == "__main__":
    run_parts(__doc__, [speed, size, calibration, paper], "time")
