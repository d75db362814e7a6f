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
), scores AS (
    SELECT cohort, source, centroids, count(*) AS samples, median(score) AS typical,
        count(*) FILTER (score < 0.2) AS unlike
    FROM stored_community_types SEMI JOIN cohorts USING (cohort, source, centroids) GROUP BY ALL
)
SELECT cohort, source, centroids, printf(
    'its samples hardly resemble these centroids, with a median score of %.2f. If they are of '
    || 'another body site, `train` makes centroids for it', typical
) AS warning
FROM scores WHERE typical < 0.2
UNION ALL
SELECT cohort, source, centroids, printf(
    '%d of its %d samples hardly resemble their centroid, with a score under 0.2', unlike, samples
)
FROM scores WHERE typical >= 0.2 AND unlike >= 0.1 * samples
UNION ALL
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
    CASE
        WHEN taxon ILIKE 'gardnerella%' THEN ', as in GTDB''s Bifidobacterium'
        WHEN taxon ILIKE '%mulieris' THEN ', as in an older database''s L. jensenii'
        ELSE ''
    END
)
FROM cohorts JOIN defining USING (centroids) JOIN scores USING (cohort, source, centroids)
WHERE NOT list_contains(taxa, taxon) AND samples >= 10 AND typical >= 0.2
GROUP BY cohort, source, centroids, taxon;
