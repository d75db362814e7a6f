"""The panels on what a lake holds, and on what failed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from lake.jobs.report.panels import Panel, Rows, Scope
from lake.plots.overviews import draw_bars


def contents(scope: Scope) -> Iterator[Panel]:
    yield Panel(
        "Cohorts",
        "A sample without a subject counts as its own.",
        f"""
        select cohort, count(*) as samples,
            count(distinct subject) + count(*) - count(subject) as subjects,
            count(piled) as with_pileups, count(profiled) as with_profiles, count(failed) as failed
        from stored_samples
        left join (select distinct cohort, sample_id, 1 as piled from coverage)
            using (cohort, sample_id)
        left join (select distinct cohort, sample_id, 1 as profiled from profiles)
            using (cohort, sample_id)
        left join (select distinct cohort, sample_id, 1 as failed from failures)
            using (cohort, sample_id)
        {scope.where()}
        group by cohort order by samples desc, cohort
        """,
        _draw_cohorts,
    )
    yield Panel(
        "References",
        "The species whose clades are called.",
        """
        select reference,
            (select sum(length) from contigs c where c.reference = r.reference) as bases,
            (select count(*) from isolates i where i.reference = r.reference) as isolates,
            (select count(*) from clades c where c.reference = r.reference) as clades
        from reference_genomes r order by reference
        """,
    )
    yield Panel(
        "Latest refreshes",
        "Of the whole lake.",
        """
        select run, strftime(started_at::timestamp, '%Y-%m-%d %H:%M') as started, status,
            units_done, units_failed, round(cpu_seconds)::bigint as cpu_seconds
        from runs order by run desc limit 3
        """,
    )


def problems(scope: Scope) -> Iterator[Panel]:
    yield Panel(
        "Failures",
        "A failed unit keeps any earlier result, which the figures below then use.",
        f"""
        select stage, unit, permanent, error from failures
        {scope.where()}
        order by stage, unit
        """,
    )
    yield Panel(
        "Runs that were skipped",
        "Their archive lists them, and they are of no use here.",
        f"""
        select cohort, reason, count(*) as runs from skipped_runs
        {scope.where()}
        group by all order by runs desc, cohort, reason
        """,
    )
    yield Panel(
        "Isolates that were left out",
        "No clade rests on these.",
        """
        select reference, genome, reason from isolate_quality
        where not included and not outgroup and represented_by is null order by all
        """,
    )


def _draw_cohorts(rows: Rows) -> Figure:
    counts = np.array([(row["samples"] - row["failed"], row["failed"]) for row in rows], float)
    names = [row["cohort"] for row in rows]
    return draw_bars(names, ["no failure", "a failure"], counts, "Samples")
