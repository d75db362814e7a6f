"""`add model`."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict

from lake.errors import InputError, first_few, repeats
from lake.jobs.inputs.names import check_name
from lake.jobs.model_data import KINDS, METHODS, Model, samples_of, term_values
from lake.store.commits import Change, commit, update
from lake.store.model_schemas import MODELS
from lake.store.snapshots import Snapshot

logger = logging.getLogger(__name__)


def add_model(snapshot: Snapshot, name: str, model: Model, replace: bool) -> None:
    check_name("model", name)
    if model.method not in METHODS:
        raise InputError(f"there is no method {model.method!r}, only: {', '.join(METHODS)}")
    if bool(model.outcome) == bool(model.kind) or (model.method == "permanova" and model.outcome):
        raise InputError("give --kind or, for a regression, --outcome, and not both")
    if model.kind and model.kind not in KINDS:
        raise InputError(f"there is no kind {model.kind!r}, only: {', '.join(KINDS)}")
    if not model.terms:
        raise InputError("give at least one --term")
    if repeated := repeats([*model.terms, "intercept"]):
        raise InputError(f"the model has the term {first_few(repeated)} already")
    # Refuses a column that the lake lacks, or one of the wrong type.
    empty = samples_of(snapshot, model).limit(0).to_arrow_table()
    for place, term in enumerate(model.terms):
        term_values(term, empty[f"t{place}"])
    record = {"model": name, "definition": json.dumps(asdict(model))}

    def build(snapshot: Snapshot) -> list[Change]:
        if (stored := snapshot.records(MODELS, model=name)) not in ([], [record]) and not replace:
            raise InputError(f"the lake has another model {name!r}; --replace takes this one")
        return update(MODELS, MODELS.key, stored, [record])

    commit(snapshot.store, "add model", build)
    logger.info("The next refresh fits %r, in the view `model_results`.", name)
