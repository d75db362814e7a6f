"""`add metadata`: a sheet that describes a cohort's samples."""

from __future__ import annotations

import difflib
import logging
from collections.abc import Sequence

from lake.errors import InputError, first_few
from lake.formats.metadata_sheets import read_metadata
from lake.formats.sample_sheets import Sample
from lake.jobs.inputs.metadata import Metadata
from lake.jobs.inputs.names import check_name
from lake.store.commits import Change, commit, update
from lake.store.community_schemas import PROFILES
from lake.store.connection import query
from lake.store.schemas import READ_FILES, SAMPLES
from lake.store.snapshots import Derived, Snapshot, Store
from lake.store.source_schemas import REMOVED_SAMPLES

logger = logging.getLogger(__name__)

_CLASHES = """
    SELECT name FROM metadata WHERE type IS NOT NULL GROUP BY name
    HAVING count(DISTINCT replace(type, 'BIGINT', 'DOUBLE')) > 1 ORDER BY name
"""


def add_metadata(
    store: Store, cohort: str, uri: str, identifier: str | None, subject: str | None
) -> None:
    check_name("cohort", cohort)
    store.location.exists()  # Refuses a newer format.
    known = set((before := store.snapshot()).read(SAMPLES, cohort=cohort)["sample_id"].to_pylist())
    given = read_metadata(uri, identifier, subject, known, _is_measured(before, cohort))
    prepare = Derived(lambda snapshot: _Update(snapshot, cohort, given))
    done = prepare(before)  # Any refusal comes before any writing.
    store.location.create()
    after = commit(store, "add metadata", lambda snapshot: prepare(snapshot).changes)

    records = after.records(SAMPLES, cohort=cohort)
    subjects = len(
        {(record["subject"], record["subject"] or record["sample_id"]) for record in records}
    )
    logger.info(
        "Described %d sample(s). Cohort %r has %d, of %d subject(s).",
        len(done.taken),
        cohort,
        len(records),
        subjects,
    )
    if not any(record["subject"] for record in records):
        logger.info(
            "Each sample counts as its own subject. --subject names a column that says otherwise."
        )
    if done.unmatched:
        logger.warning(
            "%d row(s) match no sample, and are left out: %s. "
            "Add the sheet again once the cohort has them.",
            *(len(done.unmatched), first_few(done.unmatched, 10)),
        )
    if lacking := sorted(known.difference(sample.sample_id for sample in given)):
        logger.info("The sheet has no row for %s.", first_few(lacking))
    done.metadata.report()
    if clashes := [
        name for (name,) in query(after, _CLASHES).fetchall() if name in given[0].metadata
    ]:
        logger.warning(
            "Sheets give %s different types, so `samples` has text there.", first_few(clashes)
        )


def _is_measured(snapshot: Snapshot, cohort: str) -> bool:
    return any(len(snapshot.read(table, cohort=cohort)) for table in (READ_FILES, PROFILES))


class _Update:
    """A cohort without reads or profiles takes every row as a sample."""

    def __init__(self, snapshot: Snapshot, cohort: str, given: Sequence[Sample]) -> None:
        stored = {
            record["sample_id"]: record for record in snapshot.records(SAMPLES, cohort=cohort)
        }
        measured = _is_measured(snapshot, cohort)
        self.taken = [sample for sample in given if sample.sample_id in stored or not measured]
        self.unmatched = [
            its.sample_id for its in given if measured and its.sample_id not in stored
        ]
        if not self.taken:
            near = difflib.get_close_matches(self.unmatched[0], list(stored)[:5000], 3, 0)
            raise InputError(
                f"{given[0].origin}: no row matches a sample of cohort {cohort!r}. The sheet has "
                f"{first_few(self.unmatched, 3)}, and the cohort {first_few(near)}; "
                "--id names another column"
            )
        self.metadata, rows = Metadata(cohort), []
        for sample in self.taken:
            check_name(f"{sample.origin}: sample", name := sample.sample_id)
            self.metadata.give(name, sample.metadata)
            subject = (
                sample.subject if sample.names_subject else stored.get(name, {}).get("subject")
            )
            rows.append({"cohort": cohort, "sample_id": name, "subject": subject})
        names = {sample.sample_id for sample in self.taken}
        back = [
            r for r in snapshot.records(REMOVED_SAMPLES, cohort=cohort) if r["sample_id"] in names
        ]
        self.changes = [
            *update(SAMPLES, SAMPLES.key, stored.values(), rows),
            *self.metadata.changes(snapshot),
            *([Change(REMOVED_SAMPLES, back)] if back else []),
        ]
