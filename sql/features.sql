-- Internal: a setting's value for a reference, or for the lake.
CREATE MACRO setting_for(wanted, owner, usual) AS coalesce(
    (SELECT arg_max(s.value, s.reference)::DOUBLE FROM settings AS s
    WHERE s.name = wanted AND s.reference IN ('', owner)),
    usual
);

-- Internal: the profiles that have enough reads. One of proportions has no count to go by.
CREATE VIEW deep_profiles AS
FROM profiles
WHERE n_taxa > 0 AND coalesce(reads >= (SELECT setting_for('features.min_reads', '', 100)), true);

-- Internal: the taxa that are 0 in a cohort's profiles that lack them. A taxon that the cohort never
-- has is unknown there if it has nothing of that rank, or has that genus at another rank.
CREATE VIEW known_taxa AS
WITH seen AS MATERIALIZED (
    SELECT DISTINCT cohort, source, rank, taxon, split_part(taxon, ' ', 1) AS genus FROM profile_taxa
)
SELECT cohort, source, taxon FROM seen
UNION
SELECT cohort, source, taxon
FROM (
    FROM (SELECT DISTINCT cohort, source, rank FROM seen)
    JOIN (SELECT DISTINCT source, rank, taxon, genus FROM seen) USING (source, rank)
) AS others
ANTI JOIN seen ON seen.cohort = others.cohort AND seen.source = others.source
    AND seen.genus = others.genus AND seen.rank != others.rank;

-- Internal: one type for each sample and set of centroids, from the profile that they fit best.
CREATE VIEW sample_types AS
SELECT cohort, sample_id, centroids, cst, sub_cst, reads
FROM community_types JOIN deep_profiles USING (cohort, sample_id, source)
WHERE sub_cst IS NOT NULL
QUALIFY row_number() OVER (
    PARTITION BY cohort, sample_id, centroids ORDER BY matched_fraction DESC, source
) = 1;

-- Internal: the samples that are in for each source, with their depth or their reads.
CREATE VIEW measured_samples AS
SELECT cohort, sample_id, 'clade' AS measure, reference AS source, depth
FROM stored_coverage
JOIN (
    SELECT reference, setting_for('features.min_depth', g.reference, 3) AS least
    FROM reference_genomes AS g
) USING (reference)
WHERE depth >= least
UNION ALL SELECT cohort, sample_id, 'taxon', source, reads FROM deep_profiles
UNION ALL SELECT cohort, sample_id, 'cst', centroids, reads FROM sample_types;

-- Clades, taxa and community types, with their zeros. A sample that is too shallow has no rows.
CREATE VIEW features AS
SELECT cohort, sample_id, 'clade' AS kind, reference AS source, clade AS feature, abundance AS value
FROM stored_clade_calls
SEMI JOIN (SELECT cohort, sample_id, source AS reference FROM measured_samples WHERE measure = 'clade')
    USING (cohort, sample_id, reference)
UNION ALL
SELECT cohort, sample_id, 'taxon', source, taxon, coalesce(abundance, 0)
FROM deep_profiles
JOIN known_taxa USING (cohort, source)
LEFT JOIN (
    SELECT cohort, sample_id, source, taxon, sum(abundance) AS abundance
    FROM profile_taxa GROUP BY ALL
) USING (cohort, sample_id, source, taxon)
UNION ALL
SELECT cohort, sample_id, 'cst', centroids, name, (cst = name)::DOUBLE
FROM sample_types JOIN (SELECT DISTINCT centroids, cst AS name FROM sample_types) USING (centroids)
UNION ALL
SELECT cohort, sample_id, 'sub_cst', centroids, name, (sub_cst = name)::DOUBLE
FROM sample_types
JOIN (SELECT DISTINCT centroids, sub_cst AS name FROM sample_types) USING (centroids);

-- Internal: whether an abundance counts for prevalence.
CREATE MACRO is_prevalent(abundance) AS
abundance > (SELECT setting_for('features.min_abundance', '', 0.01));
