-- The archives' runs that were not taken, with the reason.
CREATE VIEW skipped_runs AS
SELECT cohort, sample_id, run_accession, skipped AS reason, source
FROM archive_runs
WHERE skipped IS NOT NULL;
