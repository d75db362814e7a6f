"""What the stages that read users' read files share: planning their units, and counting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from lake.errors import InputError
from lake.formats import alignments, sources
from lake.jobs.counting import Counting, Group, Pileup, ReadRules
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Stage, Task
from lake.jobs.inputs.read_files import describe, load_header
from lake.jobs.read_indexes import indexes_of
from lake.jobs.stored_genomes import References, load_contigs, load_genome
from lake.store.location import Location
from lake.store.tables import Table

Files = Sequence[Mapping[str, Any]]
"""The records of one sample's or one isolate's read files."""


def recheck_files(state: LakeState, stage: Stage, table: Table, owner: Sequence[str]) -> None:
    """Notice changed read files. A remote one costs a request, so it waits until it has failed."""
    troubled = {tuple(map(key.get, owner)) for key in map(stage.unit_key, state.failed(stage))}
    for record in state.records(table):
        if sources.is_local(record["uri"]) or tuple(map(record.get, owner)) in troubled:
            try:
                facts = describe(record["uri"], record["role"], record, state.new_objects)
            except InputError:
                # It has changed into something unreadable. A new version makes its units fail.
                facts = {"version": "unreadable"}
            if record | facts != record:
                state.correct(table, record | facts)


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

    def hints(self, files: Files) -> dict[str, list[str]]:
        """A CRAM cannot be read past a contig whose sequence is not at hand."""
        crams = [f for f in files if f["header"] and sources.split_name(f["uri"], (".cram",))[1]]
        served = (name for name in self._fasta for f in crams if not self.misfits([f], name))
        return {"cram_fastas": sorted({self._fasta[name] for name in served})}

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


def sizes_of(files: Files) -> dict[str, int]:
    return {file["uri"]: file["size"] or 0 for file in files}


def start_counting(
    location: Location,
    wanted: Iterable[tuple[str, tuple[str, ...]]],
    rules: ReadRules,
    with_indels: bool = False,
) -> tuple[Counting, dict[tuple[str, tuple[str, ...]], Pileup]]:
    """Set up a pileup for each (reference, all of its group), given by their sequences' digests."""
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


def count_runs(
    task: Task, counting: Counting, pileups: Mapping[tuple[str, tuple[str, ...]], Pileup]
) -> None:
    check_sizes(task)
    for files in task.unit.inputs["runs"]:
        uris = {role: uri for role, (uri, *_) in files.items()}
        if "bam" in uris:
            own = {p.reference: load_contigs(task.location, d) for (d, _), p in pileups.items()}
            others = (load_contigs(task.location, d) for d in task.unit.hints["cram_fastas"])
            counting.add_alignments(uris["bam"], own, [c for contigs in others for c in contigs])
        else:
            counting.add_fastq(uris["fastq_1"], uris.get("fastq_2"))


def check_sizes(task: Task) -> None:
    for uri, size in task.unit.reads.items():
        # An emptied file would pass for a sample without reads, and replace a true result.
        if size and (found := sources.stamp(uri).size) not in (size, None):
            raise InputError(f"{uri}: has {found} bytes, and had {size} when it was recorded")
