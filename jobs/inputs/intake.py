"""Working listings into a cohort. Nothing here ever takes a sample or a run away unasked."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lake.errors import InputError
from lake.formats import addresses, ena
from lake.formats.archive_runs import ArchiveRun, merge_attributes, unsuitable
from lake.formats.sample_sheets import Run, Sample
from lake.formats.transfers import Listed
from lake.jobs.inputs.metadata import Metadata
from lake.jobs.inputs.names import check_name
from lake.jobs.inputs.read_files import UNREADABLE, describe, for_each_file, numbered
from lake.store.commits import Change, update
from lake.store.schemas import READ_FILES, SAMPLES
from lake.store.snapshots import Snapshot
from lake.store.source_schemas import ARCHIVE_RUNS
from lake.store.tables import Record

REMOVED, WITHDRAWN = "it was removed", "its source no longer lists it"


@dataclass(frozen=True)
class Part:
    """Files that a listing gives a sample: a pair, a single FASTQ or a BAM."""

    files: Run
    listed: Mapping[str, Listed]
    accession: str | None
    on_trust: bool = False
    """An archive lists some files before it serves them. They fail at a refresh, not here."""


class Intake:
    """The cohort as a snapshot has it, and as it will be once the listings are in."""

    def __init__(self, snapshot: Snapshot, cohort: str, replace: bool) -> None:
        self._snapshot, self._cohort, self._replace = snapshot, cohort, replace
        self._files = _grouped(snapshot.records(READ_FILES, cohort=cohort))
        self._archive = _grouped(snapshot.records(ARCHIVE_RUNS, cohort=cohort))
        self._owners = {
            file["run_accession"]: sample_id
            for sample_id, files in self._files.items()
            for file in files
        }
        self._parts: dict[str, list[Part]] = defaultdict(list)
        self._kept: dict[str, list[Record]] = {}
        """The stored files that stay beside a sample's new parts."""
        self._given: dict[str, tuple[Sample, set[str]]] = {}
        """Each sample of a sheet, and those of its headings whose cells are as they were."""
        self._listed_runs: dict[str, dict[str, Record]] = {}
        self.metadata = Metadata(cohort)
        self.headers: dict[str, bytes] = {}
        self.problems: dict[str, InputError] = {}
        """Why each of these samples is left as it is."""
        self.files: dict[str, list[Record]] = {}
        self.new_samples: list[str] = []
        self.skipped: list[Record] = []
        """The runs that are newly skipped."""
        self.passed_over: list[str] = []
        """Runs that keep their files, although another source now lists others."""
        self.relabelled: list[str] = []
        """Runs that were taken, and that their source now calls amplicons or RNA."""
        self.twice: list[str] = []
        """Runs whose files are given to one sample, and that the archive gave to another."""

    def take_sample(self, sample: Sample, marks: Collection[int] | None = None) -> None:
        """A sample may gain runs. Other reads under its name are more likely another sample.

        A sheet that is read again, and so may be short, gives the `marks` that it had before.
        """
        name, uris, again = sample.sample_id, set(sample.uris), marks is not None
        stored = {file["uri"] for file in self._files.get(name, ())}
        stored.update(uri for part in self._parts.get(name, ()) for uri in part.files.values())
        short = again and uris < stored
        try:
            check_name(f"{sample.origin}: sample", name)
            if not (self._replace or short or stored <= uris):
                raise InputError(
                    f"{sample.origin}: sample {name!r} is repeated; cohort {self._cohort!r} has it "
                    f"from {min(stored - uris)}. List that file too to add a run, or add it with "
                    "--replace if the reads have moved or were the wrong ones"
                )
            if again and not stored and (twin := self._holders.get(frozenset(uris))):
                raise InputError(
                    f"{sample.origin}: the new sample {name!r} has the reads of {twin!r}. If it "
                    f"was renamed, remove {twin!r}; to have both, add the sheet again"
                )
        except InputError as error:
            self.problems[name] = error
            return
        unchanged = {heading for heading, mark in sample.marks().items() if mark in (marks or ())}
        self._given[name] = sample, unchanged
        if not short:
            self._kept[name] = []
            self._parts[name] = [Part(run, sample.listed, _accession(run)) for run in sample.runs]
            for run in (part.accession for part in self._parts[name]):
                owner = self._owners.setdefault(run, name)
                if run and owner != name and run in self._runs_listed_for(owner):
                    self.twice.append(run)

    @cached_property
    def _holders(self) -> dict[frozenset[str], str]:
        return {frozenset(f["uri"] for f in files): name for name, files in self._files.items()}

    def _runs_listed_for(self, name: str) -> dict[str, Record]:
        if name not in self._listed_runs:
            self._listed_runs[name] = {r["run_accession"]: r for r in self._archive.get(name, ())}
        return self._listed_runs[name]

    def drop_run(self, name: str, accession: str, why: str) -> bool:
        """Take a run out of its sample, unless the sample has no other."""
        kept, parts = self._without(name, accession)
        if not kept and not parts:
            return False
        self._kept[name], self._parts[name] = kept, parts
        runs = self._runs_listed_for(name)
        runs[accession] = runs[accession] | {"skipped": why}
        self.skipped.append(runs[accession])
        return True

    def drop_unlisted(self, source: str, runs: Sequence[ArchiveRun]) -> None:
        """Of the samples that a source still lists, the runs that it gave and lists no more."""
        listed = {run.accession for run in runs}
        for name in dict.fromkeys(run.sample_id for run in runs):
            for accession, row in list(self._runs_listed_for(name).items()):
                if row["source"] == source and not row["skipped"] and accession not in listed:
                    self.drop_run(name, accession, WITHDRAWN)

    def take_run(self, run: ArchiveRun, source: str, all_runs: bool, rivals: set[str]) -> None:
        """Of the cohort's sources, `rivals`, the first to give a run its files may alter them."""
        name = run.sample_id
        try:
            check_name(f"{source}: sample", name)
        except InputError as error:
            self.problems[name] = error
            return
        known = self._runs_listed_for(name).get(run.accession)
        attributes = (json.loads(known["attributes"]) if known else {}) | dict(run.attributes)
        owner, skipped = name if self._stored(run) else self._owners.get(run.accession), None
        if known and known["skipped"] == REMOVED and source != run.accession:
            skipped = REMOVED
        elif owner is None:
            skipped = (None if all_runs else unsuitable(attributes)) or run.lacking
            if not skipped:
                self._put(run)
        elif owner != name:
            skipped = f"the cohort has it in sample {owner!r}"
        else:
            if known and unsuitable(attributes) and not unsuitable(json.loads(known["attributes"])):
                self.relabelled.append(run.accession)
            theirs = known["source"] if known and not known["skipped"] else ""
            if self._replace or theirs == source or (theirs and theirs not in rivals):
                self._alter(run)
            else:
                source = theirs
                if set(run.uris) - {file["uri"] for file in self._stored(run)}:
                    self.passed_over.append(run.accession)
        row = {"cohort": self._cohort, "sample_id": name, "run_accession": run.accession}
        row |= {"source": source, "attributes": json.dumps(attributes, sort_keys=True)}
        self._listed_runs[name][run.accession] = row | {"skipped": skipped}
        if skipped and not (known and known["skipped"] == skipped):
            self.skipped.append(self._listed_runs[name][run.accession])

    def changes(self, old_news: Iterable[Sample] = ()) -> list[Change]:
        """`old_news` are a sheet's other samples, which have a say in its columns' types."""
        self._describe_files()
        stored = self._snapshot.records(SAMPLES, cohort=self._cohort)
        subjects = {record["sample_id"]: record["subject"] for record in stored}
        before, rows = set(subjects), list[Record]()
        for sample in old_news:
            self.metadata.give(sample.sample_id, sample.metadata, sample.metadata)
        for name, runs in self._listed_runs.items():
            if name not in self.problems:
                rows += runs.values()
                earlier, cells = _merged(self._archive.get(name, ())), _merged(runs.values())
                unchanged = {
                    heading for heading, cell in cells.items() if earlier.get(heading) == cell
                }
                self.metadata.give(name, cells, unchanged, mendable=False)
                if cells and (subject := _subject(cells)) != _subject(earlier):
                    subjects[name] = subject
        for name, (sample, unchanged) in self._given.items():
            if name not in self.problems:
                self.metadata.give(name, sample.metadata, unchanged)
                news = {h: cell for h, cell in sample.metadata.items() if h not in unchanged}
                if Sample("", "", metadata=news).subject_heading:
                    subjects[name] = sample.subject
        self.new_samples = [name for name in self.files if name not in before]
        samples = (
            {"cohort": self._cohort, "sample_id": name, "subject": subjects.get(name)}
            for name in (*before, *self.new_samples)
        )
        return [
            *update(SAMPLES, SAMPLES.key, stored, samples),
            *update(READ_FILES, SAMPLES.key, _flat(self._files), _flat(self.files)),
            *update(ARCHIVE_RUNS, ARCHIVE_RUNS.key, _flat(self._archive), rows),
            *self.metadata.changes(self._snapshot),
        ]

    def _stored(self, run: ArchiveRun) -> list[Record]:
        files = self._files.get(run.sample_id, ())
        return [file for file in files if file["run_accession"] == run.accession]

    def _alter(self, run: ArchiveRun) -> None:
        """A listing that only lacks some of a run's files has come back short."""
        stored = {file["uri"] for file in self._stored(run)}
        if run.parts and (self._replace or not set(run.uris) < stored):
            self._put(run)

    def _put(self, run: ArchiveRun) -> None:
        name = run.sample_id
        self._kept[name], parts = self._without(name, run.accession)
        new = (Part(files, run.listed, run.accession, on_trust=True) for files in run.parts)
        self._parts[name], self._owners[run.accession] = [*parts, *new], name

    def _without(self, name: str, accession: str) -> tuple[list[Record], list[Part]]:
        files = self._kept.get(name, self._files.get(name, ()))
        return (
            [file for file in files if file["run_accession"] != accession],
            [part for part in self._parts.get(name, ()) if part.accession != accession],
        )

    def _describe_files(self) -> None:
        def asks_a_server(name: str) -> bool:
            return any(
                not addresses.is_local(uri) and not part.listed.get(uri, Listed()).md5
                for part in self._parts[name]
                for uri in part.files.values()
            )

        names = [name for name in self._kept if name not in self.problems]
        described = for_each_file(self._records, names, asks_a_server)
        self.files |= {name: files for name, files in zip(names, described, strict=True) if files}

    def _records(self, name: str) -> list[Record]:
        known = {(file["role"], file["uri"]): file for file in self._files.get(name, ())}
        if self._replace:  # A checksum is otherwise kept when a listing lacks it.
            known = {key: file | {"md5": None} for key, file in known.items()}
        kept: dict[int, dict[str, Record]] = defaultdict(dict)
        for file in self._kept[name]:
            kept[file["run"]][file["role"]] = file

        def facts(part: Part, role: str, uri: str) -> Record:
            try:
                found = describe(
                    uri, role, known.get((role, uri)), self.headers, part.listed.get(uri)
                )
            except InputError:
                if not part.on_trust or addresses.is_local(uri):
                    raise
                found = {
                    "uri": uri,
                    "size": None,
                    "version": UNREADABLE,
                    "md5": None,
                    "header": None,
                }
            return found | {"run_accession": part.accession}

        try:
            new = [{r: facts(p, r, uri) for r, uri in p.files.items()} for p in self._parts[name]]
        except InputError as error:
            self.problems[name] = type(error)(f"{error} (sample {name!r})")
            return []
        return numbered({"cohort": self._cohort, "sample_id": name}, [*kept.values(), *new])


def _accession(run: Run) -> str | None:
    """So that reads that were downloaded by hand are not counted again from the archive."""
    named = ena.RUN.search(addresses.file_name(next(iter(run.values()))))
    return named[0].upper() if named else None


def _merged(runs: Iterable[Record]) -> dict[str, str]:
    taken = sorted((run["run_accession"], run["attributes"]) for run in runs if not run["skipped"])
    return merge_attributes([json.loads(attributes) for _, attributes in taken])


def _subject(cells: dict[str, str]) -> str | None:
    return Sample("", "", metadata=cells).subject


def _grouped(records: Iterable[Record]) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record["sample_id"]].append(record)
    return dict(groups)


def _flat(groups: Mapping[str, Sequence[Record]]) -> Iterable[Record]:
    return (record for records in groups.values() for record in records)
