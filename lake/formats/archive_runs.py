"""A sequencing run as an archive lists it: its sample, its files, and whether it is of use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lake.errors import InputError, redact
from lake.formats import addresses, fastq
from lake.formats.sample_sheets import Run, checksum
from lake.formats.sheets import plain_heading
from lake.formats.transfers import Listed

SAMPLE_HEADINGS = ("sampleaccession", "biosample", "secondarysampleaccession")
STRATEGY_HEADINGS = ("assaytype", "librarystrategy")
NO_FILES = "the archive has no FASTQ for it"

_OF_FILES = re.compile(
    r"(fastq|submitted|sra|bam)(ftp|aspera|galaxy|md5|bytes|filerole|format|readtype)"
    r"|downloadpath|runhash|readhash|datastore\w+"
)
_SUMMED = ("readcount", "basecount", "spots", "spotswithmates", "bases", "bytes", "sizemb")
_EARLIEST = ("firstpublic", "firstcreated", "lastupdated", "releasedate", "loaddate", "createdate")
_RNA = re.compile(r"RNA|TRANSCRIPTOMIC|CDNA|^EST$|^RIP-SEQ$|^RIBO-SEQ$")


@dataclass(frozen=True)
class ArchiveRun:
    accession: str
    sample_id: str
    parts: list[Run]
    """Its paired files, then any file of unpaired reads."""
    listed: dict[str, Listed]
    attributes: Mapping[str, str]
    lacking: str | None
    """Why it has no parts."""

    @property
    def uris(self) -> list[str]:
        return [uri for part in self.parts for uri in part.values()]


def field_of(cells: Mapping[str, str], headings: Sequence[str]) -> str:
    """The cell under the first of these plain headings that has one."""
    by_heading = {plain_heading(name): cell for name, cell in cells.items() if cell}
    return next((by_heading[heading] for heading in headings if heading in by_heading), "")


def archive_run(
    accession: str,
    cells: Mapping[str, str],
    sample_id: str = "",
    parts: list[Run] | None = None,
    lacking: str = NO_FILES,
) -> ArchiveRun:
    """`cells` are a file report's. A `sample_id` or `parts` take the place of the report's own."""
    listed = _listed_files(accession, cells)
    parts = parts or _paired(listed)
    if listed and not parts:
        lacking = "it has over two numbered FASTQ files, and no sizes to tell the mates by"
    attributes = {
        name: redact(cell) if "://" in cell else cell
        for name, cell in cells.items()
        if cell and not _OF_FILES.fullmatch(plain_heading(name))
    }
    return ArchiveRun(
        accession,
        sample_id or field_of(cells, SAMPLE_HEADINGS) or accession,
        parts,
        listed,
        attributes | {"run_accession": accession},
        None if parts else lacking,
    )


def unsuitable(attributes: Mapping[str, str]) -> str | None:
    """Why a run's reads do not show a genome's alleles at their true shares."""
    strategy = field_of(attributes, STRATEGY_HEADINGS)
    source = field_of(attributes, ["librarysource"])
    if strategy.upper() == "AMPLICON":
        return f"amplicons (library strategy {strategy})"
    if _RNA.search(strategy.upper()):
        return f"RNA (library strategy {strategy})"
    if _RNA.search(source.upper()):
        return f"RNA (library source {source})"
    if strategy.upper() == "BISULFITE-SEQ":
        return f"converted bases (library strategy {strategy})"
    return None


def merge_attributes(runs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """A sample's metadata from its runs'.

    >>> merge_attributes([{"read_count": "5", "a": "x"}, {"read_count": "5", "a": "y"}])
    {'read_count': '10', 'a': 'x;y'}
    """
    if len(runs) == 1:
        return dict(runs[0])
    columns = defaultdict(list)
    for run in runs:
        for name, cell in run.items():
            columns[name].append(cell)
    merged = {}
    for name, cells in columns.items():
        if plain_heading(name) in _SUMMED and all(cell.isdecimal() for cell in cells):
            merged[name] = str(sum(map(int, cells))) if len(cells) == len(runs) else ""
        elif plain_heading(name) in _EARLIEST:
            merged[name] = min(cells)
        else:
            merged[name] = ";".join(dict.fromkeys(cells))
    return merged


def _listed_files(accession: str, cells: Mapping[str, str]) -> dict[str, Listed]:
    by_heading = {plain_heading(name): cell for name, cell in cells.items()}
    links, sizes, checksums = (
        [part.strip() for part in by_heading.get(f"fastq{what}", "").split(";")]
        for what in ("ftp", "bytes", "md5")
    )
    if any(links) and any(checksums) and len(checksums) != len(links):
        raise InputError(f"{accession} has {len(links)} files and {len(checksums)} checksums")
    if len(sizes) != len(links):
        sizes = [""] * len(links)
    return {
        addresses.web_address(address): Listed(
            int(sizes[place]) if sizes[place].isdecimal() else None,
            checksum(checksums[place]) if any(checksums) else None,
        )
        for place, address in enumerate(links)
        if address
    }


def _paired(listed: Mapping[str, Listed]) -> list[Run]:
    """Go by the files' names. A report's layout is only what the submitter declared.

    >>> _paired(dict.fromkeys(["R.fastq.gz", "R_2.fastq.gz", "R_1.fastq.gz"], Listed()))
    [{'fastq_1': 'R_1.fastq.gz', 'fastq_2': 'R_2.fastq.gz'}, {'fastq_1': 'R.fastq.gz'}]
    """
    stems = {uri: addresses.split_name(uri, fastq.ENDINGS)[0] for uri in sorted(listed)}
    if any(stem.endswith("_consensus") for stem in stems.values()):
        # Subreads are the same molecules again.
        stems = {uri: stem for uri, stem in stems.items() if not stem.endswith("_subreads")}
    mates = [uri for uri, stem in stems.items() if re.search(r"_R?\d$", stem)]
    singles = [{"fastq_1": uri} for uri in stems if uri not in mates]
    if len(mates) > 2:
        if not all(listed[uri].size for uri in mates):
            return []
        # The others hold index reads, which are short.
        mates = sorted(sorted(mates, key=lambda uri: listed[uri].size or 0)[-2:])
    pair = dict(zip(("fastq_1", "fastq_2"), mates, strict=False))
    return [pair, *singles] if pair else singles
