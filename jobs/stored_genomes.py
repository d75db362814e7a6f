"""References as stages use them, and the conversion between sites and stored positions."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lake.formats.fasta import Contigs, parse_fasta
from lake.jobs.engine.planner import LakeState
from lake.kernels.sequences import Codes, Genome, Integers
from lake.store.location import Location
from lake.store.schemas import REFERENCE_GENOMES

_LETTERS = pa.array(list("ACGTN"))


def fasta_digests(state: LakeState) -> dict[str, str]:
    return {record["reference"]: record["fasta"] for record in state.records(REFERENCE_GENOMES)}


def load_contigs(location: Location, digest: str) -> Contigs:
    return parse_fasta(location.get_object(digest))


@lru_cache(maxsize=4)
def load_genome(location: Location, digest: str) -> Genome:
    return Genome.from_contigs(load_contigs(location, digest))


def position_columns(genome: Genome, sites: Integers) -> dict[str, pa.Array]:
    contigs, positions = genome.locate(sites)
    return {"contig": pa.array(genome.names).take(contigs), "pos": pa.array(positions)}


def sites_of(genome: Genome, rows: pa.Table) -> Integers:
    contigs = pc.index_in(rows["contig"], value_set=pa.array(genome.names)).to_numpy()
    return np.asarray(genome.bounds[contigs] + rows["pos"].to_numpy() - 1)


def allele_column(codes: Codes) -> pa.Array:
    return _LETTERS.take(codes)


def codes_of(column: pa.ChunkedArray) -> Codes:
    return np.asarray(pc.index_in(column, value_set=_LETTERS).to_numpy(), np.uint8)
