"""BIOM tables, in version 1 (JSON) and version 2 (HDF5)."""

from __future__ import annotations

import io
import json
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lake.errors import InputError

HDF5_START = b"\x89HDF"


class Biom(NamedTuple):
    samples: list[str]
    features: list[str]
    lineages: list[str] | None
    values: sparse.csr_array
    """[samples, features]"""


def parse_biom(uri: str, content: bytes) -> Biom:
    try:
        table = _from_hdf5(content) if content.startswith(HDF5_START) else _from_json(content)
        table.values.check_format()
    except (KeyError, IndexError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{uri}: truncated, or not a BIOM table ({error})") from error
    if not (np.isfinite(table.values.data) & (table.values.data >= 0)).all():
        raise InputError(f"{uri}: has negative or missing values, which are no abundances")
    table.values.eliminate_zeros()
    return table


def _from_hdf5(content: bytes) -> Biom:
    import h5py

    with h5py.File(io.BytesIO(content)) as file:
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


def _from_json(content: bytes) -> Biom:
    table = json.loads(content)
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
