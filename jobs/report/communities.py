"""The panels on community types."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from lake.jobs.report.panels import MOST_OF_A_KIND, Panel, Rows, Scope, grid
from lake.plots.community_types import QUANTILES, draw_compositions, draw_scores
from lake.plots.overviews import draw_bars


def community_types(scope: Scope) -> Iterator[Panel]:
    yield Panel(
        "Doubts about the types",
        "Read these before the figures.",
        f"""
        from type_warnings
        {scope.where()}
        order by all
        """,
    )
    sets = f"select centroids from centroid_sets order by centroids limit {MOST_OF_A_KIND}"
    for name in scope.names(sets):
        own = scope.where(centroids=name)
        yield Panel(
            f"Types by {name}",
            "Each cohort's profiles, by their broad type.",
            f"""
            select cohort, source, coalesce(cst, 'no type') as type, count(*) as profiles
            from community_types {own}
            group by cohort, source, cst order by cst nulls last, cohort, source
            """,
            _draw_types,
            tabulated=False,
        )
        yield Panel(
            f"Taxa of each type by {name}",
            "The mean composition of each type's profiles, in the lake's own names of taxa.",
            f"""
            with typed as (
                select cohort, sample_id, source, sub_cst,
                    count(*) over (partition by sub_cst) as profiles
                from community_types {own} and sub_cst is not null
            )
            select sub_cst, profiles, taxon, sum(abundance) / profiles as share
            from typed join taxa_profiles using (cohort, sample_id, source)
            group by sub_cst, profiles, taxon order by sub_cst, taxon
            """,
            _draw_taxa,
            tabulated=False,
        )
        yield Panel(
            f"Scores by {name}",
            "How like its centroid each type's profiles are, from 0 to 1.",
            f"""
            select sub_cst, count(*) as profiles, quantile_cont(score, {list(QUANTILES)}) as scores
            from community_types {own} and sub_cst is not null
            group by sub_cst order by sub_cst
            """,
            _draw_scores,
            tabulated=False,
        )


def _draw_types(rows: Rows) -> Figure:
    named = [row | {"group": f"{row['cohort']}, {row['source']}"} for row in rows]
    groups, types, counts = grid(named, "group", "type", "profiles")
    totals = counts.sum(axis=1)
    order = np.argsort(-totals, kind="stable")
    names = [f"{groups[place]} ({totals[place]:,.0f})" for place in order]
    return draw_bars(names, types, (counts / totals[:, None])[order], "Share of the profiles")


def _draw_taxa(rows: Rows) -> Figure:
    _, taxa, shares = grid(rows, "sub_cst", "taxon", "share")
    return draw_compositions({row["sub_cst"]: row["profiles"] for row in rows}, taxa, shares, "")


def _draw_scores(rows: Rows) -> Figure:
    return draw_scores({row["sub_cst"]: (row["profiles"], row["scores"]) for row in rows}, "")
