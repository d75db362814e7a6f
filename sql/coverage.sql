-- A row is stale when its reads changed and the pileup could not be made again.
CREATE VIEW coverage AS
SELECT c.* EXCLUDE (pileup), f.unit IS NOT NULL AS stale
FROM stored_coverage AS c
LEFT JOIN (SELECT * FROM failures WHERE stage = 'pileup') AS f
    USING (cohort, sample_id, reference);
