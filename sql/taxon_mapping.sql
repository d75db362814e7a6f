-- What each taxon of a cohort was counted as, its mean abundance, and its names in the files.
CREATE VIEW taxon_mapping AS
WITH sizes AS (
    SELECT cohort, source, count(*) AS samples FROM profiles WHERE n_taxa > 0 GROUP BY ALL
), names AS (
    SELECT cohort, source, rank, taxon, list(DISTINCT original ORDER BY original) AS originals
    FROM profile_names GROUP BY ALL
), matches AS (
    SELECT cohort, source, centroids, rank, taxon, counted_as, rule, unresolved, sum(total) AS total
    FROM taxon_matches
    SEMI JOIN profiles USING (cohort, source, batch) SEMI JOIN centroid_sets USING (centroids)
    GROUP BY ALL
)
SELECT
    cohort, source, centroids, rank, taxon, counted_as, rule <> 'none' AS matched, rule, unresolved,
    total / samples AS mean_abundance, originals
FROM matches
JOIN sizes USING (cohort, source)
JOIN names USING (cohort, source, rank, taxon);

-- Each sample's taxa that the centroids lack.
CREATE VIEW unmatched_taxa AS
SELECT cohort, sample_id, source, centroids, rank, taxon, abundance
FROM profile_taxa
JOIN taxon_matches USING (cohort, source, batch, rank, taxon)
SEMI JOIN centroid_sets USING (centroids)
WHERE rule = 'none';
