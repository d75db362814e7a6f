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


class References:
    """The lake's references, by name."""

    def __init__(self, state: LakeState) -> None:
        self.records = {record["reference"]: record for record in state.records(REFERENCE_GENOMES)}
        self.fasta: dict[str, str] = {name: r["fasta"] for name, r in self.records.items()}
        self.group: dict[str, list[str]] = {}
        """The references that each competes with, itself included."""
        groups: dict[str, list[str]] = {}
        for name, record in self.records.items():
            group = record["reference_group"]
            self.group[name] = groups.setdefault(group, []) if group else []
            self.group[name].append(name)

    def competing(self, name: str) -> tuple[str, ...]:
        """The sequences of a reference's group, in an order that does not depend on names."""
        return tuple(sorted(self.fasta[member] for member in self.group[name]))


def load_contigs(location: Location, digest: str) -> Contigs:
    return parse_fasta(location.get_object(digest))


@lru_cache(maxsize=4)
def load_genome(location: Location, digest: str) -> Genome:
    return Genome.from_contigs(load_contigs(location, digest))


def position_columns(genome: Genome, sites: Integers) -> dict[str, pa.Array]:
    contigs, positions = genome.locate(sites)
    # Parquet would store all of a dictionary in each row group.
    first, last = (contigs.min(), contigs.max()) if len(sites) else (0, 0)
    names = pa.array(genome.names[first : last + 1])
    numbers = (contigs - first).astype(np.int32)
    return {"contig": pa.DictionaryArray.from_arrays(numbers, names), "pos": pa.array(positions)}


def sites_of(genome: Genome, rows: pa.Table) -> Integers:
    contigs = rows["contig"].dictionary_encode().combine_chunks()
    starts = genome.bounds[pc.index_in(contigs.dictionary, pa.array(genome.names)).to_numpy()] - 1
    return np.asarray(starts.take(contigs.indices.to_numpy()) + rows["pos"].to_numpy())


def allele_column(codes: Codes) -> pa.Array:
    letters = _LETTERS[: int(codes.max(initial=0)) + 1]  # Without N, a base takes two bits.
    return pa.DictionaryArray.from_arrays(codes.astype(np.int8), letters)


def codes_of(column: pa.ChunkedArray) -> Codes:
    return np.asarray(pc.index_in(column, value_set=_LETTERS).to_numpy(), np.uint8)
