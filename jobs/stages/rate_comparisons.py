"""Stages `pair`, which compares two pangenomes, and `covariate`, which compares many."""

from __future__ import annotations

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lake.errors import first_few
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.settings import Settings
from lake.jobs.stages.turnover import Part, parts_of
from lake.jobs.stored_pangenomes import FEWEST_TIPS, branches_of, clade_rows, label_of, units_fault
from lake.kernels.double_glm import DoubleFit, double_fit
from lake.kernels.gene_turnover import FEW_GENOMES, Branches, TurnoverRules
from lake.kernels.sequences import Reals
from lake.kernels.turnover_comparisons import RATIOS, Contrast, associate, compare
from lake.store.pangenome_schemas import (
    BRANCH_EVENTS,
    COMPARISONS,
    RATE_ASSOCIATIONS,
    RATE_COMPARISONS,
)
from lake.store.schemas import SETTINGS

Members = Sequence[Mapping[str, Any]]


def plan_pairs(state: LakeState) -> Iterator[Unit]:
    replicates = Settings(state.records(SETTINGS)).rules(TurnoverRules).replicates
    for name, members, parts in _comparisons(state, with_covariates=False):
        for pair in itertools.combinations(members, 2):
            key = {"comparison": name} | {
                f"{column}_{side}": member[column]
                for side, member in zip("ab", pair, strict=True)
                for column in ("pangenome", "clade")
            }
            yield replace(_unit(key, pair, parts), settings=(TurnoverRules(replicates=replicates),))


def run_pair(task: Task) -> Output:
    first, second = members = _branches(task)
    contrasts, both = compare(first, second, task.rules(TurnoverRules).replicates)
    rows = [
        _row(its, both, members) | {"likelihood_p_value": its.likelihood_p_value}
        for its in contrasts
    ]
    return {RATE_COMPARISONS.name: as_chunks(rows)}


def plan_covariates(state: LakeState) -> Iterator[Unit]:
    for name, members, parts in _comparisons(state, with_covariates=True):
        yield _unit({"comparison": name}, members, parts)


def run_covariates(task: Task) -> Output:
    members, branches = task.unit.inputs["members"], _branches(task)
    found = double_fit(branches)
    kept = [place for place, status in enumerate(found.statuses) if status == "ok"]
    if unfitted := [label_of(member) for place, member in enumerate(members) if place not in kept]:
        name = task.unit.key["comparison"]
        task.notes.append(
            f"Comparison {name!r} leaves out {first_few(unfitted)}, for want of a fit."
        )
    columns, levels = {}, {}
    for name in members[0]["covariates"]:
        columns[name], levels[name] = _coded([members[place]["covariates"][name] for place in kept])
    rows, fitted = [], [branches[place] for place in kept]
    for name, column, contrast in associate(found.lineages, columns):
        row = {"covariate": name, "n_pangenomes": len(kept), "level": "", "baseline": None}
        if levels[name] and column is not None:
            row |= {"level": levels[name][column + 1], "baseline": levels[name][0]}
        rows.append(_row(contrast, found, fitted) | row)
    return {RATE_ASSOCIATIONS.name: as_chunks(rows)}


def _coded(values: Sequence[bool | float | str]) -> tuple[Reals, list[str]]:
    """A covariate's columns, and any categories. The baseline is `false`, or else the commonest."""
    if not any(isinstance(value, str | bool) for value in values):
        return np.array(values, float)[:, None], []
    texts = [json.dumps(value) if isinstance(value, bool) else str(value) for value in values]
    counts = Counter(texts)
    levels = sorted(counts, key=lambda level: (level != "false", -counts[level], level))
    # One category alone gives a column of ones, which cannot be told from the intercept.
    columns = levels[1:] or levels
    return np.array([[text == level for level in columns] for text in texts], float), levels


def _comparisons(
    state: LakeState, with_covariates: bool
) -> Iterator[tuple[str, Members, dict[tuple[str, str], Part]]]:
    found = defaultdict(list)
    for record in sorted(state.records(COMPARISONS), key=lambda record: record["ordinal"]):
        if bool(record["covariates"]) == with_covariates:
            found[record["comparison"]].append(record)
    parts = parts_of(state, FEWEST_TIPS) if found else {}
    return ((name, members, parts) for name, members in found.items())


def _unit(key: dict[str, str], members: Members, parts: Mapping[tuple[str, str], Part]) -> Unit:
    described, problem = [], None
    for member in members:
        own = {name: member[name] for name in ("pangenome", "clade")}
        if part := parts.get((member["pangenome"], member["clade"])):
            described.append(
                own | part.inputs | {"covariates": json.loads(member["covariates"] or "{}")}
            )
        if not part or part.problem:
            why = part.problem if part else "is not a clade of enough genomes"
            problem = f"{label_of(member)!r} {why}"
    needs = {
        f"{BRANCH_EVENTS.name}/{place}": {"pangenome": member["pangenome"]}
        for place, member in enumerate(members)
    }
    return Unit(
        key,
        {"members": described},
        needs=needs,
        problem=problem or units_fault(described) or _overlap(described),
    )


def _overlap(members: Members) -> str | None:
    """Nested clades share branches, and so are no independent evidence."""
    seen: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for member in members:
        own = set(member["members"])
        for other in seen[member["pangenome"]]:
            if not own or not other["members"] or not own.isdisjoint(other["members"]):
                return f"{label_of(other)!r} and {label_of(member)!r} share branches"
        seen[member["pangenome"]].append(member)
    return None


def _branches(task: Task) -> list[Branches]:
    return [
        branches_of(clade_rows(task.rows[f"{BRANCH_EVENTS.name}/{place}"].read(), its["members"]))
        for place, its in enumerate(task.unit.inputs["members"])
    ]


def _row(contrast: Contrast, found: DoubleFit, members: Sequence[Branches]) -> dict[str, Any]:
    row: dict[str, Any] = contrast._asdict() | {"length": found.length, "depth": found.depth}
    del row["likelihood_p_value"]
    for name, logged in (("ratio", "estimate"), ("ratio_low", "ci_low"), ("ratio_high", "ci_high")):
        is_ratio = contrast.term in RATIOS and row[logged] is not None
        row[name] = np.exp(min(row[logged], 700)) if is_ratio else None
    return row | {"few_genomes": any(its.is_tip.sum() < FEW_GENOMES for its in members)}


PAIR = Stage(
    "pair",
    version=1,
    key=RATE_COMPARISONS.key[:-1],
    tables=(RATE_COMPARISONS,),
    plan=plan_pairs,
    run=run_pair,
    batch_size=4,
)
COVARIATE = Stage(
    "covariate",
    version=1,
    key=("comparison",),
    tables=(RATE_ASSOCIATIONS,),
    plan=plan_covariates,
    run=run_covariates,
)
