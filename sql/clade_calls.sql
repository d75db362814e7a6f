-- A call is stale when it comes from earlier barcodes or an earlier pileup, or when it or something
-- that it rests on could not be brought up to date.
CREATE VIEW clade_calls AS
SELECT
    c.cohort, c.sample_id, c.reference, c.clade, coalesce(n.label, c.clade) AS label,
    c.* EXCLUDE (cohort, sample_id, reference, clade, build, pileup),
    c.build IS DISTINCT FROM b.build
        OR c.pileup IS DISTINCT FROM p.pileup
        OR own.failed IS NOT NULL
        OR shared.failed IS NOT NULL AS stale
FROM stored_clade_calls AS c
LEFT JOIN clades AS n USING (reference, clade)
LEFT JOIN builds AS b USING (reference)
LEFT JOIN stored_coverage AS p USING (cohort, sample_id, reference)
LEFT JOIN (
    SELECT DISTINCT cohort, sample_id, reference, true AS failed
    FROM failures
    WHERE stage IN ('pileup', 'call')
) AS own USING (cohort, sample_id, reference)
LEFT JOIN (
    SELECT DISTINCT reference, true AS failed FROM failures WHERE stage IN ('tree', 'barcode')
) AS shared USING (reference);
