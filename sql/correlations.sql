-- (kind, variable): abundance against a number, by Spearman's correlation.
CREATE MACRO correlation_test(kind, variable, among := 'samples', stratify := true) AS TABLE
WITH numbered_samples AS MATERIALIZED (
    SELECT * EXCLUDE (x), as_number(x, variable) AS place, if(stratify, cohort, '') AS stratum,
        kind = 'taxon' AS of_taxa
    FROM chosen_samples(kind, variable, among)
),
pairs AS MATERIALIZED (
    SELECT stratum, cohort, source, feature, if(value < detection_limit, 0, value) AS y, place AS x,
        detection_limit, count(*) AS n, sum(repeats) AS samples
    FROM values_of(kind)
    JOIN (
        FROM numbered_samples
        LEFT JOIN detection_limits('numbered_samples', true) USING (stratum, source)
    ) USING (cohort, sample_id, source)
    GROUP BY ALL
),
-- A number that is mostly at its least, as a rare feature is, makes a small group of the rest.
split_pairs AS (
    SELECT *, x > lowest AS place
    FROM pairs JOIN (
        SELECT stratum, source, min(place) AS lowest FROM numbered_samples GROUP BY ALL
    ) USING (stratum, source)
),
correlation_cautions AS (FROM cautions('split_pairs', false)),
-- Twice each mid-rank's distance from the middle, which is a whole number.
ranked AS (
    SELECT *,
        (sum(n) OVER (own ORDER BY x) - sum(n) OVER (own ORDER BY x DESC))::DOUBLE AS u,
        (sum(n) OVER (own ORDER BY y) - sum(n) OVER (own ORDER BY y DESC))::DOUBLE AS v
    FROM pairs WINDOW own AS (PARTITION BY stratum, source, feature)
),
correlations AS MATERIALIZED (
    SELECT *, t_tail(effect * sqrt((n - 2) / (1 - least(effect * effect, 1))), n - 2) AS p_value
    FROM (
        SELECT stratum, source, feature, sum(n)::BIGINT AS n, sum(samples)::BIGINT AS samples,
            sum(n * u * v) / nullif(sqrt(sum(n * u * u) * sum(n * v * v)), 0) AS effect,
            min(x) < max(x) AS varies
        FROM ranked GROUP BY ALL
    )
),
ranges AS (
    SELECT source, feature, count(*) AS n_cohorts, min(lowest) < max(highest) AS varies,
        count(*) FILTER (lowest < highest) AS n_varying
    FROM (SELECT source, feature, cohort, min(x) AS lowest, max(x) AS highest FROM pairs GROUP BY ALL)
    GROUP BY ALL
),
-- By chance, a correlation has a variance of 1 / (n - 1), whatever the ties.
together AS (
    SELECT source, feature, sum(n)::BIGINT AS subjects, sum(samples)::BIGINT AS samples,
        count(effect) AS telling, sum(n - 1) FILTER (effect IS NOT NULL) AS weight,
        sum((n - 1) * effect) / weight AS pooled, sum((n - 1) * effect * effect) AS apart,
        min(p_value) AS own_p_value
    FROM correlations GROUP BY source, feature
),
correlation_tests AS (
    SELECT NULL::VARCHAR AS cohort, source, feature, subjects AS n, pooled AS effect,
        if(telling > 1, chi2_tail(weight * pooled * pooled, 1), own_p_value) AS p_value,
        samples AS n_samples, if(telling > 1, 'stratified', 'Spearman') AS test, n_cohorts,
        chi2_tail(greatest(apart - weight * pooled * pooled, 0), telling - 1) AS heterogeneity_p,
        test_note(p_value, varies, n_cohorts, n_varying) AS note
    FROM together JOIN ranges USING (source, feature)
    UNION ALL
    SELECT stratum, source, feature, n, effect, p_value, samples, 'Spearman', 1, NULL,
        test_note(p_value, varies, 1, 1)
    FROM correlations WHERE stratum != ''
)
FROM corrected('correlation_tests', 'correlation_cautions');

-- (kind, other_kind, other_feature): abundance against one other feature, by Spearman's correlation.
CREATE MACRO feature_test(
    kind, other_kind, other_feature, other_source := NULL, among := 'samples', stratify := true
) AS TABLE
WITH other_feature_values AS MATERIALIZED (
    SELECT f.cohort, f.sample_id, f.source, f.value FROM features AS f
    WHERE f.kind = other_kind AND f.feature = other_feature
        AND (other_source IS NULL OR f.source = other_source)
),
samples_with_other_feature AS (
    SELECT cohort, sample_id, o.value AS other_value
    FROM query_table(among) LEFT JOIN other_feature_values AS o USING (cohort, sample_id)
    WHERE (
        SELECT CASE count(DISTINCT source)
            WHEN 1 THEN true
            WHEN 0 THEN error('the view `features` has no ' || other_kind || ' ' || other_feature)
            ELSE error('give other_source := one of ' || string_agg(DISTINCT source, ', '))
        END
        FROM other_feature_values
    )
)
FROM correlation_test(kind, 'other_value', among := 'samples_with_other_feature', stratify := stratify);
