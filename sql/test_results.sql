-- Internal: what qualifies the tests of some tallies. A few carriers of a rare feature in a small
-- group get far too small an asymptotic p-value. Their number is a sum of independent trials, so
-- the binomial with its mean bounds its tail (Hoeffding), and `bound` corrects that for the groups.
CREATE MACRO cautions(tallied, either_way) AS TABLE
WITH by_group AS (
    SELECT stratum, source, feature, place, sum(n) AS size, sum(n * (y > 0)::INT) AS carriers,
        max(detection_limit) AS detection_limit
    FROM query_table(tallied) GROUP BY ALL
),
by_stratum AS (
    SELECT *, sum(size) OVER own AS total,
        if(either_way AND 2 * sum(carriers) OVER own > total, size - carriers, carriers) AS rare
    FROM by_group WINDOW own AS (PARTITION BY stratum, source, feature)
),
by_scope AS (
    SELECT cohort, source, feature, place, max(detection_limit) AS detection_limit,
        sum(rare) AS seen, sum(size * trials / total) AS expected, sum(trials) AS trials,
        sum(size) / sum(total) < 0.25 AND sum(trials) / sum(total) < 0.25 AS is_sparse
    FROM (
        SELECT *, sum(rare) OVER (PARTITION BY stratum, source, feature) AS trials
        FROM by_stratum
    ), unnest([stratum, NULL]) AS scopes(cohort)
    GROUP BY cohort, source, feature, place
)
SELECT cohort, source, feature, max(detection_limit) AS detection_limit, if(
    bool_or(is_sparse AND expected < least(5, seen)),
    least(count(*) * min(binomial_tail(seen, trials, expected / trials)), 1), NULL
) AS bound
FROM by_scope GROUP BY cohort, source, feature;

-- Internal: why a result has no p-value, or is not to be read at its face.
CREATE MACRO test_note(p_value, varies, n_cohorts, n_varying) AS CASE
    WHEN NOT varies THEN 'the variable does not vary'
    WHEN n_varying = 0
        THEN 'the variable is constant within each cohort, so it cannot be told from a study effect'
    WHEN p_value IS NULL THEN 'the feature does not vary, or there are too few subjects'
    WHEN n_varying < n_cohorts
        THEN format('the variable varies in only {} of the {} cohorts', n_varying, n_cohorts)
END;

-- Internal: a table of tests with their cautions, and with Benjamini and Hochberg's and
-- Bonferroni's corrections by cohort.
CREATE MACRO corrected(tests, cautioned) AS TABLE
WITH bounded AS (
    SELECT t.* REPLACE (
        if(too_small, bound, p_value) AS p_value, if(too_small, 'binomial bound', test) AS test
    ), detection_limit
    FROM query_table(tests) AS t
    LEFT JOIN query_table(cautioned) AS c
        ON t.cohort IS NOT DISTINCT FROM c.cohort AND t.source = c.source AND t.feature = c.feature,
    LATERAL (SELECT test != 'Fisher' AND p_value < least(0.01, coalesce(bound / 5, 0)) AS too_small)
)
SELECT
    cohort, source, feature, n::BIGINT AS n, effect, p_value,
    if(p_value IS NULL, NULL, min(scaled) OVER (PARTITION BY cohort ORDER BY p_value DESC))
        AS q_value,
    if(p_value IS NULL, NULL, least(p_value * tested, 1)) AS bonferroni,
    n::BIGINT AS n_subjects, n_samples::BIGINT AS n_samples,
    * EXCLUDE (cohort, source, feature, n, effect, p_value, n_samples, scaled, tested)
FROM (
    SELECT *, count(p_value) OVER own AS tested,
        p_value * tested / count(p_value) OVER (own ORDER BY p_value) AS scaled
    FROM bounded WINDOW own AS (PARTITION BY cohort)
)
ORDER BY cohort NULLS FIRST, p_value, source, feature;
