-- Each sample's clades of each level, and a row for the rest. A sample whose reads say nothing of
-- any of them has no composition. The published model calls clades one by one, so its abundances
-- can pass 1, and are then scaled down as in the paper.
CREATE VIEW clade_composition AS
WITH calls AS (
    SELECT
        c.cohort, c.sample_id, c.reference, l.level, l.label, c.clade, c.status,
        c.stale OR l.stale AS stale,
        CASE WHEN bool_or(c.status != 'low_coverage') OVER sample
            THEN c.abundance / greatest(sum(c.abundance) OVER sample, 1)
        END AS abundance
    FROM clade_calls AS c
    JOIN levels AS l USING (reference, clade)
    WINDOW sample AS (PARTITION BY c.cohort, c.sample_id, c.reference, l.level)
),
with_rest AS (
    FROM calls
    UNION ALL BY NAME
    SELECT
        cohort, sample_id, reference, level, 'unclassified' AS label, bool_or(stale) AS stale,
        abs(round(1 - sum(abundance), 8)) AS abundance
    FROM calls
    GROUP BY cohort, sample_id, reference, level
)
SELECT cohort, sample_id, reference, level, label, clade, status, abundance, v.depth, w.stale
FROM with_rest AS w
JOIN stored_coverage AS v USING (cohort, sample_id, reference);
