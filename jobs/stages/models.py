"""Stage `model`: a regression or a PERMANOVA, on the lake as the earlier stages have left it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import InputError
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.model_data import Model, samples_of, term_values
from lake.kernels.permanova import AXES, gower_matrix, permanova, principal_coordinates
from lake.kernels.regression import COHORT, Term, regress
from lake.store.model_schemas import MODEL_TERMS, MODELS, ORDINATIONS
from lake.store.snapshots import Snapshot, Store

_PARTS, _MOST_ORDINATED = 4, 10_000


def plan(state: LakeState) -> Iterator[Unit]:
    for record in state.records(MODELS):
        model, problem = Model(**(definition := json.loads(record["definition"]))), None
        # A model can read any view, so it rests on the tables that binding its query opens.
        own = state.snapshot.untouched()
        try:
            samples_of(own, model)
        except InputError as error:
            problem = str(error)
        parts = _PARTS if model.kind and model.method != "permanova" else 1
        inputs = {"definition": definition, "versions": own.versions_read(), "parts": parts}
        for part in range(parts):
            yield Unit({"model": record["model"], "part": str(part)}, inputs, problem=problem)


def run(task: Task) -> Output:
    inputs = task.unit.inputs
    model, snapshot = (
        Model(**inputs["definition"]),
        Snapshot(Store(task.location), 0, inputs["versions"]),
    )
    relation = samples_of(snapshot, model, int(task.unit.key["part"]), inputs["parts"])
    rows = relation.order("source, feature, cohort, sample_id").to_arrow_table()
    together = model.method == "permanova"
    terms, places, start = [], [], 0
    keys = ["source"] if together else ["source", "feature"]
    for group in (
        rows.group_by(keys, use_threads=False)
        .aggregate([([], "count_all")])
        .sort_by([(k, "ascending") for k in keys])
        .to_pylist()
    ):
        own, start = rows.slice(start, size := group.pop("count_all")), start + size
        found, coordinates = _ordinate(model, own) if together else (_regress(model, own), [])
        terms += [{"feature": ""} | group | term._asdict() for term in found]
        places += [group | its for its in coordinates]
    if (
        not len(rows)
        and task.unit.key["part"] == "0"
        and not len(samples_of(snapshot, model).limit(1))
    ):
        task.notes.append(f"Model {task.unit.key['model']!r} has no sample with all of its terms.")
    return {
        table.name: [pa.Table.from_pylist(its, table.project(its[0]))] if its else []
        for table, its in ((MODEL_TERMS, terms), (ORDINATIONS, places))
    }


def _regress(model: Model, rows: pa.Table) -> list[Term]:
    y = term_values(
        model.outcome or "",
        rows["y"].cast(pa.int8()) if pa.types.is_boolean(rows["y"].type) else rows["y"],
    )
    if y.dtype.kind != "f" or (model.method != "linear" and not np.isin(y, (0, 1)).all()):
        wanted = "a number" if model.method == "linear" else "true or false, such as \"sex = 'F'\""
        raise InputError(f"the outcome {model.outcome!r} must be {wanted}")
    terms = {COHORT: term_values(COHORT, rows[COHORT])}
    terms |= {name: term_values(name, rows[f"t{n}"]) for n, name in enumerate(model.terms)}
    return regress(model.method, y, terms, rows["unit"].to_numpy())


def _ordinate(model: Model, rows: pa.Table) -> tuple[list[Term], list[dict[str, Any]]]:
    """A taxon that a cohort cannot have seen counts as 0."""
    _, firsts, samples = np.unique(rows["unit"], return_index=True, return_inverse=True)
    features = rows["feature"].combine_chunks().dictionary_encode()
    abundances = np.zeros((len(firsts), len(features.dictionary)))
    abundances[samples, features.indices] = rows["y"]
    kept = np.flatnonzero(abundances.any(axis=1))
    if len(kept) > _MOST_ORDINATED:
        raise InputError(
            f"{len(kept):,} subjects are over PERMANOVA's limit of {_MOST_ORDINATED:,}; narrow them"
        )
    if len(kept) <= AXES:
        return [
            Term(name, status="too few samples", n=len(kept), n_subjects=len(kept))
            for name in model.terms
        ], []
    rows, gower = rows.take(firsts[kept]), gower_matrix(abundances[kept])
    cohorts = np.unique(rows[COHORT].to_numpy(), return_inverse=True)[1]
    found = [
        permanova(gower, name, term_values(name, rows[f"t{n}"]), cohorts)
        for n, name in enumerate(model.terms)
    ]
    coordinates, shares = principal_coordinates(gower)
    return found, [
        sample
        | {
            f"{what}{n + 1}": its[n]
            for what, its in (("pcoa", place), ("share", shares))
            for n in range(AXES)
        }
        for sample, place in zip(
            rows.select([COHORT, "sample_id"]).to_pylist(), coordinates, strict=True
        )
    ]


MODEL = Stage(
    "model", version=1, key=("model", "part"), tables=(MODEL_TERMS, ORDINATIONS), plan=plan, run=run
)
