"""Stage `rate`: the gene gain and loss of one pangenome, or of one of its reference's clades."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.given_clades import members_by_clade
from lake.jobs.settings import CladeFits, Settings
from lake.jobs.stages.ancestry import BRANCH
from lake.jobs.stored_pangenomes import branches_of, clade_rows, load_genomes
from lake.kernels.gene_turnover import FEW_GENOMES, TERMS, TurnoverRules, regression, turnover_rate
from lake.store.pangenome_schemas import BRANCH_EVENTS, GAIN_LOSS, GAIN_LOSS_RATES, PANGENOMES
from lake.store.schemas import CLADE_MEMBERS, SETTINGS


@dataclass(frozen=True)
class Part:
    """A pangenome's whole tree, or a clade of it."""

    inputs: dict[str, Any]
    problem: str | None


def parts_of(state: LakeState, fewest_genomes: int) -> dict[tuple[str, str], Part]:
    """By pangenome and clade."""
    finished, failed, parts = state.finished(BRANCH), state.failed(BRANCH), {}
    for record in state.records(PANGENOMES):
        name, groups = BRANCH.unit_name(record), {"": list[str]()}
        if reference := record["reference"]:
            known = set(load_genomes(state.location, record["genomes"]))
            clades = members_by_clade(state.snapshot.records(CLADE_MEMBERS, reference=reference))
            members = {clade: sorted(its & known) for clade, its in clades.items()}
            groups |= {clade: its for clade, its in members.items() if len(its) >= fewest_genomes}
        problem = "waits for its branches" if name in failed or name not in finished else None
        for clade, genomes in groups.items():
            inputs = {"branches": finished.get(name), "members": genomes}
            inputs |= {"units": record["units"], "reference": reference}
            parts[record["pangenome"], clade] = Part(inputs, problem)
    return parts


def plan(state: LakeState) -> Iterator[Unit]:
    settings = Settings(state.records(SETTINGS))
    rules, fewest = settings.rules(TurnoverRules), settings.rules(CladeFits).min_clade_genomes
    for (pangenome, clade), part in parts_of(state, fewest).items():
        needs = {BRANCH_EVENTS.name: {"pangenome": pangenome}}
        key = {"pangenome": pangenome, "clade": clade}
        yield Unit(key, part.inputs, (rules,), needs, problem=part.problem)


def run(task: Task) -> Output:
    inputs, rules = task.unit.inputs, task.rules(TurnoverRules)
    rows = clade_rows(task.rows[BRANCH_EVENTS.name].read(), inputs["members"])
    branches, inner = branches_of(rows), rows.filter(~pc.field("is_tip"))
    tips, events = len(rows) - len(inner), pc.sum(inner["events"]).as_py()
    few = {"few_genomes": tips < FEW_GENOMES}
    rate = turnover_rate(branches, rules.replicates)._asdict() | few
    rate |= {name: inputs[name] for name in ("units", "reference")}
    rate |= {
        "n_genomes": tips,
        "gain_share": pc.sum(inner["gains"]).as_py() / events if events else None,
    }
    coefficients = [
        {"model": model, **its._asdict(), **few}
        for model in TERMS
        for its in regression(branches, model, rules)
    ]
    return {
        GAIN_LOSS.name: as_chunks([rate]),
        GAIN_LOSS_RATES.name: as_chunks(coefficients),
    }


RATE = Stage(
    "rate",
    version=1,
    key=("pangenome", "clade"),
    tables=(GAIN_LOSS, GAIN_LOSS_RATES),
    plan=plan,
    run=run,
)
