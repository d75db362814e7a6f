"""`add level` and `add clades`: record the clades that a user labels or forces in."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from lake.errors import InputError, first_few
from lake.formats.classifiers import parse_classifier
from lake.formats.level_files import read_labels
from lake.jobs.engine.planner import LakeState
from lake.jobs.given_clades import (
    NAMES,
    Given,
    intended_members,
    match_clades,
    members_by_clade,
    stored_tree,
)
from lake.jobs.inputs.names import check_name, known_reference
from lake.jobs.stored_isolates import isolates_of
from lake.jobs.stored_references import References
from lake.store import schemas
from lake.store.commits import Change, commit, update
from lake.store.location import object_digest
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)


def add_labels(
    store: Store, reference: str | None, level: str, file: str | None, clades: Mapping[str, str]
) -> None:
    """`clades` has the clade of each label. A level is replaced whole, and names add up."""
    if bool(file) == bool(clades):
        what = f"the level named {level!r}" if level else "`add clades`"
        raise InputError(f"{what} needs a file of genomes and labels or --clade, but not both")
    state = LakeState(store.snapshot())
    name, references = known_reference(state.snapshot, reference), References(state)
    classifier = references.records[name]["classifier"]
    if classifier:
        imported = parse_classifier(store.location.get_object(classifier), name)
        members = {clade.name: frozenset(clade.members) for clade in imported}
        genomes = {genome for clade in imported for genome in clade.members}
    else:
        members = members_by_clade(state.snapshot.records(schemas.CLADE_MEMBERS, reference=name))
        genomes = set(isolates_of(state, references).get(name, {}))

    key = {"reference": name, "level": level}
    labelled_now = state.snapshot.records(schemas.LEVELS, reference=name, level=NAMES)
    named = {record["label"]: record["clade"] for record in labelled_now}
    given: list[dict[str, Any]]
    if file:
        labelled, listed = read_labels(file, genomes)
        content = json.dumps(listed).encode()
        facts = {"clade": None, "listed": object_digest(content)}
        given = [key | {"label": label, "genomes": its} | facts for label, its in labelled.items()]
    elif not members:
        raise InputError(f"reference {name!r} has no clades yet; refresh first, or give a file")
    else:
        meant = named | {clade: clade for clade in members}
        given = [
            key | {"label": label, "genomes": [], "clade": meant.get(clade, clade), "listed": None}
            for label, clade in sorted(clades.items())
        ]
    for record in given:
        check_name("label", record["label"])
        if record["label"].lower() == "unclassified":
            raise InputError("the label 'unclassified' is kept for the rest of a sample; use -1")
    try:
        if file and not classifier:
            _check_on_tree(state.snapshot, name, given, set(listed))
        else:
            match_clades(given, intended_members(given, {}, None), members)
    except InputError as error:
        raise InputError(f"{file}: {error}" if file else str(error)) from error

    def build(snapshot: Snapshot) -> list[Change]:
        stored, wanted = snapshot.records(schemas.GIVEN_CLADES, **key), given
        if level == NAMES:
            wanted = _renamed(stored, given, members, named)
        return update(schemas.GIVEN_CLADES, tuple(key), stored, wanted)

    if file:
        store.location.put_object(content)
    commit(store, "add level" if level else "add clades", build)
    labels = first_few([record["label"] for record in given])
    logger.info("Recorded %s for reference %r. The next refresh applies them.", labels, name)


def _check_on_tree(snapshot: Snapshot, reference: str, given: Given, listed: set[str]) -> None:
    """Refuse what is sure to fail. Whether a clade has enough markers shows only in a refresh."""
    tree = stored_tree(snapshot.records(schemas.TREES, reference=reference))
    judged = snapshot.read(schemas.ISOLATE_QUALITY, reference=reference)["genome"].to_pylist()
    intended = intended_members(
        given, {given[0]["listed"]: listed}, tree if listed <= {*judged} else None
    )
    members = {label: its for label, its in intended.items() if isinstance(its, frozenset)}
    match_clades(given, intended, members)


def _renamed(
    stored: Given,
    given: Given,
    members: Mapping[str, frozenset[str]],
    named: Mapping[str, str],
) -> list[dict[str, Any]]:
    """New names take the place of earlier ones with the same label or the same clade."""

    def genomes(record: Mapping[str, Any], clade: str | None) -> frozenset[str]:
        return members.get(clade or "") or frozenset(record["genomes"])

    earlier = {genomes(r, r["clade"] or named.get(r["label"])): dict(r) for r in stored}
    labels, renamed = {record["label"] for record in given}, []
    for record in given:
        replaced = earlier.pop(genomes(record, record["clade"]), None)
        # A clade that was forced in stays so under its new name.
        forced = replaced and replaced["genomes"] and not record["genomes"]
        renamed.append(
            replaced | {"label": record["label"]} if replaced and forced else dict(record)
        )
    kept = [record for record in earlier.values() if record["label"] not in labels]
    return sorted([*kept, *renamed], key=lambda record: record["label"])
