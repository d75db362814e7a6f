"""What a source of samples lists: an accession, a sample sheet, or an archive's table of runs."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lake.errors import InputError, first_few
from lake.formats import addresses, ena, sample_sheets
from lake.formats.archive_runs import (
    SAMPLE_HEADINGS,
    STRATEGY_HEADINGS,
    ArchiveRun,
    archive_run,
    field_of,
)
from lake.formats.cell_types import is_missing
from lake.formats.sample_sheets import Sample
from lake.formats.sheets import Row, headings_of, parse_sheet, plain_heading, sheet_text

logger = logging.getLogger(__name__)

_RUN_HEADINGS = ("runaccession", "run")
_STUDY_HEADINGS = ("studyaccession", "bioproject")
_RUNS_WORTH_A_STUDY = 10


@dataclass(frozen=True)
class Listing:
    digest: str
    """Of the report or the sheet. That of a sheet which ENA has to complete is never `known`."""
    samples: list[Sample] = field(default_factory=list)
    runs: list[ArchiveRun] = field(default_factory=list)

    @property
    def sample_ids(self) -> list[str]:
        names = [*(its.sample_id for its in self.samples), *(its.sample_id for its in self.runs)]
        return list(dict.fromkeys(names))

    @property
    def headings(self) -> set[str]:
        cells = [*(its.metadata for its in self.samples), *(its.attributes for its in self.runs)]
        return set().union(*cells)


def is_accession(source: str) -> bool:
    return bool(ena.ACCESSION.fullmatch(source))


def read_listing(
    source: str, portal: ena.Portal, folder: str, known: str | None = None
) -> Listing | None:
    """None if its digest is the `known` one. A sheet's paths may be relative to `folder`."""
    if is_accession(source):
        digest, records = portal.report(source, known)
        return None if records is None else Listing(digest, runs=_runs_of(records))
    text = sheet_text(source, lambda start: any(_headers(start)))
    if (digest := hashlib.sha256(text.encode()).hexdigest()) == known:
        return None
    own, archive = _headers(text)
    if "runaccession" in own and any(name in own for name in STRATEGY_HEADINGS):
        listed = sample_sheets.sample_rows(source, text)
        if all(ena.RUN.fullmatch(field_of(row.others, ["runaccession"])) for row in listed):
            return Listing(digest, runs=_downloaded_runs(source, listed, folder))
    if not own and (accessions := _accessions_in(source, text)):
        return Listing(f"{digest}+ena", runs=_listed_runs(source, portal, accessions))
    if own or not archive:
        return Listing(digest, samples=sample_sheets.parse_samples(source, text, folder))
    rows = _rows_by_run(source, text)
    if "fastqftp" in archive and not _needs_completing(archive, rows.values()):
        if not any(name in archive for name in STRATEGY_HEADINGS):
            logger.warning(
                "%s has no library_strategy, so none of its runs is skipped as amplicons or RNA.",
                source,
            )
        runs = [_from_row(source, accession, row, {}) for accession, row in rows.items()]
        return Listing(digest, runs=runs)
    studies = Counter(field_of(row.others, _STUDY_HEADINGS) for row in rows.values())
    found = _look_up(
        portal, [s for s, n in studies.items() if n >= _RUNS_WORTH_A_STUDY and is_accession(s)]
    )
    found |= _look_up(portal, [accession for accession in rows if accession not in found])
    runs = [
        _from_row(source, accession, row, found.get(accession)) for accession, row in rows.items()
    ]
    return Listing(f"{digest}+ena", runs=runs)


def _headers(text: str) -> tuple[list[str], list[str]]:
    """Its headings as a sample sheet, and as an archive's table of runs."""
    own = headings_of(text, sample_sheets.ROLES, sample_sheets.REQUIRED)
    return own, headings_of(text, {"run": _RUN_HEADINGS}, [["run"]])


def _needs_completing(headings: Sequence[str], rows: Iterable[Row]) -> bool:
    """Whether a report on ENA's own files lacks what tells a run's sample, kind or checksum."""
    needed = ((*SAMPLE_HEADINGS, "sampleid", "sample"), STRATEGY_HEADINGS, ("fastqmd5",))
    return not all(any(name in headings for name in its) for its in needed) and any(
        addresses.ON_ENA.match(field_of(row.others, ["fastqftp"])) for row in rows
    )


def _runs_of(records: Iterable[ena.Record]) -> list[ArchiveRun]:
    def run_of(record: ena.Record) -> ArchiveRun:
        try:
            return archive_run(record["run_accession"], record)
        except InputError as error:  # A user cannot mend it, so it must not hold up its study.
            lacking = f"the archive lists its files wrongly ({error})"
            return archive_run(record["run_accession"], record | {"fastq_ftp": ""}, lacking=lacking)

    return list(map(run_of, records))


def _reports(portal: ena.Portal, accessions: Sequence[str]) -> list[list[ena.Record]]:
    pool = ThreadPoolExecutor(ena.THREADS)
    try:
        return [report.runs or [] for report in pool.map(portal.report, accessions)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _look_up(portal: ena.Portal, accessions: Sequence[str]) -> dict[str, ena.Record]:
    return {run["run_accession"]: run for runs in _reports(portal, accessions) for run in runs}


def _listed_runs(source: str, portal: ena.Portal, accessions: Sequence[str]) -> list[ArchiveRun]:
    reports = _reports(portal, accessions)
    if unknown := [name for name, runs in zip(accessions, reports, strict=True) if not runs]:
        logger.warning(
            "%s: ENA lists no runs for %s. Each refresh asks again.", source, first_few(unknown)
        )
    return _runs_of({run["run_accession"]: run for runs in reports for run in runs}.values())


def _accessions_in(source: str, text: str) -> list[str]:
    """Those of a file that has nothing else, but perhaps a heading and comments."""
    lines = [line.strip('\t ,;"') for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if lines and re.fullmatch(r"[a-z_ ]+", lines[0], re.I):
        lines = lines[1:]
    odd = [line for line in lines if not is_accession(line)]
    if odd and 2 * len(odd) <= len(lines):
        raise InputError(f"{source}: {odd[0][:80]!r} is not an accession of ENA or SRA")
    return [] if odd else [*dict.fromkeys(map(str.upper, lines))]


def _rows_by_run(source: str, text: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in parse_sheet(source, text, {"run": _RUN_HEADINGS}, [["run"]], join_repeats=True):
        # The Run Selector writes a comma within quotes as \,
        cells = {name: cell.replace("\\,", ",") for name, cell in row.others.items()}
        _put(rows, source, row.fields["run"], Row(row.line, row.fields, cells))
    return rows


def _put(rows: dict[str, Row], source: str, accession: str, row: Row) -> None:
    if not ena.RUN.fullmatch(accession):
        raise InputError(
            f"{source}: line {row.line}: {accession!r} is not a run accession, such as SRR123. "
            "A sheet of other reads needs the columns sample_id and fastq_1 or bam"
        )
    first = rows.setdefault(accession.upper(), row)
    if (first.fields, first.others) != (row.fields, row.others):
        raise InputError(f"{source}: lines {first.line} and {row.line} differ on run {accession}")


def _from_row(source: str, accession: str, row: Row, record: ena.Record | None) -> ArchiveRun:
    cells = {name: cell for name, cell in row.others.items() if cell}
    # In NCBI's tables, Sample is an accession of its own and any sample_id is a submitter's.
    from_ncbi = any(plain_heading(name) == "releasedate" for name in row.others)
    name = field_of(cells, SAMPLE_HEADINGS if from_ncbi else ("sampleid", "sample"))
    if not from_ncbi:
        cells = {h: cell for h, cell in cells.items() if plain_heading(h) != "sampleid"}
    cells = {
        h: c for h, c in cells.items() if not (plain_heading(h) == "fastqftp" and is_missing(c))
    }
    try:
        if record is None:
            return archive_run(accession, cells, name, lacking="ENA does not list it")
        if field_of(cells, ["fastqftp"]) not in ("", record.get("fastq_ftp")):
            record = {h: cell for h, cell in record.items() if not h.startswith("fastq_")}
        return archive_run(accession, record | cells, name)
    except InputError as error:
        raise InputError(f"{source}: line {row.line}: {error}") from error


def _downloaded_runs(source: str, listed: Sequence[Row], folder: str) -> list[ArchiveRun]:
    """A sheet with the archive's columns beside its own files, as nf-core/fetchngs writes."""
    rows: dict[str, Row] = {}
    for row in listed:
        _put(rows, source, field_of(row.others, ["runaccession"]), row)
    runs = []
    for accession, row in rows.items():
        name, parts, checksums = row.fields["sample_id"], [], {}
        if not all(is_missing(row.fields[role]) for role in sample_sheets.READ_ROLES):
            parts = sample_sheets.runs_in_row(source, row, name, folder)
            checksums = sample_sheets.checksums_in_row(source, row, parts)
        run = archive_run(accession, row.others, name, parts)
        run.listed.update({uri: its for uri, its in checksums.items() if uri not in run.listed})
        runs.append(run)
    return runs
