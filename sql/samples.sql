-- One row a sample, with a typed column for each metadata heading in the lake.
CREATE VIEW samples AS
SELECT *
FROM stored_samples
LEFT JOIN metadata_by_column USING (cohort, sample_id);
