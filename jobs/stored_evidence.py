"""One sample's reads at each clade's markers, from its stored pileup and the stored barcodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lake.jobs.site_columns import codes_of, sites_of
from lake.kernels.barcodes import Barcode, Barcodes
from lake.kernels.clade_calls import Reads, marker_reads
from lake.kernels.foreign_reads import WINDOW, Tallies, ordinary_sites
from lake.kernels.sequences import Genome, Integers
from lake.store.files import Rows
from lake.store.schemas import BARCODES, BUILDS, CLADE_MEMBERS, CLADES, COVERAGE, PILEUPS
from lake.store.tables import Key

_OF_REFERENCE = (BARCODES, CLADES, CLADE_MEMBERS, BUILDS)
_COUNT_COLUMNS = [n for n in PILEUPS.schema.names if n.startswith(("depth_", "alt_"))]


def needs_of(key: Key) -> dict[str, Key]:
    """The rows that `read_evidence` takes, for a (reference, cohort, sample_id)."""
    shared: dict[str, Key] = {t.name: {"reference": key["reference"]} for t in _OF_REFERENCE}
    return shared | {PILEUPS.name: key, COVERAGE.name: key}


def read_evidence(
    rows: Mapping[str, Rows], reference: Genome, filtered: bool
) -> tuple[Barcodes, list[Reads], float]:
    """The barcodes, each clade's reads and the error rate. `filtered` drops foreign piles."""
    barcodes = _load_barcodes(reference, *(rows[table.name] for table in _OF_REFERENCE))
    counts, tallies = _read_pileup(barcodes, rows[PILEUPS.name], reference)
    read_length = rows[COVERAGE.name].read(["read_length"])["read_length"][0].as_py() or 1.0
    if filtered:
        counts *= ordinary_sites(barcodes.sites, counts.sum(axis=1), tallies, read_length)[:, None]
    return barcodes, *marker_reads(barcodes, counts, read_length)


@lru_cache(maxsize=4)
def _load_barcodes(
    reference: Genome, markers: Rows, clades: Rows, members: Rows, build: Rows
) -> Barcodes:
    genomes = defaultdict(list)
    for record in members.read(["clade", "genome"]).to_pylist():
        genomes[record["clade"]].append(record["genome"])
    records = clades.read().sort_by([("nesting", "ascending"), ("clade", "ascending")]).to_pylist()
    place = {record["clade"]: number for number, record in enumerate(records)}

    rows = markers.read()
    sites, alleles = sites_of(reference, rows), codes_of(rows["allele"])
    numbers = pc.index_in(rows["clade"], value_set=pa.array(list(place))).to_numpy()
    order = np.lexsort((sites, numbers))
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    found = [
        Barcode(
            r["clade"], place.get(r["parent"]), tuple(genomes[r["clade"]]), sites[g], alleles[g]
        )
        for r, g in zip(records, groups, strict=True)
    ]
    return Barcodes.gather(found, build.read()["n_genomes"][0].as_py(), reference.codes)


def _read_pileup(barcodes: Barcodes, pileup: Rows, reference: Genome) -> tuple[Integers, Tallies]:
    """Each allele's count at the barcodes' sites, and tallies along the whole reference."""
    counts = np.zeros((len(barcodes.sites), 4), np.int64)
    windows = (len(reference) - 1) // WINDOW + 1
    bases, mismatches = np.zeros((2, windows))
    for chunk in pileup.chunks(["contig", "pos", *_COUNT_COLUMNS], encoded=["contig"]):
        covered, depths = sites_of(reference, chunk), _both_strands(chunk, "depth")
        others = [_both_strands(chunk, f"alt_{base}") for base in "acgt"]
        differing = others[0] + others[1] + others[2] + others[3]
        rows = np.minimum(np.searchsorted(covered, barcodes.sites), len(covered) - 1)
        found = covered[rows] == barcodes.sites
        rows = rows[found]
        is_reference = barcodes.reference[found, None] == np.arange(4)
        counts[found] = np.stack([other[rows] for other in others], axis=1)
        counts[found] += (depths[rows] - differing[rows])[:, None] * is_reference
        differing[rows] = 0
        edges = np.searchsorted(covered, np.arange(windows + 1) * WINDOW)
        filled = np.flatnonzero(np.diff(edges))
        bases[filled] += np.add.reduceat(depths, edges[filled], dtype=np.int64)
        mismatches[filled] += np.add.reduceat(differing, edges[filled], dtype=np.int64)
    return counts, Tallies(bases, mismatches)


def _both_strands(rows: pa.Table, prefix: str) -> Integers:
    return np.asarray(rows[f"{prefix}_forward"].to_numpy() + rows[f"{prefix}_reverse"].to_numpy())
