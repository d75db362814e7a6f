"""Samples and their runs, from a sheet."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lake.errors import InputError
from lake.formats import addresses, alignments, fastq
from lake.formats.cell_types import composed, is_missing
from lake.formats.sheets import Row, parse_sheet, plain_heading
from lake.formats.transfers import Listed

Run = dict[str, str]
"""The URI in each of a run's roles: fastq_1 and perhaps fastq_2, or bam."""

READ_ROLES = {
    "fastq_1": ("fastq1", "fq1", "read1", "reads1", "r1", "fastq"),
    "fastq_2": ("fastq2", "fq2", "read2", "reads2", "r2"),
    "bam": ("bam", "cram", "sam", "bamfile", "bampath"),
}
ROLES = {"sample_id": ("sampleid", "sample", "samplename", "id"), **READ_ROLES}
REQUIRED = (["sample_id"], ["fastq_1", "bam"])
_CHECKSUM_HEADINGS = {"fastq_1": ("md51",), "fastq_2": ("md52",), "bam": ("bammd5",)}
SUBJECT_HEADINGS = (
    *("subject", "subjectid", "hostsubjectid", "subjectnumber"),
    *("participant", "participantid", "patient", "patientid", "individualid", "donorid"),
)
RUN_HEADINGS = ("run", "runid", "runaccession", "lane")


@dataclass
class Sample:
    sample_id: str
    origin: str
    """Where it was given, for messages."""
    runs: list[Run] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    listed: dict[str, Listed] = field(default_factory=dict)
    """The checksums that were given, by URI."""
    digest: str = ""
    """Of its rows in a sheet."""

    @property
    def subject_heading(self) -> str | None:
        """A column such as `patient` that says yes or no names nobody."""
        found = {
            plain_heading(name): name
            for name, cell in self.metadata.items()
            if cell.lower() not in ("yes", "no", "true", "false")
        }
        return next((found[name] for name in SUBJECT_HEADINGS if name in found), None)

    @property
    def subject(self) -> str | None:
        cell = self.metadata.get(self.subject_heading or "", "")
        return None if is_missing(cell) else composed(cell)

    def marks(self) -> dict[str, int]:
        """A checksum of each metadata cell, to tell later which have changed."""
        return {
            name: zlib.crc32(f"{name}\0{cell}".encode()) for name, cell in self.metadata.items()
        }

    @property
    def uris(self) -> list[str]:
        return [uri for run in self.runs for uri in run.values()]


def refuse_repeats(found: Sequence[Sample]) -> None:
    """A sample may come from only one of the sheets and read files that are added together."""
    origins: dict[str, str] = {}
    for sample in found:
        if sample.sample_id in origins:
            raise InputError(
                f"{sample.origin}: sample {sample.sample_id!r} is repeated; it also comes from "
                f"{origins[sample.sample_id]}"
            )
        origins[sample.sample_id] = sample.origin


def sample_rows(uri: str, text: str) -> list[Row]:
    rows = parse_sheet(uri, text, ROLES, REQUIRED)
    for row in rows:
        if not row.fields["sample_id"]:
            raise InputError(f"{uri}: line {row.line} has no sample_id")
    return rows


def parse_samples(uri: str, text: str, folder: str) -> list[Sample]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in sample_rows(uri, text):
        rows[row.fields["sample_id"]].append(row)
    return [_merge_rows(uri, sample_id, its, folder) for sample_id, its in rows.items()]


def _merge_rows(uri: str, sample_id: str, rows: Sequence[Row], folder: str) -> Sample:
    """Rows with one name are runs of one sample, unless they look like two samples."""
    sample = Sample(sample_id, f"{uri}: line {rows[0].line}")
    described = repr(sorted((sorted(r.fields.items()), sorted(r.others.items())) for r in rows))
    sample.digest = hashlib.sha256(described.encode()).hexdigest()[:32]
    labels = {_cell(row.others, RUN_HEADINGS) for row in rows}
    labelled = len(labels) == len(rows) and "" not in labels

    def repeated(row: Row, how: str) -> InputError:
        return InputError(f"{uri}: line {row.line}: sample {sample_id!r} is repeated, {how}")

    advice = "; if the rows are runs of one sample, name them in a `run` column"
    for row in rows:
        runs = runs_in_row(uri, row, sample_id, folder)
        sample.listed |= checksums_in_row(uri, row, runs)
        for run in runs:
            if again := set(run.values()) & set(sample.uris):
                raise repeated(row, f"with the same file {again.pop()}")
            if row is not rows[0] and not labelled and "bam" in run | sample.runs[0]:
                raise repeated(row, f"with another file{advice}")
            sample.runs.append(run)
        for name, cell in row.others.items():
            if any(plain_heading(name) in its for its in _CHECKSUM_HEADINGS.values()):
                continue
            known = sample.metadata.get(name, "")
            if is_missing(known):
                sample.metadata[name] = cell
            elif not is_missing(cell) and cell != known and cell not in known.split(";"):
                if plain_heading(name) in SUBJECT_HEADINGS:
                    raise repeated(row, f"with another subject: {known!r}, then {cell!r}")
                if not labelled:
                    raise repeated(row, f"with another {name}: {known!r}, then {cell!r}{advice}")
                sample.metadata[name] = f"{known};{cell}"
    return sample


def runs_in_row(uri: str, row: Row, name: str, folder: str = ".") -> list[Run]:
    """A cell may list several runs' files, separated by semicolons."""
    files = {
        role: [
            addresses.beside(uri, part.strip(), folder) for part in cell.split(";") if part.strip()
        ]
        for role, cell in row.fields.items()
        if role in READ_ROLES and not is_missing(cell) and cell != "-"
    }
    where = f"{uri}: line {row.line}"
    if set(files) not in ({"fastq_1"}, {"fastq_1", "fastq_2"}, {"bam"}) or not all(files.values()):
        given = " and ".join(files) or "no reads"
        raise InputError(
            f"{where}: {name!r} has {given}; give fastq_1, fastq_1 and fastq_2, or bam"
        )
    if len({len(uris) for uris in files.values()}) > 1:
        raise InputError(f"{where}: fastq_1 and fastq_2 list different numbers of files")
    if set(files) == {"fastq_1"}:
        for heading, cell in row.others.items():
            other = addresses.split_name(cell, fastq.ENDINGS)[1] and addresses.is_local(cell)
            path = addresses.beside(uri, cell, folder) if other else ""
            if path and path not in files["fastq_1"] and Path(path).is_file():
                raise InputError(
                    f"{where}: column {heading!r} names reads that would not be used; head it "
                    "fastq_2, or take it out"
                )
    runs = [dict(zip(files, uris, strict=True)) for uris in zip(*files.values(), strict=True)]
    for run in runs:
        if run.get("fastq_2", "") == run.get("fastq_1"):
            raise InputError(f"{where}: fastq_1 and fastq_2 are the same file")
        if "fastq_1" in run and addresses.split_name(run["fastq_1"], alignments.ENDINGS)[1]:
            raise InputError(f"{where}: {run['fastq_1']} is aligned; put it in a `bam` column")
    return runs


def checksums_in_row(uri: str, row: Row, runs: Sequence[Run]) -> dict[str, Listed]:
    listed: dict[str, Listed] = {}
    for role, headings in _CHECKSUM_HEADINGS.items():
        if is_missing(cell := _cell(row.others, headings)):
            continue
        files, given = [run[role] for run in runs if role in run], cell.split(";")
        try:
            if len(files) != len(given):
                raise InputError(f"{role} has {len(files)} file(s) and {len(given)} checksum(s)")
            listed |= {f: Listed(md5=checksum(md5)) for f, md5 in zip(files, given, strict=True)}
        except InputError as error:
            raise InputError(f"{uri}: line {row.line}: {error}") from error
    return listed


def checksum(cell: str) -> str | None:
    if is_missing(md5 := cell.strip().lower()):
        return None
    if not re.fullmatch(r"[0-9a-f]{32}", md5):
        raise InputError(f"{cell!r} is not an MD5 checksum")
    return md5


def _cell(cells: dict[str, str], headings: Sequence[str]) -> str:
    by_heading = {plain_heading(name): cell for name, cell in cells.items()}
    return next((by_heading[heading] for heading in headings if heading in by_heading), "")
