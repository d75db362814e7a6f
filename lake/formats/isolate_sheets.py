"""Isolates' names and files, from a sheet or from the files' own names."""

from __future__ import annotations

from collections.abc import Sequence

from lake.errors import InputError
from lake.formats import fasta, sources
from lake.formats.sheets import read_sheet

_ROLES = {
    "genome": ("genome", "genomeid", "isolate", "isolateid", "name", "sampleid", "sample", "id"),
    "assembly": ("assembly", "fasta", "path", "file"),
}


def genome_name(uri: str) -> str:
    return sources.split_name(uri, fasta.ENDINGS)[0]


def read_isolates(assemblies: Sequence[str], sheet: str | None) -> dict[str, str]:
    """Return each genome's URI."""
    given = [(genome_name(uri), uri, uri) for uri in assemblies]
    if sheet is not None:
        for row in read_sheet(sheet, _ROLES, required=[["genome"], ["assembly"]]):
            origin = f"{sheet}: line {row.line}"
            if empty := [role for role, cell in row.fields.items() if not cell]:
                raise InputError(f"{origin} has no {empty[0]}")
            uri = sources.beside(sheet, row.fields["assembly"])
            given.append((row.fields["genome"], uri, origin))
    isolates: dict[str, str] = {}
    for name, uri, origin in given:
        if name in isolates:
            raise InputError(f"{origin}: genome {name!r} is repeated; it is also {isolates[name]}")
        isolates[name] = uri
    return isolates
