"""`verify`: whether the lake's files, keys, ledger and tables agree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lake.errors import first_few, one_line
from lake.jobs.engine.planner import LakeState, plan_stage
from lake.jobs.engine.stage import Stage
from lake.jobs.profile_batches import FROM_READS
from lake.jobs.stages.clade_calls import CALL
from lake.jobs.stages.read_profiles import PROFILE
from lake.store.connection import connect
from lake.store.file_checks import file_faults, object_faults
from lake.store.schemas import TABLES
from lake.store.snapshots import Snapshot
from lake.store.tables import Table

_SAMPLE, _PILEUP = "cohort, sample_id", "reference, cohort, sample_id"
_RULES = {
    "samples with read files and no row in `samples`": (
        f"SELECT {_SAMPLE} FROM stored_read_files ANTI JOIN stored_samples USING ({_SAMPLE})"
    ),
    "samples with metadata and no row in `samples`": (
        f"SELECT {_SAMPLE} FROM stored_metadata ANTI JOIN stored_samples USING ({_SAMPLE})"
    ),
    "pileups of no sample": (
        f"SELECT {_PILEUP} FROM stored_coverage ANTI JOIN stored_samples USING ({_SAMPLE})"
    ),
    "pileups of no reference": (
        f"SELECT {_PILEUP} FROM stored_coverage "
        "ANTI JOIN stored_reference_genomes USING (reference)"
    ),
    "contigs or isolates of no reference": (
        "FROM (SELECT reference FROM stored_contigs UNION SELECT reference FROM stored_isolates) "
        "ANTI JOIN stored_reference_genomes USING (reference)"
    ),
    "finished pileups without their row in `coverage`": (
        f"FROM pileup_units ANTI JOIN stored_coverage USING ({_PILEUP})"
    ),
    "rows of `coverage` without their pileup": (
        f"SELECT {_PILEUP} FROM stored_coverage ANTI JOIN pileups_files USING ({_PILEUP}) "
        "WHERE breadth > 0"
    ),
    "pileups with another number of positions than `coverage` gives": f"""
        SELECT {_PILEUP} FROM stored_coverage JOIN pileups_files USING ({_PILEUP})
        JOIN (SELECT reference, sum(length) AS sites FROM stored_contigs GROUP BY ALL)
            USING (reference)
        WHERE abs(breadth * sites - rows) > 0.5
    """,
    "samples with calls for only some of their reference's clades": f"""
        SELECT {_PILEUP} FROM current_calls
        JOIN (SELECT reference, count(*) AS clades FROM stored_clades GROUP BY ALL)
            USING (reference)
        LEFT JOIN (SELECT {_PILEUP}, count(*) AS calls FROM stored_clade_calls GROUP BY ALL)
            USING ({_PILEUP})
        WHERE calls IS DISTINCT FROM clades
    """,
}


@dataclass(frozen=True)
class Verdict:
    files: int
    faults: list[str]
    """One line each. None means that the lake is sound."""


def verify(snapshot: Snapshot, stages: Sequence[Stage], quick: bool) -> Verdict:
    faults, files = [], 0
    for table in TABLES.values():
        try:
            files += len(snapshot.files(table).ranges)
        except Exception as error:  # Delta has error classes of its own, and Arrow's.
            faults.append(f"{table.name}: its log cannot be read: {one_line(error)}")
        else:
            faults += file_faults(snapshot, table, quick)
    # The remaining checks read the tables, and would only trip over the same files again.
    if not faults:
        faults += (f for table in TABLES.values() for f in object_faults(snapshot, table, quick))
        faults += _disagreements(snapshot, stages)
    return Verdict(files, faults)


def _disagreements(snapshot: Snapshot, stages: Sequence[Stage]) -> Iterator[str]:
    connection, state = connect(snapshot, [f"stored_{n}" for n in TABLES]), LakeState(snapshot)
    rules = {
        f"repeated keys in `{table.name}`": _repeated(f"stored_{table.name}", table.key)
        for table in TABLES.values()
        if not table.bulk
    }
    for stage in stages:
        connection.register(f"{stage.name}_units", _keys(stage, state.finished(stage)))
        columns = ", ".join(stage.key)
        for table in stage.tables:
            rows = f"stored_{table.name}"
            if table.bulk and not table.mergeable:
                # A unit has one file, which the log describes.
                connection.register(rows := f"{table.name}_files", _owners(snapshot, table, stage))
                rules[f"units with two files in `{table.name}`"] = _repeated(rows, stage.key)
            # Profiles from users' files share their tables with those from reads.
            own = f"WHERE source = '{FROM_READS}'" if stage is PROFILE else ""
            rules[f"rows in `{table.name}` of no finished unit"] = (
                f"SELECT {columns} FROM {rows} ANTI JOIN {stage.name}_units USING ({columns}) {own}"
            )
    calls = plan_stage(CALL, state)
    behind = {job.name for job in calls.jobs} | calls.held | calls.obsolete
    connection.register("current_calls", _keys(CALL, calls.stored.keys() - behind))
    for what, query in (rules | _RULES).items():
        found = connection.sql(f"SELECT DISTINCT * FROM ({query}) ORDER BY ALL").fetchall()
        if found:
            yield f"{what}: {first_few(['/'.join(map(str, key)) for key in found])}"


def _keys(stage: Stage, units: Iterable[str]) -> pa.Table:
    return pa.Table.from_pylist(
        list(map(stage.unit_key, units)), stage.tables[0].project(stage.key)
    )


def _repeated(rows: str, key: Sequence[str]) -> str:
    return f"SELECT {', '.join(key)} FROM {rows} GROUP BY ALL HAVING count(*) > 1"


def _owners(snapshot: Snapshot, table: Table, stage: Stage) -> pa.Table:
    ranges = snapshot.files(table).ranges
    columns = {name: ranges[f"min.{name}"].cast(pa.string()) for name in stage.key}
    return pa.table(columns | {"rows": ranges["rows"].cast(pa.int64())})
