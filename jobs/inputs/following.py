"""Reading each cohort's sources again, at the start of a refresh."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lake.errors import InputError, first_few, one_line
from lake.formats import addresses, ena
from lake.formats.listings import Listing, is_accession, read_listing
from lake.formats.sample_sheets import Sample
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import escaped
from lake.jobs.inputs.intake import Intake
from lake.jobs.inputs.names import check_name
from lake.jobs.inputs.read_files import for_each_file
from lake.jobs.inputs.samples import entry_changes, report_intake
from lake.store.commits import Change, commit, joined, update
from lake.store.schemas import FAILURES
from lake.store.snapshots import Derived, Snapshot, Store
from lake.store.source_schemas import ARCHIVE_RUNS, REMOVED_SAMPLES, SHEET_ENTRIES, SOURCES
from lake.store.tables import Record

logger = logging.getLogger(__name__)

STAGE = "source"
"""What `failures` calls this step."""
_SOURCES_AT_ONCE = 200

Answer = Listing | InputError | None
"""None for a source that has not changed."""


@dataclass
class Followed:
    new_samples: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each source, by its unit's name."""


def unit_name(record: Mapping[str, str]) -> str:
    return f"{escaped(record['cohort'])}/{record['source']}"


def follow_sources(store: Store) -> Followed:
    followed, failures = Followed(), []
    for cohort, answers in _answers(store.snapshot()):
        errors = {r["source"]: one_line(its) for r, its in answers if isinstance(its, InputError)}
        if any(isinstance(answer, Listing) for _, answer in answers):
            review = _commit_review(store, cohort, answers)
            review.report()
            errors |= review.errors
            followed.new_samples += len(review.intake.new_samples)
        for source, error in errors.items():
            unit = unit_name({"cohort": cohort, "source": source})
            logger.error("Failed: %s of cohort %r: %s", STAGE, cohort, error)
            followed.failed[unit] = error
            failures.append({"stage": STAGE, "unit": unit, "cohort": cohort, "error": error})
    commit(store, "refresh sources", partial(_failure_changes, failures))
    return followed


def preview_sources(state: LakeState) -> None:
    """Have the state assume what `follow_sources` would store."""
    for cohort, answers in _answers(state.snapshot):
        for error in (answer for _, answer in answers if isinstance(answer, InputError)):
            logger.warning("%s", one_line(error))
        if any(isinstance(answer, Listing) for _, answer in answers):
            review = _Review(state.snapshot, cohort, answers)
            state.new_objects |= review.intake.headers
            for change in review.changes:
                state.assume(change)


def _answers(snapshot: Snapshot) -> Iterator[tuple[str, list[tuple[Record, Answer]]]]:
    """A few sources at a time, so that memory does not follow the whole lake's listings."""
    records, portal = snapshot.records(SOURCES), ena.Portal()
    for start in range(0, len(records), _SOURCES_AT_ONCE):
        some = records[start : start + _SOURCES_AT_ONCE]
        answers = for_each_file(partial(_ask, portal), some, lambda r: r["source"][0] != "/")
        pairs = zip(some, answers, strict=True)
        for cohort, group in itertools.groupby(pairs, lambda pair: pair[0]["cohort"]):
            yield cohort, list(group)


def _ask(portal: ena.Portal, record: Record) -> Answer:
    source = record["source"]
    if not is_accession(source) and addresses.is_local(source) and not Path(source).exists():
        logger.info(
            "%s is gone, and cohort %r keeps its samples. `remove source` forgets it.",
            *(source, record["cohort"]),
        )
        return None
    try:
        listing = read_listing(source, portal, record["folder"], record["digest"])
        for heading in listing.headings if listing else ():
            check_name(f"{source}: column", heading)
    except InputError as error:
        return error
    return listing


class _Review:
    """What one cohort's changed sources add to a snapshot."""

    def __init__(
        self, snapshot: Snapshot, cohort: str, answers: Sequence[tuple[Record, Answer]]
    ) -> None:
        self._cohort, self.intake = cohort, Intake(snapshot, cohort, replace=False)
        stored = {record["source"]: record for record in snapshot.records(SOURCES, cohort=cohort)}
        # A source that was added again or removed since it was read is left to the next refresh.
        listings = {
            record["source"]: answer
            for record, answer in answers
            if isinstance(answer, Listing) and stored.get(record["source"]) == record
        }
        removed = set(snapshot.read(REMOVED_SAMPLES, cohort=cohort)["sample_id"].to_pylist())
        entries = {
            (record["source"], record["sample_id"]): record
            for record in snapshot.records(SHEET_ENTRIES, cohort=cohort)
        }
        runs = snapshot.read(ARCHIVE_RUNS, cohort=cohort).drop_columns("attributes").to_pylist()
        known = {*entries, *((run["source"], run["run_accession"]) for run in runs)}
        listed = {(s, its.sample_id) for s, one in listings.items() for its in one.samples}
        listed |= {(s, run.accession) for s, one in listings.items() for run in one.runs}
        self.errors: dict[str, str] = {}
        # Downloads of different studies get the same file name.
        had, has, kept = ({s for s, _ in its} for its in (known, listed, known & listed))
        for source in (had & has) - kept:
            if not is_accession(source):
                del listings[source]
                self.errors[source] = (
                    f"{source}: has none of the samples that it had. If these belong to the cohort "
                    "too, add it again; if not, `remove source` forgets it"
                )
        old_news: list[Sample] = []
        rivals = set(stored)
        for source, listing in listings.items():
            for sample in (its for its in listing.samples if its.sample_id not in removed):
                entry = entries.get((source, sample.sample_id), {})
                if entry.get("digest") == sample.digest:
                    old_news.append(sample)
                else:
                    self.intake.take_sample(sample, entry.get("marks", ()))
            for run in (its for its in listing.runs if its.sample_id not in removed):
                self.intake.take_run(run, source, stored[source]["all_runs"], rivals)
        changes, problems = self.intake.changes(old_news), self.intake.problems

        for source, listing in listings.items():
            if bad := [name for name in listing.sample_ids if name in problems]:
                more = f" (and {len(bad) - 1} more sample(s))" * (len(bad) > 1)
                self.errors[source] = one_line(problems[bad[0]]) + more
        # Without its digest, a source that had a problem is looked through again next time.
        rows = [
            stored[source] | {"digest": None if source in self.errors else listing.digest}
            for source, listing in listings.items()
        ]
        self.changes = joined(
            [
                *changes,
                *update(SOURCES, SOURCES.key, stored.values(), rows),
                *entry_changes(snapshot, cohort, listings, but=[*problems, *removed]),
            ]
        )
        known -= {(run["source"], run["run_accession"]) for run in runs if run["skipped"]}
        known -= {(source, name) for source in listings for name in removed}
        self._unlisted = sorted(pair for pair in known - listed if pair[0] in listings)

    def report(self) -> None:
        if new := self.intake.new_samples:
            logger.info("Cohort %r gains %s.", self._cohort, first_few(new))
        report_intake(self.intake)
        for source, pairs in itertools.groupby(self._unlisted, lambda pair: pair[0]):
            logger.warning(
                "%s no longer lists %s. Cohort %r keeps all that it has; `remove sample` and "
                "`remove run` take one out.",
                *(source, first_few([name for _, name in pairs]), self._cohort),
            )


def _commit_review(store: Store, cohort: str, answers: Sequence[tuple[Record, Answer]]) -> _Review:
    reviewed = Derived(partial(_Review, cohort=cohort, answers=answers))
    review: _Review | None = None

    def build(snapshot: Snapshot) -> list[Change]:
        nonlocal review
        review = reviewed(snapshot)
        for content in review.intake.headers.values():
            store.location.put_object(content)
        return review.changes

    commit(store, "refresh sources", build)
    assert review
    return review


def _failure_changes(failures: Sequence[Record], snapshot: Snapshot) -> list[Change]:
    followed = set(map(unit_name, snapshot.records(SOURCES)))
    constant = {"fingerprint": "", "attempts": 1, "permanent": False}
    rows = FAILURES.from_records(its | constant for its in failures if its["unit"] in followed)
    if rows.sort_by("unit") == snapshot.read(FAILURES, stage=STAGE):
        return []
    return [Change(FAILURES, [{"stage": STAGE}], rows)]
