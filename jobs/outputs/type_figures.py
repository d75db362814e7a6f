"""Gathering what each figure of community types shows."""

from __future__ import annotations

import duckdb
import numpy as np
from matplotlib.figure import Figure

from lake.errors import InputError
from lake.formats.centroids import Centroids
from lake.jobs.outputs.type_files import chosen_centroids
from lake.jobs.selection import rows_of
from lake.plots.community_types import QUANTILES, draw_compositions, draw_scores
from lake.store.snapshots import Snapshot

_COMPOSITIONS = """
    SELECT cohort, source, centroids, sub_cst, counted_as, sum(abundance) AS total
    FROM profile_taxa
    JOIN taxon_matches USING (cohort, source, batch, rank, taxon)
    JOIN stored_community_types USING (cohort, source, batch, centroids, sample_id)
    WHERE sub_cst IS NOT NULL GROUP BY ALL
"""


def scores_figure(
    snapshot: Snapshot, name: str | None, cohort: str | None, source: str | None
) -> Figure:
    name, centroids, rows = _typed(snapshot, name, cohort, source)
    summary = rows.aggregate(f"sub_cst, count(*), quantile_cont(score, {list(QUANTILES)})")
    found = {sub_cst: (size, quantiles) for sub_cst, size, quantiles in summary.fetchall()}
    return draw_scores(
        {its: found[its] for its in centroids.types if its in found}, _title(name, cohort)
    )


def types_figure(
    snapshot: Snapshot, name: str | None, cohort: str | None, source: str | None
) -> Figure:
    name, centroids, rows = _typed(snapshot, name, cohort, source)
    sizes = dict(rows.aggregate("sub_cst, count(*)").fetchall())
    sums = rows_of(snapshot, f"({_COMPOSITIONS})", centroids=name, cohort=cohort, source=source)
    totals = sums.aggregate("sub_cst, counted_as, sum(total)").fetchall()
    types = {its: row for row, its in enumerate(t for t in centroids.types if t in sizes)}
    taxa = {taxon: place for place, taxon in enumerate(sorted({taxon for _, taxon, _ in totals}))}
    shares = np.zeros((len(types), len(taxa)))
    for sub_cst, taxon, total in totals:
        shares[types[sub_cst], taxa[taxon]] = total / sizes[sub_cst]
    return draw_compositions(
        {its: sizes[its] for its in types}, list(taxa), shares, _title(name, cohort)
    )


def _title(name: str, cohort: str | None) -> str:
    return f"{cohort or 'All cohorts'}, by {name}"


def _typed(
    snapshot: Snapshot, name: str | None, cohort: str | None, source: str | None
) -> tuple[str, Centroids, duckdb.DuckDBPyRelation]:
    name, centroids = chosen_centroids(snapshot, name)
    rows = rows_of(snapshot, "community_types", centroids=name, cohort=cohort, source=source)
    rows = rows.filter("sub_cst IS NOT NULL")
    found = {sub_cst for (sub_cst,) in rows.project("sub_cst").distinct().fetchall()}
    if not found or not found <= set(centroids.types):
        raise InputError(f"no sample has a type of {name!r}; `status` shows what is pending")
    return name, centroids, rows
