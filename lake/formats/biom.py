"""BIOM tables, in version 1 (JSON) and version 2 (HDF5)."""

from __future__ import annotations

import io
import json
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lake.errors import InputError
from lake.formats import texts

HDF5_START = b"\x89HDF"
MAX_BYTES = 10**9
"""Of a BIOM file or a QIIME 2 artifact, which are read whole."""


class Biom(NamedTuple):
    samples: list[str]
    features: list[str]
    lineages: list[str] | None
    values: sparse.csr_array
    """[samples, features]"""


def parse_biom(uri: str, content: bytes) -> Biom:
    try:
        if content.startswith(HDF5_START):
            table = _from_hdf5(uri, content)
        else:
            table = _from_json("".join(texts.decode(uri, [content])))
        table.values.check_format()
    except RecursionError:
        raise InputError(f"{uri}: is nested hundreds of levels deep, as no BIOM table is") from None
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{uri}: truncated, or not a BIOM table ({error})") from error
    if not (np.isfinite(table.values.data) & (table.values.data >= 0)).all():
        raise InputError(f"{uri}: has negative or missing values, which are no abundances")
    table.values.eliminate_zeros()
    return table


def check_size(uri: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{uri}: unpacks to more than the limit of {MAX_BYTES // 10**6:,} MB")


def _from_hdf5(uri: str, content: bytes) -> Biom:
    import h5py

    with h5py.File(io.BytesIO(content)) as file:
        # HDF5 compresses its arrays, and stores nothing of those that were never written.
        file.visititems(lambda _, item: check_size(uri, getattr(item, "nbytes", 0)))
        samples, features = (
            list(file[f"{axis}/ids"].asstr("utf-8")) for axis in ("sample", "observation")
        )
        data, indices, starts = (
            file[f"sample/matrix/{name}"][:] for name in ("data", "indices", "indptr")
        )
        ranks = file.get("observation/metadata/taxonomy")
        lineages = None if ranks is None else list(map(_joined, ranks.asstr("utf-8")[:].tolist()))
    values = sparse.csr_array((data.astype(float), indices, starts), (len(samples), len(features)))
    return Biom(samples, features, lineages, values)


def _from_json(text: str) -> Biom:
    table = json.loads(text)
    samples, features = ([str(its["id"]) for its in table[axis]] for axis in ("columns", "rows"))
    ranks = [(row.get("metadata") or {}).get("taxonomy") for row in table["rows"]]
    data, shape = np.array(table["data"], float), (len(features), len(samples))
    if table["matrix_type"] == "sparse":
        rows, columns, amounts = data.reshape(-1, 3).T
        values = sparse.csr_array((amounts, (rows.astype(int), columns.astype(int))), shape)
    else:
        values = sparse.csr_array(data.reshape(shape))
    lineages = list(map(_joined, ranks)) if any(ranks) else None
    return Biom(samples, features, lineages, values.T.tocsr())


def _joined(ranks: Any) -> str:
    return ranks if isinstance(ranks, str) else ";".join(ranks or ()).rstrip(";")
