"""Accuracy beside PHLAME 1.1.0: `python -m benchmarks.accuracy [PART...] [--seed N]`."""

from __future__ import annotations

import argparse
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import LocalCluster
from numpy.random import Generator

from benchmarks.divergence import hold_out_branches
from benchmarks.measure import STRAINS, phlame_environment, require
from benchmarks.mixtures import database_of, phlame_calls, write_classifier
from benchmarks.species import chlamydia, chlamydia_sheet, simulated
from benchmarks.trials import DEPTHS, Trial, draw_isolates, run_trial, truths
from lake.jobs.cli.display import table

_DETECTED = 0.01
"""The abundance above which a clade counts as there, as in the paper."""


class Scored(NamedTuple):
    """One clade in one mixture."""

    species: str
    held_out: bool
    related_background: bool
    depth: float
    truth: float
    between: bool
    """Whether a strain has 70 to 90% of its markers."""
    ours: float
    theirs: float
    covered: bool | None
    """Whether our interval holds the truth, if the call is `present`."""


def trials(folder: Path, rng: Generator) -> Iterator[tuple[str, bool, Trial]]:
    real, sheet = chlamydia(folder), chlamydia_sheet()
    theirs = [row["accession"] for row in sheet if row["name_in_phlame_db"]]
    lacking = [row["accession"] for row in sheet if row["lineage"] == "T2-IaJ"]
    classifier = STRAINS / "phlame/Ct.classifier"
    for held_out in (False, True):
        novel = lacking if held_out else []
        place = folder / f"imported_{held_out}"
        yield "real", held_out, run_trial(place, real, theirs, novel, 5, rng, classifier, lacking)
        for number in range(3):
            isolates, novel = draw_isolates(real, rng, held_out)
            place = folder / f"real_{held_out}_{number}"
            yield "real", held_out, run_trial(place, real, isolates, novel, 3, rng)
        (home := folder / f"simulated_{held_out}").mkdir()
        species = simulated(home, rng)
        isolates, novel = draw_isolates(species, rng, held_out)
        yield "simulated", held_out, run_trial(home / "trial", species, isolates, novel, 5, rng)


def score(name: str, held_out: bool, trial: Trial) -> Iterator[Scored]:
    database = database_of(trial.lake)
    print(f"{name}, {len(database)} clades, {len(trial.mixtures)} mixtures", file=sys.stderr)
    classifier = write_classifier(
        trial.mixtures[0].bam.with_name("db.classifier"), database, database
    )
    with ThreadPoolExecutor(cpu_count()) as pool:
        reference = trial.species.reference
        peers = list(pool.map(lambda m: phlame_calls(m.bam, classifier, reference), trial.mixtures))
    calls = {(c["sample_id"], c["clade"]): c for c in trial.lake.sql("from clade_calls").to_dicts()}
    for mixture, true_shares, peer in zip(trial.mixtures, truths(trial), peers, strict=True):
        for clade, (truth, between) in true_shares.items():
            call = calls[mixture.bam.stem, clade]
            covered = call["abundance_low"] - 1e-6 <= truth <= call["abundance_high"] + 1e-6
            yield Scored(
                *(name, held_out, mixture.related_background, mixture.depth, truth, between > 0),
                *(
                    call["abundance"],
                    peer[clade][0],
                    covered if call["status"] == "present" else None,
                ),
            )


def measures(label: str, scored: Sequence[Scored]) -> dict[str, Any]:
    """A true abundance from 0 to 1% is neither a miss nor a false call."""
    truth = np.array([row.truth for row in scored])
    there = truth > _DETECTED
    found: dict[str, Any] = {"mixtures": label, "true": int(there.sum())}
    for tool, calls in (("", [r.ours for r in scored]), ("PHLAME ", [r.theirs for r in scored])):
        called = np.array(calls) > _DETECTED
        right, false = np.sum(called & there), np.sum(called & (truth == 0))
        found[f"{tool}precision"] = float(right / (right + false))
        found[f"{tool}F1"] = float(2 * right / (right + false + there.sum()))
        found[f"{tool}error"] = float(np.abs(calls - truth).sum() / there.sum())
    return found | {"covered": float(np.mean([r.covered for r in scored if r.covered is not None]))}


def mixtures(folder: Path, rng: Generator) -> bool:
    everything = [row for trial in trials(folder, rng) for row in score(*trial)]
    scored = [row for row in everything if not row.between]
    deep = [row for row in scored if row.depth >= 0.25]

    def part(label: str, **values: object) -> dict[str, Any]:
        return measures(label, [r for r in deep if values.items() <= r._asdict().items()])

    # The targets are judged where the background cannot mislead the peer.
    names = ("real", "simulated")
    headline = [part(name, species=name, related_background=False) for name in names]
    details = [
        part(f"{name}, {label}", species=name, held_out=held_out, related_background=False)
        for name in names
        for held_out, label in ((False, "complete"), (True, "a quarter held out"))
    ]
    details.append(part("background that shares genes", related_background=True))
    plain = [row for row in everything if not row.related_background]
    details.append(
        measures("70 to 90% counted as no member", [r for r in plain if r.depth >= 0.25])
    )
    for depth in DEPTHS:
        details.append(
            measures(f"{depth}x", [r for r in plain if r.depth == depth and not r.between])
        )
    print(table([*headline, *details]))
    print(f"Unscored: {len(everything) - len(scored)} of {len(everything)} calls.")
    return all(
        row["precision"] >= 0.98
        and row["F1"] >= 0.97
        and row["error"] <= 0.6 * row["PHLAME error"]
        and 0.9 <= row["covered"] <= 0.99
        for row in headline
    )


def divergence(folder: Path, rng: Generator) -> bool:
    real = chlamydia(folder)
    (home := folder / "simulated").mkdir()
    made = simulated(home, rng)
    found = {}
    with LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for name, species, genomes in (
            ("real", real, [genome for lineage in real.lineages for genome in lineage]),
            ("simulated", made, draw_isolates(made, rng, hold_out=False)[0]),
        ):
            place, address = folder / f"{name}_held", cluster.scheduler_address
            found[name] = list(hold_out_branches(place, species, genomes, 40, rng, address))
    found["both"] = found["real"] + found["simulated"]
    records: list[dict[str, Any]] = []
    for name, estimates in found.items():
        _, lacking, ours, theirs = np.corrcoef(np.array(estimates).T)
        records.append(
            {
                "species": name,
                "branches": len(estimates),
                "with the tree": ours[0],
                "PHLAME with the tree": theirs[0],
                "true markers with the tree": lacking[0],
                "with the true markers": ours[1],
                "PHLAME with the true markers": theirs[1],
            }
        )
    print(table(records))
    # The real tree's lengths agree too little with the real markers to judge any estimate by.
    return bool(min(records[0]["with the true markers"], records[1]["with the tree"]) >= 0.9)


def main() -> None:
    parts = {part.__name__: part for part in (mixtures, divergence)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not set(options.parts) <= parts.keys():
        parser.error(f"the parts are: {', '.join(parts)}")
    require("time", "samtools", "wgsim", "minimap2")
    phlame_environment()
    logging.getLogger("lake").setLevel(logging.ERROR)
    met = []
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            met.append(parts[name](Path(folder), np.random.default_rng(options.seed)))
        print(f"Targets for {name}: {'met' if met[-1] else 'NOT met'}.\n", flush=True)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
