-- Each profile's taxa. Abundances sum to 1: each read is at the lowest rank that it reached, and only there.
CREATE VIEW taxa_profiles AS
SELECT cohort, sample_id, source, rank, taxon, abundance, amount
FROM profile_taxa;
