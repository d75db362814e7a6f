-- What each taxon of a cohort was counted as, its mean abundance, and its names in the files.
CREATE VIEW taxon_mapping AS
WITH sizes AS (
    SELECT cohort, source, count(*) AS samples FROM profiles WHERE n_taxa > 0 GROUP BY ALL
), names AS (
    SELECT cohort, source, rank, taxon, list(DISTINCT original ORDER BY original) AS originals
    FROM profile_names GROUP BY ALL
), matches AS (
    SELECT cohort, source, centroids, rank, taxon, counted_as, rule, unresolved, sum(total) AS total
    FROM taxon_matches SEMI JOIN profiles USING (cohort, source, batch) GROUP BY ALL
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
WHERE rule = 'none';

-- Why a cohort's types may be wrong, where its profiles as a whole show it.
CREATE VIEW type_warnings AS
WITH cohorts AS (
    SELECT cohort, source, centroids,
        list(counted_as) AS taxa,
        coalesce(sum(mean_abundance) FILTER (matched), 0) AS share,
        list(taxon ORDER BY mean_abundance DESC, taxon) FILTER (NOT matched)[:3] AS others
    FROM taxon_mapping GROUP BY ALL
), defining AS (
    SELECT centroids, sub_cst, arg_max(taxon, abundance) AS taxon
    FROM centroids GROUP BY ALL HAVING max(abundance) >= 0.3
)
SELECT cohort, source, centroids, printf(
    '%.0f%% of the reads are %s of no species, so species are unresolved and the types that they '
    || 'define are unreliable', 100 * sum(mean_abundance), taxon
) AS warning
FROM taxon_mapping WHERE unresolved
GROUP BY cohort, source, centroids, taxon HAVING sum(mean_abundance) >= 0.05
UNION ALL
SELECT cohort, source, centroids, printf(
    'only %.0f%% of the reads are of taxa that the centroids have. The largest others are %s; '
    || '`add synonyms` can map them', 100 * share, array_to_string(others, ', ')
)
FROM cohorts WHERE share < 0.9
UNION ALL
SELECT cohort, source, centroids, printf(
    'no sample has %s, so %s can hardly be found. If it has another name%s, types are wrong',
    taxon, string_agg(sub_cst, ' and ' ORDER BY sub_cst),
    if(taxon ILIKE 'gardnerella%', ', as in GTDB''s Bifidobacterium', '')
)
FROM cohorts JOIN defining USING (centroids)
SEMI JOIN (SELECT cohort, source FROM profiles GROUP BY ALL HAVING count(*) >= 10)
    USING (cohort, source)
WHERE NOT list_contains(taxa, taxon)
GROUP BY cohort, source, centroids, taxon;
