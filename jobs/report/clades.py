"""The panels on coverage, and on clades and their novel relatives."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from lake.jobs.report.panels import MOST_OF_A_KIND, Panel, Rows, Scope, grid, literal
from lake.plots.composition import draw_composition
from lake.plots.overviews import draw_coverage, draw_divergences


def coverage(scope: Scope) -> Iterator[Panel]:
    yield Panel(
        "Depth of each reference",
        "Tests of association take only the samples that are deep enough. Up to "
        f"{MOST_OF_A_KIND} references get figures, the deepest first.",
        f"""
        select reference, count(*) as samples,
            depth_needed, count(*) filter (depth >= depth_needed) as deep_enough,
            median(depth) as median_depth, max(depth) as greatest_depth,
            sum(reads_kept) / nullif(sum(reads_total), 0) as share_of_reads
        from (select *, setting_for('features.min_depth', c.reference, 3) as depth_needed
            from coverage c)
        {scope.where()}
        group by reference, depth_needed order by sum(depth) desc, reference
        """,
    )
    for reference in _references(scope):
        yield Panel(
            f"Coverage of {reference}",
            "The line is the breadth that evenly spread reads give. A sample far below it has "
            "reads of only a part of the reference, which are often another species'.",
            f"""
            select cohort, sample_id, depth, breadth from coverage
            {scope.where(reference=reference)} and depth > 0
            order by cohort, sample_id
            """,
            _draw_coverage,
            tabulated=False,
        )


def clades(scope: Scope) -> Iterator[Panel]:
    for reference in _references(scope):
        yield Panel(
            f"Composition of {reference}",
            "Each sample is divided among the main clades. Unclassified is what none of them "
            "accounts for, such as novel strains. Samples with too few reads are left out.",
            f"""
            select cohort, sample_id, label, clade, abundance from clade_composition
            {scope.where(reference=reference, level="default")} and abundance is not null
            order by label, cohort, sample_id
            """,
            _draw_composition,
            tabulated=False,
        )
        yield Panel(
            f"Main clades of {reference}",
            "Prevalence and abundance are in the samples that are deep enough.",
            f"""
            select label, isolates, such_as, samples, prevalence, mean_abundance
            from levels
            left join (
                select reference, clade, count(*) as isolates,
                    array_to_string(min(genome, 3), ', ') as such_as
                from clade_members group by all
            ) using (reference, clade)
            left join (
                select source as reference, feature as clade, count(*) as samples,
                    avg(is_prevalent(value)::int) as prevalence, avg(value) as mean_abundance
                from features {scope.where(kind="clade")} group by all
            ) using (reference, clade)
            where reference = {literal(reference)} and level = 'default'
            order by prevalence desc, label
            """,
        )
        yield Panel(
            f"Novelty in {reference}",
            "A point is a sample's strain, where its divergence is sure: 0 has all of the clade's "
            "markers, and 1 has none. Points that gather away from 0 suggest an uncultured clade.",
            f"""
            select label, divergence, novel_abundance > 0 as novel from clade_divergences
            {scope.where(reference=reference)} and (status = 'present' or novel_abundance > 0)
            order by label, cohort, sample_id
            """,
            _draw_divergences,
            tabulated=False,
        )
    yield Panel(
        "Likely uncultured clades",
        "Novel relatives that three subjects or more have at one divergence.",
        f"""
        select reference, label as relative_of, divergence, subjects, cohorts, mean_abundance
        from novel_clades where {scope.pooled}
        order by subjects desc, reference, label, divergence
        """,
    )
    yield Panel(
        "Samples with a novel strain",
        "Those that have most of one are the best to culture it from.",
        f"""
        select cohort, sample_id, reference, label as relative_of, novel_abundance, divergence
        from culture_candidates {scope.where()}
        order by novel_abundance desc, cohort, sample_id, reference, label limit 10
        """,
    )


def _references(scope: Scope) -> list[str]:
    return scope.names(
        f"select reference from coverage {scope.where()} group by reference "
        f"order by sum(depth) desc, reference limit {MOST_OF_A_KIND}"
    )


def _draw_coverage(rows: Rows) -> Figure:
    depths, breadths = np.array([(row["depth"], row["breadth"]) for row in rows]).T
    return draw_coverage(depths, breadths, [row["cohort"] for row in rows])


def _draw_composition(rows: Rows) -> Figure:
    classified = [
        row | {"sample": (row["cohort"], row["sample_id"])} for row in rows if row["clade"]
    ]
    return draw_composition(*grid(classified, "sample", "label", "abundance"), "")


def _draw_divergences(rows: Rows) -> Figure:
    labels, divergences, novel = (
        np.array([row[name] for row in rows]) for name in ("label", "divergence", "novel")
    )
    return draw_divergences(labels.tolist(), divergences, novel)
