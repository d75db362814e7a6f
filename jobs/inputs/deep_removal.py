"""Removing an input, in one commit with all that came of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.jobs.engine.planner import LakeState
from lake.jobs.inputs.following import STAGE, unit_name
from lake.jobs.inputs.groups import relatives_of, share_out
from lake.jobs.inputs.intake import REMOVED, Intake
from lake.jobs.inputs.isolates import isolate_changes
from lake.jobs.inputs.names import reference_record
from lake.jobs.inputs.samples import forget_sources, source_of
from lake.jobs.stages import STAGES
from lake.jobs.stages.domain_fits import FIT
from lake.jobs.stages.domain_search import DOMAIN
from lake.jobs.stages.proteins import GENE
from lake.store.commits import Change, joined, update
from lake.store.community_schemas import PROFILES
from lake.store.domain_schemas import GENOMES, GIVEN_COUNTS, GIVEN_SETS, LIBRARY_BLOCKS
from lake.store.pangenome_schemas import COMPARISONS, PANGENOMES
from lake.store.schemas import FAILURES, SAMPLES, TABLES, UNITS
from lake.store.snapshots import Snapshot
from lake.store.source_schemas import ARCHIVE_RUNS, REMOVED_SAMPLES, SOURCES
from lake.store.tables import Key, Table


def without_cohorts(names: Collection[str], snapshot: Snapshot) -> list[Change]:
    tables = (SAMPLES, SOURCES, REMOVED_SAMPLES)
    known = {name for t in tables for name in snapshot.read(t)["cohort"].unique().to_pylist()}
    _refuse_unknown("the lake has no cohort", names, known)
    return joined(everything_of(snapshot, [{"cohort": name} for name in names]))


def without_samples(names: Collection[str], cohort: str | None, snapshot: Snapshot) -> list[Change]:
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


def without_runs(names: Collection[str], cohort: str | None, snapshot: Snapshot) -> list[Change]:
    given = [name.upper() for name in names]
    cohort = _cohort_of(snapshot, ARCHIVE_RUNS, given, cohort, "run")
    intake = Intake(snapshot, cohort, replace=False)
    for run in snapshot.records(ARCHIVE_RUNS, cohort=cohort):
        name, accession = run["sample_id"], run["run_accession"]
        if accession in given and not intake.drop_run(name, accession, REMOVED):
            raise InputError(f"sample {name!r} has no reads but {accession}; remove the sample")
    return joined(intake.changes())


def without_references(names: Collection[str], snapshot: Snapshot) -> list[Change]:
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


def without_named(table: Table, names: Collection[str], snapshot: Snapshot) -> list[Change]:
    """For a table whose key starts with the name of what it lists."""
    column = table.key[0]
    _refuse_unknown(
        f"the lake has no {column}", names, set(snapshot.read(table)[column].to_pylist())
    )
    if table is PANGENOMES:
        users = {r["comparison"] for r in snapshot.records(COMPARISONS) if r[column] in names}
        if users:
            raise InputError(f"comparison {first_few(sorted(users))} uses it; remove that first")
    return joined(everything_of(snapshot, [{column: name} for name in names]))


def without_libraries(names: Collection[str], snapshot: Snapshot) -> list[Change]:
    known = {
        n for t in (GIVEN_SETS, LIBRARY_BLOCKS) for n in snapshot.read(t)["library"].to_pylist()
    }
    _refuse_unknown("the lake has no library", names, known)
    return joined(everything_of(snapshot, [{"library": name} for name in names]))


def without_genomes(names: Collection[str], snapshot: Snapshot) -> list[Change]:
    """Isolates and pangenomes' genomes of these names stay. So do the searches that other genomes
    may rest on, until the next refresh has passed them on."""
    _refuse_unknown(
        "the lake has no genome", names, set(snapshot.read(GENOMES)["genome"].to_pylist())
    )
    tables = (GENOMES, GIVEN_SETS, GIVEN_COUNTS, *GENE.tables, *DOMAIN.tables, *FIT.tables)
    return joined(everything_of(snapshot, [{"genome": name} for name in names], tables))


def without_sources(names: Collection[str], cohort: str | None, snapshot: Snapshot) -> list[Change]:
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


def everything_of(
    snapshot: Snapshot, keys: Sequence[Key], tables: Collection[Table] = TABLES.values()
) -> list[Change]:
    """Each row, unit and failure with one of these keys, in whichever table has their columns."""
    if not keys:
        return []
    columns, doomed = list(keys[0]), {tuple(key.values()) for key in keys}
    changes = [Change(table, keys) for table in tables if {*columns} <= {*table.key}]
    state = LakeState(snapshot)
    for stage in (its for its in STAGES if {*columns} <= {*its.key} and its.tables[0] in tables):
        for table, names in ((UNITS, state.finished(stage)), (FAILURES, state.failed(stage))):
            theirs = (n for n in names if tuple(map(stage.unit_key(n).get, columns)) in doomed)
            changes.append(Change(table, [{"stage": stage.name, "unit": name} for name in theirs]))
    failures = (r for r in snapshot.records(FAILURES) if tuple(map(r.get, columns)) in doomed)
    return [*changes, Change(FAILURES, [FAILURES.key_of(r) for r in failures])]
