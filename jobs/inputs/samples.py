"""`add samples`: record where a cohort's reads are, and its metadata."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from lake.errors import InputError, first_few, repeats
from lake.formats.cell_types import type_column
from lake.formats.sample_sheets import Sample, read_samples
from lake.jobs.inputs.names import check_name
from lake.jobs.inputs.read_files import describe_runs
from lake.store.commits import Change, commit, update
from lake.store.schemas import METADATA, READ_FILES, SAMPLES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)

Record = dict[str, Any]


def add_samples(store: Store, cohort: str, uris: Sequence[str], *, replace: bool) -> None:
    check_name("cohort", cohort)
    samples = read_samples(uris)
    if not samples:
        raise InputError("give a sample sheet or read files")
    for sample in samples:
        check_name(f"{sample.origin}: sample", sample.sample_id)
    store.location.exists()  # Refuses a newer format.
    known = store.snapshot().records(READ_FILES, cohort=cohort)
    headers: dict[str, bytes] = {}
    files = _file_records(known, cohort, samples, headers)
    metadata = _metadata_records(cohort, samples)
    if not replace:
        _refuse_lost_files(samples, known)

    def build(snapshot: Snapshot) -> list[Change]:
        stored_files = snapshot.records(READ_FILES, cohort=cohort)
        if not replace:  # Again, since another `add` may have got in first.
            _refuse_lost_files(samples, stored_files)
        stored_samples = snapshot.records(SAMPLES, cohort=cohort)
        subjects = {record["sample_id"]: record["subject"] for record in stored_samples}
        subjects |= {s.sample_id: s.subject for s in samples if s.names_subject}
        listed = [
            {"cohort": cohort, "sample_id": s.sample_id, "subject": subjects.get(s.sample_id)}
            for s in samples
        ]
        return [
            *update(SAMPLES, SAMPLES.key, stored_samples, listed),
            *update(READ_FILES, SAMPLES.key, stored_files, files),
            *update(METADATA, METADATA.key, snapshot.records(METADATA, cohort=cohort), metadata),
        ]

    store.location.create()
    for content in headers.values():
        store.location.put_object(content)
    snapshot = commit(store, "add samples", build)

    total = len(snapshot.read(SAMPLES, cohort=cohort))
    names = [sample.sample_id for sample in samples]
    logger.info("Recorded %s. Cohort %r has %d sample(s).", first_few(names), cohort, total)
    if split := repeats(re.sub(r"_L00\d$", "", name) for name in names):
        logger.warning("Each lane of %s is a sample. A sheet can merge them.", first_few(split))
    if merged := [sample.sample_id for sample in samples if len(sample.runs) > 1]:
        logger.info("Runs are merged for %s.", first_few(merged))
    if shared := repeats(file["uri"] for file in files):
        logger.warning("More than one sample uses %s.", first_few(shared))


def _file_records(
    stored: Iterable[Record], cohort: str, samples: Sequence[Sample], headers: dict[str, bytes]
) -> list[Record]:
    known = defaultdict(list)
    for record in stored:
        known[record["sample_id"]].append(record)
    records = []
    for sample in samples:
        key = {"cohort": cohort, "sample_id": sample.sample_id}
        try:
            records += describe_runs(key, sample.runs, known[sample.sample_id], headers)
        except InputError as error:
            raise InputError(f"{error} (sample {sample.sample_id!r})") from error
    return records


def _refuse_lost_files(samples: Sequence[Sample], stored: Iterable[Record]) -> None:
    """A sample may gain runs. Other reads under its name are more likely another sample."""
    by_name = {sample.sample_id: sample for sample in samples}
    for record in stored:
        sample = by_name.get(record["sample_id"])
        if sample and record["uri"] not in sample.uris:
            raise InputError(
                f"{sample.origin}: sample {sample.sample_id!r} is repeated; cohort "
                f"{record['cohort']!r} has it from {record['uri']}. List that file too to add a "
                "run, or give --replace if the reads have moved or were the wrong ones"
            )


def _metadata_records(cohort: str, samples: Sequence[Sample]) -> list[Record]:
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for sample in samples:
        for name, cell in sample.metadata.items():
            if name != "subject":
                kept_as = f"sheet_{name}" if name in SAMPLES.schema.names else name
                columns[kept_as][sample.sample_id] = cell
    records = []
    for name, cells in columns.items():
        check_name("column", name)
        column = type_column(name, cells.values())
        if column.doubt:
            logger.warning(
                "Column %r stays text, because %s. To give it a type, write dates as 2024-01-31 "
                "and numbers as 1234.5, and add the sheet again.",
                name,
                column.doubt,
            )
        records += [
            {
                "cohort": cohort,
                "sample_id": sample_id,
                "name": name,
                "text": cell,
                "type": column.type if cell in column.values else None,
                "value": column.values.get(cell),
            }
            for sample_id, cell in cells.items()
        ]
    return records
