"""Views of one snapshot as the tables of a DuckDB file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import duckdb

from lake.errors import InputError, first_few
from lake.jobs.outputs.files import replacing
from lake.store.connection import catalogue, connect, explain, identifier
from lake.store.snapshots import Snapshot

RESULTS = (
    *("samples", "coverage", "clades", "clade_members", "clade_calls", "clade_composition"),
    *("taxa_profiles", "community_types", "branch_events", "gain_loss", "gain_loss_rates"),
    *("rate_comparisons", "rate_associations", "genomes", "domain_counts", "domain_fits"),
    *("model_results", "ordinations", "failures", "runs"),
)


def export_database(snapshot: Snapshot, target: Path, views: Sequence[str]) -> list[str]:
    """The file is replaced only by a whole one."""
    names = list(dict.fromkeys(view.lower() for view in views or RESULTS))
    known = {entry["name"] for entry in catalogue() if entry["kind"] != "macro"}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no view {first_few(unknown)}; `sql --list` shows them")
    with replacing(target) as scratch:
        try:
            with connect(snapshot, names) as connection:
                # The format that every DuckDB since 1.0 opens.
                address = duckdb.ConstantExpression(str(scratch))
                connection.execute(f"ATTACH {address} AS exported (STORAGE_VERSION 'v1.0.0')")
                for name in map(identifier, names):
                    connection.execute(f"CREATE TABLE exported.{name} AS FROM {name}")
        except duckdb.Error as error:
            raise InputError(explain(error)) from error
    return names
