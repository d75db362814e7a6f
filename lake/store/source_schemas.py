"""The tables of where cohorts' samples come from."""

import pyarrow as pa

from lake.store.columns import COHORT, LONG, SAMPLE, TEXT
from lake.store.tables import Column, Table

_SOURCE = Column("source", TEXT, "An accession, or the absolute address of a sheet")

SOURCES = Table(
    "sources",
    "The accessions and sheets that each refresh reads again.",
    (
        COHORT,
        _SOURCE,
        Column("folder", TEXT, "The working folder that it was added from, for relative paths"),
        Column("all_runs", pa.bool_(), "Whether amplicon and RNA runs are taken too"),
        Column("digest", TEXT, "Of the last listing that was taken in whole", nullable=True),
    ),
    key=("cohort", "source"),
)

SHEET_ENTRIES = Table(
    "sheet_entries",
    "What each remembered sample sheet last said of a sample.",
    (
        COHORT,
        _SOURCE,
        SAMPLE,
        Column("digest", TEXT, "Of the sample's rows"),
        Column("marks", pa.list_(LONG), "A checksum of each of its metadata cells"),
    ),
    key=("cohort", "source", "sample_id"),
)

ARCHIVE_RUNS = Table(
    "archive_runs",
    "Every run that an archive, or one of its tables, has listed.",
    (
        COHORT,
        SAMPLE,
        Column("run_accession", TEXT, "The run"),
        _SOURCE,
        Column("skipped", TEXT, "Why it is not among the sample's reads", nullable=True),
        Column("attributes", TEXT, "JSON object: the run's own metadata"),
    ),
    key=("cohort", "sample_id", "run_accession"),
)

REMOVED_SAMPLES = Table(
    "removed_samples",
    "The samples that `remove` took out, and that no refresh brings back from a source.",
    (COHORT, SAMPLE),
    key=("cohort", "sample_id"),
)
