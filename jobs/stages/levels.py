"""Stage `level`: the clade that each label of one level stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from lake.errors import InputError
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.given_clades import (
    NAMES,
    Intended,
    intended_members,
    listed_genomes,
    match_clades,
    members_by_clade,
    stored_tree,
)
from lake.jobs.stages.barcodes import BARCODE
from lake.kernels.clade_levels import Nested, default_level
from lake.store.schemas import CLADE_MEMBERS, CLADES, GIVEN_CLADES, LEVELS, TREES

DEFAULT = "default"


def plan(state: LakeState) -> Iterator[Unit]:
    given: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for record in state.records(GIVEN_CLADES):
        given[record["reference"]][record["level"]].append(record)
    failed = state.failed(BARCODE)
    for name, barcodes in state.finished(BARCODE).items():
        key = BARCODE.unit_key(name)
        given[key["reference"]].setdefault(DEFAULT, [])
        for level, records in given[key["reference"]].items():
            forces = any(record["genomes"] for record in records)
            yield Unit(
                key | {"level": level},
                {"barcodes": barcodes, "given": records},
                needs={table.name: key for table in (CLADES, CLADE_MEMBERS, TREES)},
                problem="waits for its barcodes" if forces and name in failed else None,
            )


def run(task: Task) -> Output:
    if given := task.unit.inputs["given"]:
        tree = stored_tree(task.rows[TREES.name].read().to_pylist())
        intended = intended_members(given, listed_genomes(task.location, given), tree)
        members = members_by_clade(task.rows[CLADE_MEMBERS.name].read().to_pylist())
        is_level = task.unit.key["level"] != NAMES
        labels = (
            match_clades(given, intended, members) if is_level else _names(task, intended, members)
        )
    else:
        clades = {
            record["clade"]: Nested(record["parent"], record["n_genomes"], record["n_markers"])
            for record in task.rows[CLADES.name].read().to_pylist()
        }
        labels = {clade: clade for clade in default_level(clades)}
    return {LEVELS.name: [pa.table({"label": list(labels), "clade": list(labels.values())})]}


def _names(task: Task, intended: Intended, members: Mapping[str, frozenset[str]]) -> dict[str, str]:
    """Names stand alone, so one that has no clade holds up no other."""
    labels: dict[str, str] = {}
    for record in task.unit.inputs["given"]:
        label = record["label"]
        try:
            clade = match_clades([record], intended, members)[label]
            if label != clade and label in members:
                raise InputError(f"that is the name of another clade than its own, {clade!r}")
            if labels.setdefault(clade, label) != label:
                raise InputError(f"its clade is {labels[clade]!r} already")
        except InputError as error:
            task.notes.append(
                f"Reference {record['reference']!r} has no use for the label {label!r}: {error}"
            )
    return {label: clade for clade, label in labels.items()}


LEVEL = Stage(
    "level",
    version=1,
    key=("reference", "level"),
    tables=(LEVELS,),
    plan=plan,
    run=run,
    batch_size=8,
)
