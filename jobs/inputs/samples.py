"""`add samples`: record where a cohort's reads are, its metadata, and where both came from."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lake.errors import InputError, first_few, repeats
from lake.formats import addresses, ena
from lake.formats.listings import Listing, is_accession, read_listing
from lake.formats.read_file_names import from_file_names, holds_reads
from lake.formats.sample_sheets import Sample, refuse_repeats
from lake.jobs.inputs.intake import Intake
from lake.jobs.inputs.names import check_name
from lake.jobs.inputs.read_files import for_each_file
from lake.store.commits import Change, commit, joined, update
from lake.store.schemas import SAMPLES
from lake.store.snapshots import Derived, Snapshot, Store
from lake.store.source_schemas import REMOVED_SAMPLES, SHEET_ENTRIES, SOURCES
from lake.store.tables import Record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    cohort: str
    given: Sequence[str]
    """Accessions, and the absolute addresses of sheets and read files."""
    replace: bool
    all_runs: bool
    once: bool


def source_of(given: str | os.PathLike[str]) -> str:
    """A file that is named like an accession is still a file."""
    text = os.fspath(given)
    if is_accession(text) and not Path(text).is_file():
        return text.upper()
    return addresses.absolute(text)


def add_samples(store: Store, request: Request) -> None:
    cohort, folder = request.cohort, str(Path.cwd())
    check_name("cohort", cohort)
    if not request.given:
        raise InputError("give a sample sheet, read files or accessions")
    bare = from_file_names(list(filter(holds_reads, request.given)))
    names = [source for source in dict.fromkeys(request.given) if not holds_reads(source)]
    found = for_each_file(partial(_read, ena.Portal(), folder), names, is_accession)
    listings = dict(zip(names, found, strict=True))
    samples = [*bare, *(sample for listing in found for sample in listing.samples)]
    refuse_repeats(samples)
    remembered = {s: its for s, its in listings.items() if not request.once and _lasts(s)}

    @Derived
    def prepare(snapshot: Snapshot) -> tuple[Intake, list[Change], list[Record]]:
        intake, stored = Intake(snapshot, cohort, request.replace), snapshot.records(SOURCES)
        own = {record["source"]: record for record in stored if record["cohort"] == cohort}
        all_runs = {
            source: request.all_runs or (source in own and own[source]["all_runs"])
            for source in listings
        }
        restored, left_out = _returning(snapshot, cohort, listings, bare)
        for sample in samples:
            intake.take_sample(sample)
        for source, listing in listings.items():
            runs = [run for run in listing.runs if run.sample_id not in left_out]
            for run in runs:
                intake.take_run(run, source, all_runs[source], {*listings, *own})
            if request.replace:
                intake.drop_unlisted(source, runs)
        changes = intake.changes()
        for problem in intake.problems.values():
            raise problem
        rows = [
            {"cohort": cohort, "source": source, "folder": folder, "digest": listing.digest}
            | {"all_runs": all_runs[source]}
            for source, listing in remembered.items()
        ]
        reused = [r for r in stored if r["cohort"] != cohort and _is_reused(r, listings)]
        unfollowed = [own[source] for source in listings if source in own and request.once]
        changes += update(SOURCES, SOURCES.key, stored, rows)
        changes += entry_changes(snapshot, cohort, remembered)
        changes += forget_sources([*reused, *unfollowed])
        if restored:
            changes.append(Change(REMOVED_SAMPLES, restored))
        return intake, joined(changes), reused

    intake, _, reused = prepare(store.snapshot())  # Any refusal comes before any writing.
    store.location.create()

    def build(snapshot: Snapshot) -> list[Change]:
        nonlocal intake
        intake, changes, _ = prepare(snapshot)
        for content in intake.headers.values():
            store.location.put_object(content)
        return changes

    restored, left_out = _returning(store.snapshot(), cohort, listings, bare)
    total = len(commit(store, "add samples", build).read(SAMPLES, cohort=cohort))
    recorded = first_few(list(intake.files)) or "no new reads"
    logger.info("Recorded %s. Cohort %r has %d sample(s).", recorded, cohort, total)
    report_intake(intake)
    _report_doubts(intake)
    if restored:
        logger.warning(
            "That brings back the removed %s.", first_few([r["sample_id"] for r in restored])
        )
    if left_out:
        logger.info(
            "The removed %s stay out. Their own accessions bring them back.",
            first_few(sorted(left_out)),
        )
    for record in reused:
        logger.warning(
            "%s has changed since it was added to cohort %r, which keeps its samples and no "
            "longer follows it.",
            *(record["source"], record["cohort"]),
        )


def entry_changes(
    snapshot: Snapshot, cohort: str, listings: Mapping[str, Listing], but: Iterable[str] = ()
) -> list[Change]:
    left_out = set(but)
    entries = [
        {"cohort": cohort, "source": source, "sample_id": s.sample_id, "digest": s.digest}
        | {"marks": list(s.marks().values())}
        for source, listing in listings.items()
        for s in listing.samples
        if s.sample_id not in left_out
    ]
    stored = snapshot.records(SHEET_ENTRIES, cohort=cohort) if entries else []
    return update(SHEET_ENTRIES, SHEET_ENTRIES.key, stored, entries)


def forget_sources(records: Sequence[Record]) -> list[Change]:
    keys = [SOURCES.key_of(record) for record in records]
    return [Change(SOURCES, keys), Change(SHEET_ENTRIES, keys)] if keys else []


def report_intake(intake: Intake) -> None:
    intake.metadata.report()
    reasons = Counter(re.sub(r"sample '.*", "another sample", r["skipped"]) for r in intake.skipped)
    if reasons:
        logger.warning(
            "Skipped %d run(s), which the view `skipped_runs` lists. %s.",
            reasons.total(),
            "; ".join(f"{count}: {reason}" for reason, count in reasons.most_common()),
        )
    if intake.relabelled:
        logger.warning(
            "%s would now be skipped as amplicons or RNA, and stay. `remove run` takes one out.",
            first_few(intake.relabelled),
        )


def _read(portal: ena.Portal, folder: str, source: str) -> Listing:
    listing = read_listing(source, portal, folder)
    assert listing
    if not listing.samples and not listing.runs:
        raise InputError(f"{source}: ENA lists no runs for it; is it mistyped, or not yet public?")
    return listing


def _lasts(source: str) -> bool:
    """Standard input and pipes cannot be read again."""
    if is_accession(source) or not addresses.is_local(source):
        return True
    return Path(source).is_file() and not source.startswith(("/dev/std", "/dev/fd/", "/proc/"))


def _is_reused(record: Record, listings: Mapping[str, Listing]) -> bool:
    """Scripts write each cohort's sheet to one path. An earlier cohort must not get its samples."""
    source = record["source"]
    return (
        source in listings
        and not is_accession(source)
        and listings[source].digest != record["digest"]
    )


def _returning(
    snapshot: Snapshot, cohort: str, listings: Mapping[str, Listing], bare: Iterable[Sample]
) -> tuple[list[Record], set[str]]:
    """The removed samples that are named again, and those that only their whole study lists."""
    named, in_studies = {sample.sample_id for sample in bare}, set[str]()
    for source, listing in listings.items():
        (in_studies if ena.STUDY.fullmatch(source) else named).update(listing.sample_ids)
    removed = snapshot.records(REMOVED_SAMPLES, cohort=cohort)
    left_out = {record["sample_id"] for record in removed} & (in_studies - named)
    return [record for record in removed if record["sample_id"] in named], left_out


def _report_doubts(intake: Intake) -> None:
    if split := repeats(re.sub(r"_L00\d$", "", name) for name in intake.files):
        logger.warning("Each lane of %s is a sample. A sheet can merge them.", first_few(split))
    runs = {n: {f["run_accession"] or f["run"] for f in its} for n, its in intake.files.items()}
    if merged := [name for name, its in runs.items() if len(its) > 1]:
        logger.info("Runs are merged for %s.", first_few(merged))
    if shared := repeats(file["uri"] for files in intake.files.values() for file in files):
        logger.warning("More than one sample uses %s.", first_few(shared))
    if intake.twice:
        logger.warning(
            "Another sample has %s from the archive, so it counts twice.", first_few(intake.twice)
        )
    if intake.passed_over:
        logger.warning(
            "The cohort has other files for %s, and keeps them. --replace takes these.",
            first_few(intake.passed_over),
        )
