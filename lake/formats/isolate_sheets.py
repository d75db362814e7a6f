"""Isolates' names and files, from a sheet or from the files' own names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lake.errors import InputError
from lake.formats import addresses, alignments, fasta
from lake.formats.cell_types import is_missing
from lake.formats.read_file_names import from_file_names, holds_reads
from lake.formats.sample_sheets import READ_ROLES, Run, runs_in_row
from lake.formats.sheets import Row, read_sheet

GENOME_HEADINGS = (
    *("genome", "genomeid", "isolate", "isolateid", "name", "sampleid", "sample", "id"),
    *("strain", "accession", "genomename", "isolatename", "strainname", "samplename"),
)
_ROLES = {
    "genome": GENOME_HEADINGS,
    "assembly": ("assembly", "fasta", "path", "file"),
    "outgroup": ("outgroup", "isoutgroup"),
    **READ_ROLES,
}
_YES, _NO = ("true", "yes", "y", "t", "1", "x", "outgroup"), ("false", "no", "n", "f", "0")


@dataclass(frozen=True)
class GivenIsolate:
    """It has an assembly or runs of reads."""

    name: str
    origin: str
    """Where it was given, for messages."""
    assembly: str | None = None
    runs: list[Run] = field(default_factory=list)
    outgroup: bool = False


def genome_name(uri: str) -> str:
    return addresses.split_name(uri, fasta.ENDINGS + alignments.ENDINGS)[0]


def read_isolates(
    files: Sequence[str], outgroups: Sequence[str], sheet: str | None
) -> dict[str, GivenIsolate]:
    given = [*_bare(files), *(replace(isolate, outgroup=True) for isolate in _bare(outgroups))]
    if sheet is not None:
        required = [["genome"], ["assembly", "fastq_1", "bam"]]
        given += [_from_row(sheet, row) for row in read_sheet(sheet, _ROLES, required)]
    isolates: dict[str, GivenIsolate] = {}
    for isolate in given:
        if (earlier := isolates.setdefault(isolate.name, isolate)) is not isolate:
            advice = "; separate the files of several runs with ';'" if isolate.runs else ""
            raise InputError(
                f"{isolate.origin}: genome {isolate.name!r} is repeated; it also comes from "
                f"{earlier.origin}{advice}"
            )
    return isolates


def _bare(uris: Sequence[str]) -> Iterator[GivenIsolate]:
    if databases := [uri for uri in uris if addresses.split_name(uri, (".classifier",))[1]]:
        raise InputError(f"{databases[0]}: is a PHLAME database; give it after --classifier")
    yield from (GivenIsolate(genome_name(uri), uri, uri) for uri in uris if not holds_reads(uri))
    for sample in from_file_names(list(filter(holds_reads, uris))):
        yield GivenIsolate(sample.sample_id, sample.origin, runs=sample.runs)


def _from_row(sheet: str, row: Row) -> GivenIsolate:
    origin, name = f"{sheet}: line {row.line}", row.fields["genome"]
    cells = {
        role: "" if is_missing(cell) or cell == "-" else cell for role, cell in row.fields.items()
    }
    if not name:
        raise InputError(f"{origin} has no genome")
    if (flag := cells["outgroup"].lower()) not in ("", *_YES, *_NO):
        raise InputError(f"{origin}: outgroup must be true or false, not {cells['outgroup']!r}")
    isolate = GivenIsolate(name, origin, outgroup=flag in _YES)
    assembly, has_reads = cells["assembly"], any(cells[role] for role in READ_ROLES)
    if bool(assembly) == has_reads:
        fault = "both an assembly and reads; give one" if has_reads else "no assembly or reads"
        raise InputError(f"{origin} has {fault}")
    if assembly and not holds_reads(assembly):
        return replace(isolate, assembly=addresses.beside(sheet, assembly))
    if assembly:  # A column of paths can mix kinds of file.
        role = "bam" if addresses.split_name(assembly, alignments.ENDINGS)[1] else "fastq_1"
        row = replace(row, fields={role: assembly})
    return replace(isolate, runs=runs_in_row(sheet, row, name))
