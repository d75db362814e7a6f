"""What a lake holds, and what a refresh would do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lake.jobs.engine.planner import LakeState, Plan, preview
from lake.jobs.engine.stage import Stage
from lake.jobs.type_messages import ask_for_centroids
from lake.store.connection import query
from lake.store.schemas import FAILURES
from lake.store.snapshots import Snapshot

_REFERENCES = """
    SELECT
        reference,
        reference_group AS "group",
        (SELECT sum(length)::BIGINT FROM contigs c WHERE c.reference = r.reference) AS length,
        (SELECT count(*) FROM isolates i WHERE i.reference = r.reference) AS isolates,
        (SELECT n_genomes FROM builds b WHERE b.reference = r.reference) AS used,
        (SELECT count(*) FROM stored_clades c WHERE c.reference = r.reference) AS clades
    FROM reference_genomes r ORDER BY reference
"""
_COHORTS = """
    SELECT cohort, count(*) FILTER (kind = 1) AS samples, count(*) FILTER (kind = 2) AS sources,
        count(*) FILTER (kind = 3) AS "skipped runs"
    FROM (
        SELECT cohort, 1 AS kind FROM stored_samples
        UNION ALL SELECT cohort, 2 FROM sources
        UNION ALL SELECT cohort, 3 FROM skipped_runs
    )
    GROUP BY ALL ORDER BY ALL
"""
_PROFILES = """
    SELECT cohort, source, count(*) AS profiles, avg(host_fraction) AS host,
        avg(other_fraction) AS "other non-prokaryote", avg(unclassified_fraction) AS unclassified
    FROM profiles GROUP BY ALL ORDER BY ALL
"""
_PANGENOMES = """
    SELECT pangenome, n_genes AS genes, g.n_genomes AS tips, rate, rate_low AS low,
        rate_high AS high, coalesce(g.units, p.units) AS "in", if(stale, 'stale', status) AS status,
        few_genomes AS "few genomes"
    FROM pangenomes AS p LEFT JOIN (FROM gain_loss WHERE clade IS NULL) AS g USING (pangenome)
    ORDER BY ALL
"""
_LIBRARIES = """
    SELECT library, count(*) AS genomes, count(*) FILTER (left_out IS NULL) AS "with distances"
    FROM domain_points GROUP BY ALL ORDER BY ALL
"""
_LEFT_OUT = """
    SELECT reference, genome, reason FROM isolate_quality
    WHERE NOT included AND NOT outgroup AND represented_by IS NULL ORDER BY ALL
"""


@dataclass(frozen=True)
class StageStatus:
    stage: str
    current: int
    """Units that are up to date."""
    pending: int
    """Units that a refresh would attempt. The next two counts are among them."""
    stale: int
    """Pending units with an earlier result, which stays until it can be replaced."""
    failed: int
    held: int
    """Units that have failed for good, and so are not pending."""
    read_bytes: int
    """Bytes of reads that the pending units would fetch."""


@dataclass(frozen=True)
class Status:
    references: list[dict[str, Any]]
    cohorts: list[dict[str, Any]]
    stages: list[StageStatus]
    left_out: list[dict[str, Any]]
    failures: list[dict[str, Any]]
    profiles: list[dict[str, Any]]
    centroids: list[dict[str, Any]]
    type_warnings: list[dict[str, Any]]
    pangenomes: list[dict[str, Any]]
    libraries: list[dict[str, Any]]


def stage_statuses(plans: Iterable[Plan]) -> list[StageStatus]:
    return [
        StageStatus(
            plan.stage.name,
            current=plan.current,
            pending=len(plan.jobs),
            stale=sum(job.name in plan.stored for job in plan.jobs),
            failed=sum(job.name in plan.failed for job in plan.jobs),
            held=len(plan.held),
            read_bytes=plan.read_bytes,
        )
        for plan in plans
    ]


def status(snapshot: Snapshot, stages: Sequence[Stage]) -> Status:
    ask_for_centroids(snapshot)
    return Status(
        query(snapshot, _REFERENCES).to_dicts(),
        query(snapshot, _COHORTS).to_dicts(),
        stage_statuses(preview(LakeState(snapshot), stages)),
        query(snapshot, _LEFT_OUT).to_dicts(),
        snapshot.read(FAILURES).select(["stage", "unit", "permanent", "error"]).to_pylist(),
        query(snapshot, _PROFILES).to_dicts(),
        query(snapshot, "SELECT centroids, origin FROM centroid_sets ORDER BY ALL").to_dicts(),
        query(snapshot, "FROM type_warnings ORDER BY ALL").to_dicts(),
        query(snapshot, _PANGENOMES).to_dicts(),
        query(snapshot, _LIBRARIES).to_dicts(),
    )
