"""Lakes with made-up clade calls and metadata, for the tests and the benchmark of associations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

import lake
from lake.jobs.api import Lake
from lake.kernels.sequences import Reals
from lake.store.commits import Change, commit
from lake.store.location import Location
from lake.store.schemas import CLADE_CALLS, CLADES, COVERAGE, LEVELS, REFERENCE_GENOMES
from lake.store.snapshots import Store
from lake.store.tables import Table


def lake_of_calls(
    folder: Path,
    cohorts: Sequence[str],
    metadata: Mapping[str, Any],
    depths: Reals,
    abundances: Reals,
) -> Lake:
    """Samples are s0, s1 and so on, and the columns of `abundances` are the clades c0, c1..."""
    opened, (count, clades) = lake.open(folder / "lake"), abundances.shape
    keys = pa.table({"cohort": list(cohorts), "sample_id": [f"s{n}" for n in range(count)]})
    sheet = pa.table({"sample_id": keys["sample_id"], **metadata})
    for cohort in dict.fromkeys(cohorts):
        csv.write_csv(sheet.filter(np.array(cohorts) == cohort), folder / "sheet.csv")
        opened.add_metadata(cohort, folder / "sheet.csv")
    names, each = (
        pa.array([f"c{n}" for n in range(clades)]),
        keys.take(np.repeat(np.arange(count), clades)),
    )
    calls = {
        "clade": names.take(np.tile(np.arange(clades), count)),
        "abundance": abundances.ravel(),
    }
    calls |= {
        "status": np.where(calls["abundance"], "present", "absent"),
        "divergence": calls["abundance"],
        "divergence_high": np.where(calls["abundance"], 0, 1.0),
    }
    changes = [
        _change(REFERENCE_GENOMES, pa.table({"reference": ["sp"]}), {}),
        _change(
            LEVELS, pa.table({"clade": names, "label": names}), {"level": ["default"] * clades}
        ),
        _change(CLADES, pa.table({"clade": names}), {}),
        _change(COVERAGE, keys, {"depth": depths, "breadth": -np.expm1(-depths)}),
        _change(CLADE_CALLS, each, calls),
    ]
    commit(Store(Location.parse(opened.uri)), "made up", lambda _: changes)
    return opened


def _change(table: Table, rows: pa.Table, more: Mapping[str, Any]) -> Change:
    """Any other column gets a constant."""
    columns = {
        field.name: pa.repeat("sp" if field.type == pa.string() else 0, len(rows))
        for field in table.schema
    }
    columns |= dict(zip(rows.column_names, rows.columns, strict=True)) | dict(more)
    return Change(table, rows=table.conform(pa.table(columns)))
