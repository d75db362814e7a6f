-- Internal: one row a stratum and feature. A score is a mid-rank over n + 1, or else presence.
-- `deviation` is the last group's sum of scores less its expectation, and `variance` is that sum's.
CREATE MACRO stratum_scores(tallied, ranked) AS TABLE
WITH scored AS (
    SELECT *, sum(n) OVER own AS total,
        if(ranked, (
            sum(n) OVER (own ORDER BY y) - (sum(n) OVER (PARTITION BY stratum, source, feature, y) - 1) / 2
        ) / (total + 1), y) AS score
    FROM query_table(tallied) WINDOW own AS (PARTITION BY stratum, source, feature)
),
centred AS (
    SELECT *, score - if(ranked, 0.5, sum(n * y) OVER own / total) AS away
    FROM scored WINDOW own AS (PARTITION BY stratum, source, feature)
),
by_group AS (
    SELECT stratum, source, feature, place, level, sum(n)::DOUBLE AS size, sum(samples) AS samples,
        sum(n * away) AS deviation, sum(n * away * away) AS squares, sum(n * y) AS present,
        min(y) AS lowest, max(y) AS highest
    FROM centred GROUP BY ALL
),
by_stratum AS (
    SELECT stratum, source, feature, sum(size) AS n, sum(samples) AS samples, count(*) AS groups,
        arg_min(level, place) AS first_level, arg_max(level, place) AS last_level,
        arg_min(size, place) AS first_size, arg_max(size, place) AS last_size,
        arg_min(present, place) AS first_present, arg_max(present, place) AS last_present,
        arg_max(deviation, place) AS deviation, sum(deviation * deviation / size) AS explained,
        if(min(lowest) < max(highest) AND count(*) > 1, sum(squares) / (sum(size) - 1), NULL)
            AS spread,
        list({'place': place, 'size': size, 'deviation': deviation}) AS cells
    FROM by_group GROUP BY ALL
)
SELECT *, explained / spread AS statistic, spread * first_size * last_size / n AS variance
FROM by_stratum;

-- Internal: the rows of the cohorts, and one for all, by Cochran, Mantel and Haenszel's test.
-- Its effect is a ratio of sums. With one cohort that tells anything, it is that cohort's test.
CREATE MACRO stratified(tallied, strata) AS TABLE
WITH group_levels AS (
    SELECT source, feature, count(DISTINCT place) AS all_groups, arg_min(level, place) AS versus,
        arg_max(level, place) AS level, count(DISTINCT cohort) AS n_cohorts,
        count(DISTINCT cohort) FILTER (its_groups > 1) AS n_varying
    FROM (
        SELECT *, count(*) OVER (PARTITION BY cohort, source, feature) AS its_groups
        FROM (SELECT DISTINCT cohort, source, feature, place, level FROM query_table(tallied))
    )
    GROUP BY ALL
),
sums AS (
    SELECT source, feature, sum(n) AS n, sum(samples) AS samples, count(spread) AS telling,
        sum(deviation) FILTER (spread > 0) ** 2 / sum(variance) AS of_two,
        list({'spread': spread, 'cells': cells}) FILTER (spread > 0) AS parts,
        sum(statistic) AS apart, sum(groups - 1) FILTER (spread > 0) AS freedom_apart,
        sum(above) FILTER (spread > 0) / sum(below) FILTER (spread > 0) AS effect,
        coalesce(min(p_value) FILTER (spread > 0), min(p_value)) AS own_p_value,
        coalesce(min(test) FILTER (spread > 0), min(test)) AS own_test,
        sum(n * of_many) FILTER (spread > 0) / sum(n) FILTER (spread > 0) AS mean_effect
    FROM query_table(strata) GROUP BY ALL
),
together AS (
    SELECT *, if(all_groups = 2, [of_two, 1], stratified_chi2(if(all_groups > 2, parts, NULL))) AS pooled
    FROM sums JOIN group_levels USING (source, feature)
)
SELECT NULL::VARCHAR AS cohort, source, feature, n::BIGINT AS n,
    nullif(if(all_groups = 2, effect, mean_effect), 'NaN') AS effect,
    if(telling > 1, chi2_tail(pooled[1], pooled[2]), own_p_value) AS p_value,
    samples::BIGINT AS n_samples, if(telling > 1, 'stratified', own_test) AS test,
    if(all_groups = 2, level, NULL) AS level, if(all_groups = 2, versus, NULL) AS versus,
    all_groups AS n_groups, n_cohorts,
    if(telling > 1, chi2_tail(greatest(apart - pooled[1], 0), freedom_apart - pooled[2]), NULL)
        AS heterogeneity_p,
    test_note(p_value, all_groups > 1, n_cohorts, n_varying) AS note
FROM together
UNION ALL
SELECT stratum, source, feature, n, nullif(effect, 'NaN'), p_value, samples, test,
    if(groups = 2, last_level, NULL), if(groups = 2, first_level, NULL), groups, 1, NULL,
    test_note(p_value, groups > 1, 1, 1)
FROM query_table(strata) WHERE stratum != '';

-- (kind, variable): abundance between groups, by Mann-Whitney or Kruskal-Wallis.
CREATE MACRO rank_test(kind, variable, among := 'samples', baseline := NULL, stratify := true) AS TABLE
WITH rank_tallies AS MATERIALIZED (FROM tallies(kind, variable, among, baseline, stratify, false)),
rank_strata AS MATERIALIZED (
    SELECT *, 2 * deviation AS above, first_size * last_size / (n + 1) AS below,
        statistic / (n - 1) AS of_many, if(groups = 2, above / below, of_many) AS effect,
        chi2_tail(
            if(groups = 2, greatest(abs(deviation) - 0.5 / (n + 1), 0) ** 2 / variance, statistic),
            groups - 1
        ) AS p_value,
        CASE WHEN groups = 2 THEN 'Mann-Whitney' WHEN groups > 2 THEN 'Kruskal-Wallis' END AS test
    FROM stratum_scores('rank_tallies', true)
),
rank_tests AS (FROM stratified('rank_tallies', 'rank_strata')),
rank_cautions AS (FROM cautions('rank_tallies', false))
FROM corrected('rank_tests', 'rank_cautions');

-- Internal: the part of a hypergeometric log-probability that varies with k.
CREATE MACRO table_weight(k, size, present, n) AS
-lgamma(k + 1) - lgamma(size - k + 1) - lgamma(present - k + 1) - lgamma(n - size - present + k + 1);

-- Internal: the chance of a 2 by 2 table with these margins that is no likelier than the one seen.
CREATE MACRO fisher_p(seen, size, present, n) AS least(1, list_sum(list_transform(
    list_filter(
        list_transform(
            range(greatest(size + present - n, 0)::BIGINT, least(size, present)::BIGINT + 1),
            lambda k: table_weight(k, size, present, n)
        ),
        lambda weight: weight <= table_weight(seen, size, present, n) + 1e-8
    ),
    lambda weight: exp(weight - table_weight(0, size, 0, n) - table_weight(0, present, 0, n) - lgamma(n + 1))
)));

-- (kind, variable): prevalence between groups, by Fisher's exact test or chi-squared.
CREATE MACRO prevalence_test(
    kind, variable, among := 'samples', baseline := NULL, stratify := true
) AS TABLE
WITH presence_tallies AS MATERIALIZED (
    FROM tallies(kind, variable, among, baseline, stratify, true)
),
presence_strata AS MATERIALIZED (
    SELECT *, last_present * (first_size - first_present) / n AS above,
        first_present * (last_size - last_present) / n AS below,
        sqrt(statistic / (n - 1)) AS of_many, if(groups = 2, above / below, of_many) AS effect,
        if(
            groups = 2 AND spread > 0,
            fisher_p(last_present, last_size, first_present + last_present, n),
            chi2_tail(statistic * n / (n - 1), groups - 1)
        ) AS p_value,
        CASE WHEN groups = 2 THEN 'Fisher' WHEN groups > 2 THEN 'chi-squared' END AS test
    FROM stratum_scores('presence_tallies', false)
),
presence_tests AS (FROM stratified('presence_tallies', 'presence_strata')),
presence_cautions AS (FROM cautions('presence_tallies', true))
FROM corrected('presence_tests', 'presence_cautions');

-- (kind, variable): the whole distribution between two groups, by Kolmogorov-Smirnov.
CREATE MACRO ks_test(kind, variable, among := 'samples', stratify := true) AS TABLE
WITH ks_tallies AS MATERIALIZED (FROM tallies(kind, variable, among, NULL, stratify, false)),
sided AS (
    SELECT *, place = min(place) OVER own AS is_first FROM ks_tallies
    WINDOW own AS (PARTITION BY stratum, source, feature)
),
gaps AS (
    SELECT *, sum(n * is_first::INT) OVER own AS first_size, sum(n) OVER own AS total,
        sum(n * is_first::INT) OVER (own ORDER BY y) / first_size
            - sum(n * (NOT is_first)::INT) OVER (own ORDER BY y) / (total - first_size) AS gap
    FROM sided WINDOW own AS (PARTITION BY stratum, source, feature)
),
ks_strata AS (
    SELECT stratum, source, feature, any_value(first_size * (total - first_size) / total) AS weight,
        if(count(DISTINCT place) = 2, max(abs(gap)), NULL) AS gap,
        if(count(DISTINCT place) = 2, list({'y': y, 'n': n, 'is_first': is_first}), NULL) AS cells
    FROM gaps GROUP BY ALL
),
own AS MATERIALIZED (SELECT * EXCLUDE (cells), ks_chance(cells) AS chance FROM ks_strata),
found AS (
    SELECT stratum AS cohort, source, feature, gap, chance, 1 AS telling FROM own WHERE stratum != ''
    UNION ALL
    -- Fisher's combination of the cohorts.
    SELECT NULL, source, feature, sum(gap * weight) / sum(weight) FILTER (gap IS NOT NULL),
        chi2_tail(-2 * sum(if(chance = 0, '-inf', ln(nullif(chance, 0)))), 2 * count(chance)),
        count(chance)
    FROM own GROUP BY source, feature
),
ks_tests AS (
    SELECT r.* EXCLUDE (q_value, bonferroni, n_subjects, detection_limit) REPLACE (
        if(n_groups = 2, gap, NULL) AS effect, if(n_groups = 2, chance, NULL) AS p_value,
        if(telling > 1, 'stratified', 'Kolmogorov-Smirnov') AS test,
        if(n_groups > 2, 'the test takes two groups', note) AS note
    )
    FROM rank_test(kind, variable, among := among, stratify := stratify) AS r
    JOIN found AS f ON r.cohort IS NOT DISTINCT FROM f.cohort
        AND r.source = f.source AND r.feature = f.feature
),
ks_cautions AS (SELECT * REPLACE (NULL::DOUBLE AS bound) FROM cautions('ks_tallies', false))
FROM corrected('ks_tests', 'ks_cautions');

-- (variable): each clade's confident divergences between two groups, by Kolmogorov-Smirnov.
CREATE MACRO divergence_test(variable, among := 'samples', stratify := true) AS TABLE
FROM ks_test('divergence', variable, among := among, stratify := stratify);

-- (kind): abundance between community types, by Kruskal-Wallis.
CREATE MACRO type_test(kind, centroid_set := NULL, among := 'samples', stratify := true) AS TABLE
WITH samples_with_a_type AS (
    SELECT cohort, sample_id, t.cst
    FROM query_table(among) LEFT JOIN (
        FROM sample_types AS t WHERE t.centroids = coalesce(centroid_set, t.centroids)
    ) AS t USING (cohort, sample_id)
    WHERE (
        SELECT if(
            count(*) FILTER (c.centroids = coalesce(centroid_set, c.centroids)) = 1, true,
            error(coalesce(
                'give centroid_set := one of ' || string_agg(c.centroids, ', '),
                'the lake has no centroids'
            ))
        )
        FROM centroid_sets AS c
    )
)
FROM rank_test(kind, 'cst', among := 'samples_with_a_type', stratify := stratify);
