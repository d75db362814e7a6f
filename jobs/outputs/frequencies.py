"""Clade calls as PHLAME's frequencies files."""

from __future__ import annotations

import csv
import hashlib
import itertools
from pathlib import Path
from urllib.parse import quote

from lake.errors import InputError
from lake.formats.sheets import inert
from lake.jobs.inputs.names import known_reference
from lake.jobs.selection import rows_of, warn_if_stale
from lake.store.snapshots import Snapshot

_HEADER = ("", "Relative abundance", "DVb", "Probability score")
_NOT_MODELLED = -1.0
_LONGEST_NAME = 200


def export_frequencies(
    snapshot: Snapshot, folder: Path, reference: str | None, cohort: str | None, level: str | None
) -> list[Path]:
    """A level's clades go by their labels, as in PHLAME, and otherwise clades go by their names."""
    reference = known_reference(snapshot, reference)
    labels = None
    if level is not None:
        chosen = rows_of(snapshot, "levels", reference=reference, level=level)
        labels = dict(chosen.project("clade, label").fetchall())
    calls = rows_of(snapshot, "clade_calls", reference=reference, cohort=cohort)
    samples = calls.project("cohort, sample_id").distinct().order("ALL").fetchall()
    paths = {
        (c, s): folder / _file_name(c) / f"{_file_name(s)}_frequencies.csv" for c, s in samples
    }
    warn_if_stale(calls)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is not a folder")

    columns = "cohort, sample_id, clade, abundance, divergence, probability"
    batches = calls.project(columns).order("cohort, sample_id, clade").to_arrow_reader(100_000)
    rows = (row for batch in batches for row in batch.to_pylist())
    for sample, its_rows in itertools.groupby(rows, lambda row: (row["cohort"], row["sample_id"])):
        paths[sample].parent.mkdir(parents=True, exist_ok=True)
        with paths[sample].open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_HEADER)
            for row in its_rows:
                if name := row["clade"] if labels is None else labels.get(row["clade"]):
                    fit = row["divergence"], row["probability"]
                    if row["divergence"] is None:
                        fit = _NOT_MODELLED, fit[1] if row["abundance"] else _NOT_MODELLED
                    writer.writerow([inert(name), row["abundance"], *fit])
    return list(paths.values())


def _file_name(name: str) -> str:
    """
    >>> _file_name("../a b"), _file_name("S1.2")
    ('%2E.%2Fa%20b', 'S1.2')
    """
    quoted = quote(name, safe="")
    if len(quoted) > _LONGEST_NAME:
        return (
            f"{quoted[:_LONGEST_NAME].lstrip('.')}%{hashlib.sha256(name.encode()).hexdigest()[:16]}"
        )
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted
