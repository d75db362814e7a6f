"""`remove`: take out what was added."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.jobs.given_clades import NAMES
from lake.jobs.inputs.dependents import everything_of
from lake.jobs.inputs.following import STAGE, unit_name
from lake.jobs.inputs.groups import (
    isolates_in_group,
    relatives_of,
    report_pileups_to_redo,
    share_out,
)
from lake.jobs.inputs.intake import REMOVED, Intake
from lake.jobs.inputs.isolates import isolate_changes
from lake.jobs.inputs.names import known_reference, reference_record
from lake.jobs.inputs.samples import forget_sources, source_of
from lake.jobs.profile_batches import FROM_READS
from lake.jobs.selection import narrowed, rows_of
from lake.jobs.stages.domain_fits import FIT
from lake.jobs.stages.domain_search import DOMAIN
from lake.jobs.stages.models import MODEL
from lake.jobs.stages.proteins import GENE
from lake.store.commits import Change, commit, joined, update
from lake.store.community_schemas import (
    CENTROID_SETS,
    CENTROIDS,
    GIVEN_SYNONYMS,
    PROFILE_NAMES,
    PROFILE_TAXA,
    PROFILES,
    TRAINING_SCORES,
)
from lake.store.domain_schemas import GENOMES, GIVEN_COUNTS, GIVEN_SETS, LIBRARY_BLOCKS
from lake.store.model_schemas import MODELS
from lake.store.pangenome_schemas import COMPARISONS, PANGENOMES
from lake.store.schemas import (
    FAILURES,
    GIVEN_CLADES,
    ISOLATE_FILES,
    ISOLATES,
    METADATA,
    READ_FILES,
    REFERENCE_GENOMES,
    SAMPLES,
    TABLES,
)
from lake.store.snapshots import Snapshot, Store
from lake.store.source_schemas import ARCHIVE_RUNS, REMOVED_SAMPLES, SOURCES
from lake.store.tables import Table

logger = logging.getLogger(__name__)

_OF_REFERENCE = ("isolate", "level", "label")
_OF_COMMUNITIES = {
    "centroids": ("centroids", (CENTROID_SETS, CENTROIDS, TRAINING_SCORES)),
    "profiles": ("source", (PROFILES, PROFILE_TAXA, PROFILE_NAMES)),
    "synonym": ("name", (GIVEN_SYNONYMS,)),
}
"""The column that names each kind, and the tables that have it."""
_OF_GENOMES = (GENOMES, GIVEN_SETS, GIVEN_COUNTS, *GENE.tables, *DOMAIN.tables, *FIT.tables)
"""Isolates and pangenomes' genomes of the same names stay. So do the searches that other genomes
may rest on, until the next refresh has passed them on."""


def remove(
    store: Store, kind: str, names: Collection[str], reference: str | None, cohort: str | None
) -> None:
    if not names:
        raise InputError(f"name the {kind} to remove")
    cohorts, libraries = [SAMPLES, SOURCES, REMOVED_SAMPLES], [GIVEN_SETS, LIBRARY_BLOCKS]
    deep: dict[str, Callable[[Snapshot], list[Change]]] = {
        "sample": partial(_without_samples, names, cohort),
        "cohort": partial(_without_named, "cohort", cohorts, names),
        "reference": partial(_without_references, names),
        "pangenome": partial(_without_pangenomes, names),
        "comparison": partial(_without_named, "comparison", [COMPARISONS], names),
        "genome": partial(_without_named, "genome", [GENOMES], names, tables=_OF_GENOMES),
        "library": partial(_without_named, "library", libraries, names),
        "model": partial(_without_named, "model", [MODELS], names, tables=(MODELS, *MODEL.tables)),
        "source": partial(_without_sources, names, cohort),
    }
    builds = (
        deep
        | {"run": partial(_without_runs, names, cohort)}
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


def _without_named(
    column: str,
    listed_in: Sequence[Table],
    names: Collection[str],
    snapshot: Snapshot,
    tables: Collection[Table] = TABLES.values(),
) -> list[Change]:
    """Give `tables` where others have a column of this name with another meaning."""
    known = {name for its in listed_in for name in snapshot.read(its)[column].unique().to_pylist()}
    _refuse_unknown(f"the lake has no {column}", names, known)
    return joined(everything_of(snapshot, [{column: name} for name in names], tables))


def _without_pangenomes(names: Collection[str], snapshot: Snapshot) -> list[Change]:
    changes = _without_named("pangenome", [PANGENOMES], names, snapshot)
    if users := {r["comparison"] for r in snapshot.records(COMPARISONS) if r["pangenome"] in names}:
        raise InputError(f"comparison {first_few(sorted(users))} uses it; remove that first")
    return changes


def _without_samples(
    names: Collection[str], cohort: str | None, snapshot: Snapshot
) -> list[Change]:
    cohort = _cohort_of(snapshot, SAMPLES, names, cohort, "sample")
    keys = [{"cohort": cohort, "sample_id": name} for name in dict.fromkeys(names)]
    # Profiles are stored and classified in batches. One that loses all of its samples goes too.
    profiles = snapshot.read(PROFILES, cohort=cohort)
    leaving, batch = pc.field("sample_id").isin(list(names)), ["cohort", "source", "batch"]
    left, staying = (
        profiles.filter(its).group_by(batch).aggregate([]) for its in (leaving, ~leaving)
    )
    emptied = left.join(staying, batch, join_type="left anti").select(batch).to_pylist()
    changes = [*everything_of(snapshot, keys), *everything_of(snapshot, emptied)]
    # Runs that were skipped because these samples had them are looked at again.
    followed = snapshot.records(SOURCES, cohort=cohort)
    changes += update(SOURCES, SOURCES.key, followed, (r | {"digest": None} for r in followed))
    return joined([*changes, Change(REMOVED_SAMPLES, rows=REMOVED_SAMPLES.from_records(keys))])


def _without_runs(names: Collection[str], cohort: str | None, snapshot: Snapshot) -> list[Change]:
    given = [name.upper() for name in names]
    cohort = _cohort_of(snapshot, ARCHIVE_RUNS, given, cohort, "run")
    intake = Intake(snapshot, cohort, replace=False)
    for run in snapshot.records(ARCHIVE_RUNS, cohort=cohort):
        name, accession = run["sample_id"], run["run_accession"]
        if accession in given and not intake.drop_run(name, accession, REMOVED):
            raise InputError(f"sample {name!r} has no reads but {accession}; remove the sample")
    return joined(intake.changes())


def _without_references(names: Collection[str], snapshot: Snapshot) -> list[Change]:
    """Isolates that were added under one, and belong to another of its group, pass to that one."""
    heirs = []
    if users := [r["pangenome"] for r in snapshot.records(PANGENOMES) if r["reference"] in names]:
        raise InputError(f"pangenome {first_few(users)} uses that tree; remove it first")
    for name in names:
        record = reference_record(snapshot, name)
        taken, _ = share_out(snapshot, name, relatives_of(snapshot, record))
        heirs += [entry for entry in taken if entry[0]["reference"] not in names]
    keys = [{"reference": name} for name in names]
    return joined([*everything_of(snapshot, keys), *isolate_changes(heirs, [])])


def _without_sources(
    names: Collection[str], cohort: str | None, snapshot: Snapshot
) -> list[Change]:
    """Their samples stay."""
    given = [source_of(name) for name in names]
    cohort = _cohort_of(snapshot, SOURCES, given, cohort, "source")
    keys = [{"cohort": cohort, "source": source} for source in given]
    failures = [{"stage": STAGE, "unit": unit_name(key)} for key in keys]
    return [*forget_sources(keys), Change(FAILURES, failures)]


def _cohort_of(
    snapshot: Snapshot, table: Table, names: Collection[str], cohort: str | None, kind: str
) -> str:
    """Names that only one cohort has need no --cohort."""
    column = table.key[-1]
    rows = snapshot.read(table) if cohort is None else snapshot.read(table, cohort=cohort)
    owner = "the lake" if cohort is None else f"cohort {cohort!r}"
    _refuse_unknown(f"{owner} has no {kind}", names, set(rows[column].to_pylist()))
    cohorts: list[str] = (
        rows.filter(pc.field(column).isin(list(names)))["cohort"].unique().to_pylist()
    )
    if len(cohorts) > 1:
        raise InputError(f"give --cohort, of {first_few(cohorts)}")
    return cohorts[0]


def _refuse_unknown(fault: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"{fault} {first_few(unknown)}; it has {first_few(sorted(known)) or 'none'}"
        )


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
