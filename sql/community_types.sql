-- One row for each profile and set of centroids. The joins hide what has been replaced.
CREATE VIEW community_types AS
SELECT
    cohort, sample_id, source, centroids, cst, sub_cst, score, margin, matched_fraction,
    CASE WHEN sub_cst IS NULL THEN 'resembles no centroid' END AS reason,
    CASE
        WHEN sub_cst IS NULL THEN NULL
        WHEN unresolved_fraction >= 0.25 THEN 'species are unresolved'
        WHEN matched_fraction < 0.5 THEN 'most of it is in taxa that the centroids lack'
        WHEN score < 0.2 THEN 'hardly resembles its centroid'
    END AS warning,
    shannon, unresolved_fraction, largest_unmatched, similarities
FROM stored_community_types
SEMI JOIN profiles USING (cohort, source, batch, sample_id)
SEMI JOIN centroid_sets USING (centroids, digest)
UNION ALL BY NAME
SELECT
    cohort, sample_id, source, centroids,
    if(
        host_fraction + other_fraction + unclassified_fraction > 0,
        'no reads of prokaryotes', 'no reads'
    ) AS reason
FROM profiles, centroid_sets
WHERE n_taxa = 0;
