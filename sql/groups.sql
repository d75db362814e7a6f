-- Each reference's share of its group, by the depth that imported genes do not inflate. It is null
-- without reads, and for a sample that lacks a pileup on any of the group, as a BAM can.
CREATE VIEW group_coverage AS
SELECT
    v.cohort, v.sample_id, r.reference_group, v.reference, v.typical_depth,
    sum(v.typical_depth) OVER sample AS group_depth,
    CASE WHEN count(*) OVER sample = r.members
        THEN v.typical_depth / nullif(sum(v.typical_depth) OVER sample, 0)
    END AS reference_share,
    bool_or(v.stale) OVER sample AS stale
FROM coverage AS v
JOIN (
    SELECT reference, reference_group, count(*) OVER (PARTITION BY reference_group) AS members
    FROM reference_genomes
    WHERE reference_group IS NOT NULL
) AS r USING (reference)
WINDOW sample AS (PARTITION BY v.cohort, v.sample_id, r.reference_group);

-- Each clade's share of its reference's whole group.
CREATE VIEW group_calls AS
SELECT
    cohort, sample_id, g.reference_group, reference, c.clade, c.label, c.status, c.abundance,
    c.abundance * g.reference_share AS share,
    c.novel_abundance * g.reference_share AS novel_share,
    g.reference_share, g.group_depth, c.stale OR g.stale AS stale
FROM clade_calls AS c
JOIN group_coverage AS g USING (cohort, sample_id, reference);
