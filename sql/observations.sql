-- Internal: the deepest sample of each subject, of those in `among` that have the variable.
CREATE MACRO chosen_samples(wanted, variable, among) AS TABLE
SELECT cohort, sample_id, source, x, count(*) OVER own AS repeats
FROM (
    SELECT DISTINCT s.cohort, s.sample_id, s.subject, s[variable] AS x
    -- A column of `among` takes the place of the samples' own.
    FROM (FROM query_table(among) JOIN samples USING (cohort, sample_id)) AS s
)
JOIN measured_samples AS m USING (cohort, sample_id)
WHERE x IS NOT NULL AND measure = CASE
    WHEN wanted IN ('clade', 'divergence') THEN 'clade'
    WHEN wanted IN ('cst', 'sub_cst') THEN 'cst'
    WHEN wanted = 'taxon' THEN 'taxon'
    ELSE error(wanted || ' is no kind; they are clade, taxon, cst, sub_cst and divergence')
END
WINDOW own AS (PARTITION BY source, cohort, subject, if(subject IS NULL, sample_id, NULL))
QUALIFY row_number() OVER (own ORDER BY depth DESC NULLS LAST, sample_id) = 1;

-- Internal: the values that are tested. No column in a macro may be named like a caller's parameter.
CREATE MACRO values_of(wanted) AS TABLE
SELECT * EXCLUDE (its_kind) FROM (SELECT * RENAME (kind AS its_kind) FROM features)
WHERE its_kind = wanted
UNION ALL
SELECT cohort, sample_id, reference, clade, divergence FROM clade_divergences
WHERE wanted = 'divergence';

-- Internal: how many subjects of each group have each value. Groups are numbered from the baseline.
CREATE MACRO tallies(wanted, variable, among, baseline, stratify, as_presence) AS TABLE
WITH chosen AS MATERIALIZED (FROM chosen_samples(wanted, variable, among)),
groups AS (
    SELECT lower(x::VARCHAR) AS spelt, min(x::VARCHAR) AS level, row_number() OVER (
        ORDER BY lower(x::VARCHAR) IS DISTINCT FROM lower(baseline::VARCHAR), min(x)
    ) AS place
    FROM chosen GROUP BY lower(x::VARCHAR)
),
counted AS (
    SELECT cohort, source, feature, if(as_presence, is_prevalent(value)::DOUBLE, value) AS y, place,
        count(*) AS n, sum(repeats) AS samples
    FROM values_of(wanted)
    JOIN (FROM chosen JOIN groups ON spelt = lower(x::VARCHAR)) USING (cohort, sample_id, source)
    GROUP BY ALL
)
SELECT if(stratify, cohort, '') AS stratum, *
FROM counted JOIN (SELECT place, level FROM groups) USING (place)
WHERE baseline IS NULL OR if(
    lower(baseline::VARCHAR) IN (SELECT spelt FROM groups), true,
    error('no chosen sample has the baseline ' || baseline::VARCHAR)
);

-- Internal: a number, a truth value or a date as a number. Any other cell stops the query.
CREATE MACRO as_number(x, variable) AS coalesce(
    try_cast(x::VARCHAR AS DOUBLE),
    CASE typeof(x)
        WHEN 'BOOLEAN' THEN (x::VARCHAR = 'true')::DOUBLE
        WHEN 'DATE' THEN epoch(try_cast(x::VARCHAR AS DATE))
        ELSE error(
            variable || ' has ''' || x::VARCHAR || ''', which is no number. Mend the sheet and add '
            || 'it again, or give `among` a table that converts it or leaves it out'
        )
    END
);

-- Internal: why a result has no p-value, or is not to be read at its face.
CREATE MACRO test_note(p_value, varies, varies_in_a_cohort) AS CASE
    WHEN NOT varies THEN 'the variable does not vary'
    WHEN NOT varies_in_a_cohort
        THEN 'the variable is constant within each cohort, so it cannot be told from a study effect'
    WHEN p_value IS NULL THEN 'the feature does not vary, or there are too few subjects'
END;

-- Internal: a table of tests with Benjamini and Hochberg's and Bonferroni's corrections, by cohort.
CREATE MACRO corrected(tests) AS TABLE
SELECT
    cohort, source, feature, n, effect, p_value,
    if(p_value IS NULL, NULL, min(scaled) OVER (PARTITION BY cohort ORDER BY p_value DESC))
        AS q_value,
    if(p_value IS NULL, NULL, least(p_value * tested, 1)) AS bonferroni,
    n AS n_subjects, * EXCLUDE (cohort, source, feature, n, effect, p_value, scaled, tested)
FROM (
    SELECT *, count(p_value) OVER own AS tested,
        p_value * tested / count(p_value) OVER (own ORDER BY p_value) AS scaled
    FROM query_table(tests) WINDOW own AS (PARTITION BY cohort)
)
ORDER BY cohort NULLS FIRST, p_value, source, feature;

-- (kind, variable): each feature's prevalence and abundance in each group, by cohort and in all.
CREATE MACRO prevalence_by(kind, variable, among := 'samples') AS TABLE
SELECT cohort, source, feature, min(x) AS level, count(*) AS n_subjects,
    sum(repeats)::BIGINT AS n_samples, avg(present::INT) AS prevalence,
    avg(value) AS mean_abundance, median(value) AS median_abundance
FROM (
    SELECT *, lower(x::VARCHAR) AS spelt, is_prevalent(value) AS present
    FROM values_of(kind) JOIN chosen_samples(kind, variable, among) USING (cohort, sample_id, source)
)
GROUP BY source, feature, spelt, ROLLUP (cohort)
ORDER BY cohort NULLS FIRST, source, feature, level;
