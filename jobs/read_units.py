"""What the stages that read users' read files share: planning their units, and counting."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

from lake.errors import InputError, Unavailable, one_line
from lake.formats import addresses, alignments, sources
from lake.formats.transfers import Listed, check_size, expecting
from lake.jobs.counting import Counting, Group, Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Task
from lake.jobs.inputs.read_files import (
    BY_CHECKSUM,
    UNREADABLE,
    describe,
    for_each_file,
    load_header,
)
from lake.jobs.read_indexes import indexes_of
from lake.jobs.stored_references import References, load_contigs, load_genome
from lake.store.commits import Change
from lake.store.location import Location
from lake.store.schemas import FAILURES, READ_FILES
from lake.store.tables import Table

logger = logging.getLogger(__name__)

Files = Sequence[Mapping[str, Any]]
"""The records of one sample's or one isolate's read files."""
Contest = tuple[str, tuple[str, ...]]
"""A reference and all of its group, by their sequences' digests."""


def files_by_sample(state: LakeState) -> Iterator[tuple[str, str, Files]]:
    """Each sample's cohort, name and read files."""
    records = state.records(READ_FILES)
    for (cohort, sample_id), files in groupby(records, itemgetter("cohort", "sample_id")):
        yield cohort, sample_id, list(files)


def recheck_files(
    state: LakeState, table: Table, owner: Sequence[str], stages: Sequence[str], thorough: bool
) -> None:
    """Notice changed read files. A remote one costs a request, so it waits until it has failed."""
    failures = (r for stage in stages for r in state.snapshot.records(FAILURES, stage=stage))
    # An isolate's unit ends in its name.
    keys = (r | {"genome": unquote(r["unit"].rpartition("/")[2])} for r in failures)
    troubled = {tuple(key[name] for name in owner) for key in keys}

    def looked_at(record: dict[str, Any]) -> dict[str, Any]:
        uri = record["uri"]
        try:
            if thorough and record["version"].startswith(BY_CHECKSUM):
                # Only its listing can vouch for other content.
                check_size(uri, sources.stamp(uri).size, record["size"])
            return record | describe(uri, record["role"], record, state.new_objects)
        except Unavailable as error:
            logger.warning("%s. Its results stay as they are.", one_line(error))
            return record
        except InputError:
            return record | {"version": UNREADABLE}  # It has changed into something else.

    records = [
        record
        for record in state.records(table)
        if thorough
        or addresses.is_local(record["uri"])
        or tuple(map(record.get, owner)) in troubled
    ]
    found = for_each_file(looked_at, records, lambda record: not addresses.is_local(record["uri"]))
    if changed := [new for old, new in zip(records, found, strict=True) if new != old]:
        keys_changed = [table.key_of(record) for record in changed]
        state.assume(Change(table, keys_changed, table.from_records(changed)))


class FileFit:
    """Which references each BAM serves."""

    def __init__(self, state: LakeState, references: References) -> None:
        self._state, self._fasta = state, references.fasta
        self._headers: dict[str, alignments.Header] = {}
        self._mismatches: dict[tuple[str, str], str | None] = {}

    def misfits(self, files: Files, reference: str) -> list[str]:
        """What is wrong with each file that does not serve the reference."""
        return [
            f"{file['uri']}: aligned to another reference than {reference!r}; {why}"
            for file in files
            if file["header"] and (why := self._mismatch(file["header"], reference))
        ]

    def hints(self, files: Files) -> dict[str, Any]:
        """A CRAM cannot be read past a contig whose sequence is not at hand."""
        crams = [f for f in files if f["header"] and addresses.split_name(f["uri"], (".cram",))[1]]
        served = (name for name in self._fasta for f in crams if not self.misfits([f], name))
        return {"cram_fastas": sorted({self._fasta[name] for name in served})} | checksums_of(files)

    def _mismatch(self, digest: str, reference: str) -> str | None:
        if (digest, reference) not in self._mismatches:
            location, fasta = self._state.location, self._fasta[reference]
            if digest not in self._headers:
                self._headers[digest] = load_header(location, digest, self._state.new_objects)
            if fasta not in self._headers:
                self._headers[fasta] = alignments.header_of(load_contigs(location, fasta))
            why = alignments.mismatch(self._headers[digest], self._headers[fasta])
            self._mismatches[digest, reference] = why
        return self._mismatches[digest, reference]


def runs_of(files: Files) -> list[dict[str, Any]]:
    """The files as a unit's inputs."""
    runs: dict[int, dict[str, Any]] = defaultdict(dict)
    for file in files:
        runs[file["run"]][file["role"]] = [file["uri"], file["size"], file["version"]]
    return list(runs.values())


def checksums_of(files: Files) -> dict[str, Any]:
    """As a unit's hints, since a checksum that holds changes no result."""
    return {"md5": {file["uri"]: file["md5"] for file in files if file["md5"]}}


def sizes_of(files: Files) -> dict[str, int]:
    return {file["uri"]: file["size"] or 0 for file in files}


def start_counting(
    location: Location,
    wanted: Iterable[Contest],
    rules: ReadRules,
    with_indels: bool = False,
) -> tuple[Counting, dict[Contest, Pileup]]:
    members = defaultdict(list)
    for fasta, group in dict.fromkeys(wanted):
        members[group].append(fasta)
    indexes = indexes_of(members, partial(load_genome, location))
    groups, pileups = [], {}
    for group, fastas in members.items():
        aligner = indexes.aligners[group]
        for fasta in fastas:
            pileups[fasta, group] = Pileup(aligner.references[group.index(fasta)], with_indels)
        groups.append(Group(aligner, [pileups[fasta, group] for fasta in fastas]))
    return Counting(groups, rules, indexes.seeds), pileups


def count_runs(task: Task, counting: Counting, pileups: Mapping[Contest, Pileup]) -> None:
    with reading(task):
        for files in task.unit.inputs["runs"]:
            uris = {role: uri for role, (uri, *_) in files.items()}
            if "bam" in uris:
                own = {p.reference: load_contigs(task.location, d) for (d, _), p in pileups.items()}
                others = (load_contigs(task.location, d) for d in task.unit.hints["cram_fastas"])
                counting.add_alignments(uris["bam"], own, [c for its in others for c in its])
            else:
                counting.add_fastq(uris["fastq_1"], uris.get("fastq_2"))


def reading(task: Task) -> AbstractContextManager[None]:
    """Hold the unit's files to the sizes and checksums that the lake has for them."""
    files = (file for run in task.unit.inputs["runs"] for file in run.values())
    listed = {uri: Listed(size, task.unit.hints["md5"].get(uri)) for uri, size, _ in files}
    for uri in filter(addresses.is_local, listed):
        check_size(uri, sources.stamp(uri).size, listed[uri].size)
    return expecting(listed)


def rules_for(files: Files, rules: ReadRules) -> ReadRules:
    """Aligned reads are neither trimmed nor deduplicated, so those rules leave them up to date."""
    return _for_alignments(rules) if {file["role"] for file in files} == {"bam"} else rules


@cache
def _for_alignments(rules: ReadRules) -> ReadRules:
    return ReadRules(rules.min_mapq, rules.min_base_quality)
