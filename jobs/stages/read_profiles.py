"""Stage `profile`: one sample's taxonomic profile from its FASTQ, if a Kraken 2 database is set."""

from __future__ import annotations

from collections.abc import Iterator

from lake.formats import fastq
from lake.formats.profile_matrices import joined
from lake.formats.profiles import one_sample
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit
from lake.jobs.kraken import KrakenRules, profile_reads
from lake.jobs.profile_batches import FROM_READS, to_tables
from lake.jobs.read_units import checksums_of, files_by_sample, reading, runs_of, sizes_of
from lake.jobs.settings import Settings
from lake.store.community_schemas import PROFILE_NAMES, PROFILE_TAXA, PROFILES
from lake.store.schemas import SETTINGS


def plan(state: LakeState) -> Iterator[Unit]:
    rules = Settings(state.records(SETTINGS)).rules(KrakenRules)
    for cohort, sample, its in files_by_sample(state) if rules.kraken2_database else ():
        # A BAM may hold only the reads that aligned, and would pass for a pure culture.
        if files := [file for file in its if file["role"] != "bam"]:
            key = {"cohort": cohort, "source": FROM_READS, "batch": sample, "sample_id": sample}
            yield Unit(
                key,
                {"runs": runs_of(files)},
                settings=(rules,),
                reads=sizes_of(files),
                hints=checksums_of(files),
            )


def run(task: Task) -> Output:
    runs = ([uri for _, (uri, *_) in sorted(files.items())] for files in task.unit.inputs["runs"])
    batches = (reads for uris in runs for reads in fastq.read_batches(*uris))
    with reading(task):
        method, reads = profile_reads(batches, task.rules(KrakenRules))
    profile = joined([one_sample(task.unit.key["sample_id"], reads)])
    return {name: [rows] for name, rows in to_tables(profile, [method], rename=True).items()}


PROFILE = Stage(
    "profile",
    version=1,
    key=("cohort", "source", "batch"),
    tables=(PROFILES, PROFILE_TAXA, PROFILE_NAMES),
    plan=plan,
    run=run,
)
