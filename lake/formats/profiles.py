"""Files of taxonomic profiles, each told by its content."""

from __future__ import annotations

import codecs
import io
import itertools
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lake.errors import InputError, first_few
from lake.formats import addresses, biom, kraken_reports, sources, taxonomies, texts
from lake.formats.grids import Grid
from lake.formats.profile_matrices import Profiles
from lake.formats.profile_tables import Reading, named, read_table, sample_name
from lake.formats.tables import ZIP_START, filled_lines, table_lines


class Part(NamedTuple):
    uri: str
    method: str
    """`kraken2`, `bracken`, `metaphlan`, or `table` for any other."""
    profiles: Profiles


def read_profiles(uris: Sequence[str], reading: Reading) -> Iterator[Part]:
    """Any of the files may be a taxonomy for the others."""
    taxonomy: dict[str, str] = {}
    tables = []
    for uri in uris:
        # A file by itself is not opened twice.
        content = _open(uri) if len(uris) > 1 else None
        if isinstance(content, Grid) and taxonomies.is_taxonomy(content):
            taxonomies.read_taxonomy(content, taxonomy)
        else:
            tables.append(uri)
    if not tables:
        raise InputError("give a table of abundances, and not only taxonomies")
    reading = replace(reading, taxonomy=taxonomy)
    for uri in tables:
        content = _open(uri)
        if isinstance(content, Counter):
            yield Part(uri, "kraken2", one_sample(sample_name(uri), content))
        elif isinstance(content, biom.Biom):
            own = (
                content.lineages
                if content.features[:1] and content.features[0] not in taxonomy
                else None
            )
            names = own or named(uri, content.features, reading)
            yield Part(uri, "table", Profiles(content.samples, names, content.values))
        elif taxonomies.is_taxonomy(content):
            raise InputError(f"{uri}: is a taxonomy; give its table of abundances with it")
        else:
            yield from (Part(uri, _method(content), its) for its in read_table(content, reading))
    if unknown := sorted(set(reading.ignore) - reading.ignored):
        raise InputError(f"--ignore: no table has {first_few(unknown)}")


def one_sample(sample: str, reads: Counter[str]) -> Profiles:
    values = sparse.csr_array(np.array([[*reads.values()]], float))
    return Profiles([sample], list(reads), values, exclusive=True)


def _method(grid: Grid) -> str:
    start = " ".join([*grid.comments, *grid.headings[:9]]).lower()
    if "taxonomy_lvl" in start:
        return "bracken"
    marks = ("#mpa_", "metaphlan", "clade_name")
    return "metaphlan" if any(mark in start for mark in marks) else "table"


def _open(uri: str) -> Grid | biom.Biom | Counter[str]:
    with sources.blaming(uri), sources.open_decompressed(uri) as stream:
        start = stream.read(64)
    if start.startswith(ZIP_START) and (artifact := _artifact(uri)):
        return artifact
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((biom.HDF5_START, b"{")):
        return biom.parse_biom(uri, sources.read_bytes(uri, biom.MAX_BYTES))
    lines = table_lines(uri)
    top = list(itertools.islice(lines, 10))
    if any(map(kraken_reports.is_report, top)):
        return kraken_reports.read_report(uri, itertools.chain(top, lines))
    return Grid(uri, filled_lines(itertools.chain(top, lines)))


def _artifact(uri: str) -> Grid | biom.Biom | None:
    """None for a zip archive that is not QIIME 2's, such as a workbook."""
    content = io.BytesIO(sources.read_bytes(uri, biom.MAX_BYTES))
    if not zipfile.is_zipfile(content) and not addresses.split_name(uri, (".qza",))[1]:
        return None
    with sources.blaming(uri), zipfile.ZipFile(content) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        table = members.get("data/feature-table.biom")
        if not (member := table or members.get("data/taxonomy.tsv")):
            if "metadata.yaml" in members:
                raise InputError(f"{uri}: is a QIIME 2 artifact, but no feature table or taxonomy")
            return None
        biom.check_size(uri, member.file_size)
        if table:
            return biom.parse_biom(uri, archive.read(member))
        return Grid(uri, filled_lines(texts.decode_lines(uri, [archive.read(member)])))
