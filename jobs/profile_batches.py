"""Profiles in the lake's batches: from a file's values to rows, and back to a matrix."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from lake.formats.profile_matrices import Profiles, summing
from lake.kernels.taxon_names import HOST, OTHER, PROKARYOTE, UNCLASSIFIED, Taxon, parse_taxon
from lake.store.community_schemas import PROFILE_NAMES, PROFILE_TAXA, PROFILES
from lake.store.files import Rows

FROM_READS = "reads"
"""The source of the profiles that a refresh makes."""
_ASIDE = (HOST, OTHER, UNCLASSIFIED)


class Matrix(NamedTuple):
    samples: pa.Array
    taxa: list[tuple[str, str]]
    """(rank, name), in order."""
    values: sparse.csr_array


def to_tables(profiles: Profiles, methods: Sequence[str], rename: bool) -> dict[str, pa.Table]:
    """The rows of a batch, less its key. `profiles` are `joined`, with one method a sample."""
    read = [_read(name, rename) for name in profiles.names]
    taxa = sorted({taxon[:2] for taxon in read if taxon.kind == PROKARYOTE})
    places = {name: place for place, name in enumerate([*taxa, *_ASIDE])}
    targets = [places[taxon[:2] if taxon.kind == PROKARYOTE else taxon.kind] for taxon in read]
    summed = (profiles.values @ summing(targets, len(places))).sorted_indices()
    own, aside = summed[:, : len(taxa)], summed[:, len(taxa) :].toarray()
    kept, sizes = own.sum(axis=1), np.diff(own.indptr)
    totals = kept + aside.sum(axis=1)
    samples = pa.array(profiles.samples, pa.string())
    owners = np.repeat(np.arange(len(sizes)), sizes)

    fractional = sparse.csr_array((summed.data % 1, summed.indices, summed.indptr), summed.shape)
    are_shares = (fractional.sum(axis=1) > 0) | np.isin(totals, (1, 100)) | (totals >= 2**53)
    listed = {
        "sample_id": samples,
        "method": pa.array(methods, pa.string()),
        "renamed": np.full(len(samples), rename),
        "reads": pa.array(np.where(are_shares, 0, totals), mask=are_shares),
        "n_taxa": sizes,
        "digest": _digests(profiles.samples, [f"{rename}{name}" for name in places], summed),
    }
    for kind, amounts in zip(_ASIDE, aside.T, strict=True):
        listed[f"{kind}_fraction"] = amounts / np.where(totals > 0, totals, 1)
    ranks, names = (pa.array([its[n] for its in taxa], pa.string()) for n in range(2))
    rows = {
        "sample_id": _repeated(samples, owners),
        "rank": _repeated(ranks, own.indices),
        "taxon": _repeated(names, own.indices),
        "abundance": own.data / kept[owners],
        "amount": own.data,
    }
    present = profiles.values.count_nonzero(axis=0) > 0
    originals = [
        {"original": original, "rank": taxon.rank, "taxon": taxon.name, "kind": taxon.kind}
        for original, taxon, used in zip(profiles.names, read, present, strict=True)
        if used
    ]
    return {
        PROFILES.name: pa.table(listed),
        PROFILE_TAXA.name: pa.table(rows),
        PROFILE_NAMES.name: pa.Table.from_pylist(
            originals, PROFILE_NAMES.project(["original", "rank", "taxon", "kind"])
        ),
    }


def read_matrix(rows: Rows, column: str = "abundance") -> Matrix:
    """One batch's samples that have any prokaryotes."""
    table = rows.read(["sample_id", "rank", "taxon", column]).combine_chunks()
    samples, ranks, names = (
        table[name].combine_chunks().dictionary_encode() for name in ("sample_id", "rank", "taxon")
    )
    codes = ranks.indices.to_numpy().astype(int) * len(names.dictionary) + names.indices.to_numpy()
    used = np.flatnonzero(np.bincount(codes))
    texts = ranks.dictionary.to_pylist(), names.dictionary.to_pylist()
    found = [(texts[0][c // len(texts[1])], texts[1][c % len(texts[1])]) for c in used.tolist()]
    order = sorted(range(len(found)), key=found.__getitem__)
    columns = np.zeros(codes.max(initial=0) + 1, int)
    columns[used[order]] = np.arange(len(order))
    entries = table[column].to_numpy(), (samples.indices.to_numpy(), columns[codes])
    values = sparse.csr_array(entries, shape=(len(samples.dictionary), len(found)))
    return Matrix(samples.dictionary, sorted(found), values)


def _read(name: str, rename: bool) -> Taxon:
    taxon = parse_taxon(name)
    return taxon if rename else Taxon(taxon.rank, name, PROKARYOTE)


def _repeated(texts: pa.Array, places: NDArray[np.integer]) -> pa.Array:
    distinct = texts.dictionary_encode()
    return pa.DictionaryArray.from_arrays(distinct.indices.take(places), distinct.dictionary)


def _digests(
    samples: Sequence[str], names: Sequence[str], values: sparse.csr_array
) -> NDArray[np.int64]:
    """Of each sample's name, taxa and values, whatever their order. Values are taken as float32."""

    def hashes(texts: Sequence[str]) -> NDArray[np.int64]:
        digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
        return np.frombuffer(b"".join(digests), np.int64)

    terms = (hashes(names) | 1)[values.indices] * values.data.astype(np.float32).view(np.int32)
    sums = np.append(0, np.cumsum(terms ^ terms >> 29))
    return np.asarray(np.diff(sums[values.indptr]) ^ hashes(samples))
