-- A call is stale when it comes from earlier barcodes or an earlier pileup, or when it or something
-- that it rests on could not be brought up to date.
CREATE VIEW clade_calls AS
SELECT
    c.* EXCLUDE (build, pileup),
    c.build IS DISTINCT FROM t.build
        OR c.pileup IS DISTINCT FROM p.pileup
        OR own.failed IS NOT NULL
        OR shared.failed IS NOT NULL AS stale
FROM stored_clade_calls AS c
LEFT JOIN trees AS t USING (reference)
LEFT JOIN stored_coverage AS p USING (cohort, sample_id, reference)
LEFT JOIN (
    SELECT DISTINCT cohort, sample_id, reference, true AS failed
    FROM failures
    WHERE stage IN ('pileup', 'call')
) AS own USING (cohort, sample_id, reference)
LEFT JOIN (
    SELECT reference, true AS failed FROM failures WHERE stage = 'barcode'
) AS shared USING (reference);
