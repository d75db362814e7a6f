"""Sites and alleles, to and from the columns that store them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lake.kernels.sequences import Codes, Genome, Integers

_LETTERS = pa.array(list("ACGTN"))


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
