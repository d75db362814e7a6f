"""`remove`: take out what was added."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.jobs.given_clades import NAMES
from lake.jobs.inputs import deep_removal
from lake.jobs.inputs.groups import isolates_in_group, relatives_of, report_pileups_to_redo
from lake.jobs.inputs.names import known_reference
from lake.jobs.profile_batches import FROM_READS
from lake.jobs.selection import narrowed, rows_of
from lake.store.commits import Change, commit
from lake.store.community_schemas import (
    CENTROID_SETS,
    CENTROIDS,
    GIVEN_SYNONYMS,
    PROFILE_NAMES,
    PROFILE_TAXA,
    PROFILES,
    TRAINING_SCORES,
)
from lake.store.model_schemas import MODELS
from lake.store.pangenome_schemas import COMPARISONS, PANGENOMES
from lake.store.schemas import (
    GIVEN_CLADES,
    ISOLATE_FILES,
    ISOLATES,
    METADATA,
    READ_FILES,
    REFERENCE_GENOMES,
    SAMPLES,
)
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)

_OF_REFERENCE = ("isolate", "level", "label")
_OF_COMMUNITIES = {
    "centroids": ("centroids", (CENTROID_SETS, CENTROIDS, TRAINING_SCORES)),
    "profiles": ("source", (PROFILES, PROFILE_TAXA, PROFILE_NAMES)),
    "synonym": ("name", (GIVEN_SYNONYMS,)),
}
"""The column that names each kind, and the tables that have it."""


def remove(
    store: Store, kind: str, names: Collection[str], reference: str | None, cohort: str | None
) -> None:
    if not names:
        raise InputError(f"name the {kind} to remove")
    deep: dict[str, Callable[[Snapshot], list[Change]]] = {
        "sample": partial(deep_removal.without_samples, names, cohort),
        "cohort": partial(deep_removal.without_cohorts, names),
        "reference": partial(deep_removal.without_references, names),
        "pangenome": partial(deep_removal.without_named, PANGENOMES, names),
        "comparison": partial(deep_removal.without_named, COMPARISONS, names),
        "genome": partial(deep_removal.without_genomes, names),
        "library": partial(deep_removal.without_libraries, names),
        "model": partial(deep_removal.without_named, MODELS, names),
        "source": partial(deep_removal.without_sources, names, cohort),
    }
    builds = (
        deep
        | {"run": partial(deep_removal.without_runs, names, cohort)}
        | {its: partial(_of_reference, its, names, reference) for its in _OF_REFERENCE}
        | {its: partial(_of_communities, its, names, cohort) for its in _OF_COMMUNITIES}
    )
    if kind not in builds:
        raise InputError(f"{kind!r} cannot be removed, only: {', '.join(builds)}")
    # An option that narrows nothing must not be taken for one that does.
    if reference is not None and kind not in _OF_REFERENCE:
        raise InputError(f"a {kind} is removed from the whole lake, so leave out --reference")
    if cohort is not None and kind not in ("sample", "run", "source", "profiles"):
        raise InputError(f"a {kind} is removed from the whole lake, so leave out --cohort")
    before = store.snapshot()
    after = commit(store, f"remove {kind}", builds[kind])
    outcome = ", with all that was derived" if kind in deep else ". The next refresh applies that"
    if kind == "source":
        outcome = ". Its samples stay"
    logger.info("Removed %s%s.", first_few(list(names)), outcome)
    for record in before.records(REFERENCE_GENOMES) if kind == "reference" else ():
        if record["reference"] in names:
            report_pileups_to_redo(after, relatives_of(after, record))


def _of_communities(
    kind: str, names: Collection[str], cohort: str | None, snapshot: Snapshot
) -> list[Change]:
    column, tables = _OF_COMMUNITIES[kind]
    owner: dict[str, str] = {}
    if kind == "profiles":
        if FROM_READS in names:
            raise InputError("profiles from reads go when profiles.kraken2_database is reset")
        _, owner = narrowed(snapshot, PROFILES.name, cohort=cohort)
    for name in names:
        rows_of(snapshot, tables[0].name, **owner, **{column: name})
    changes = [Change(table, [owner | {column: name} for name in names]) for table in tables]
    if kind == "profiles":
        # A sample that had nothing else goes too.
        profiles = snapshot.read(PROFILES, **owner)
        leaving = pc.is_in(profiles["source"], pa.array(names))
        others = [
            profiles.filter(pc.invert(leaving)),
            *(snapshot.read(t, **owner) for t in (READ_FILES, METADATA)),
        ]
        gone = set(profiles.filter(leaving)["sample_id"].to_pylist())
        gone = gone.difference(*(rows["sample_id"].to_pylist() for rows in others))
        changes.append(Change(SAMPLES, [owner | {"sample_id": sample} for sample in gone]))
    return changes


def _of_reference(
    kind: str, names: Collection[str], reference: str | None, snapshot: Snapshot
) -> list[Change]:
    """An isolate is taken out of the reference's whole group."""
    owner = known_reference(snapshot, reference)
    if kind == "isolate":
        records = isolates_in_group(snapshot, owner)
        column, tables = "genome", [ISOLATES, ISOLATE_FILES]
    else:
        given = snapshot.records(GIVEN_CLADES, reference=owner)
        records = [r for r in given if (r["level"] == NAMES) == (kind == "label")]
        column, tables = kind, [GIVEN_CLADES]
    known = {record[column] for record in records}
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"reference {owner!r} was given no {kind} named {first_few(unknown)}; it was given "
            f"{first_few(sorted(known)) or 'none'}"
        )
    keys = [tables[0].key_of(r) for r in records if r[column] in names]
    return [Change(table, keys) for table in tables]
