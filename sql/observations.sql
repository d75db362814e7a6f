-- Internal: the deepest sample of each subject, of those in `among` that have the variable.
CREATE MACRO chosen_samples(wanted, variable, among) AS TABLE
SELECT cohort, sample_id, source, x, depth, count(*) OVER own AS repeats
FROM (
    SELECT s.cohort, s.sample_id, s.subject, if(
        count(DISTINCT s[variable]) > 1,
        error('`among` has several values of ' || variable || ' for the sample ' || s.sample_id),
        any_value(s[variable])
    ) AS x
    -- A column of `among` takes the place of the samples' own.
    FROM (FROM query_table(among) JOIN samples USING (cohort, sample_id)) AS s
    GROUP BY s.cohort, s.sample_id, s.subject
)
JOIN measured_samples AS m USING (cohort, sample_id)
WHERE x IS NOT NULL AND measure = CASE
    WHEN wanted IN ('clade', 'divergence') THEN 'clade'
    WHEN wanted IN ('cst', 'sub_cst') THEN 'cst'
    WHEN wanted = 'taxon' THEN 'taxon'
    ELSE error('unknown kind ' || wanted || '; use clade, taxon, cst, sub_cst or divergence')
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

-- Internal: where profiles' reads go with the variable, deep ones would seem to have more of every
-- rare taxon. So there an abundance counts as 0 below five reads of a shallow profile. The test is
-- of the reads' ranks against `place`: Spearman's if it is ordered, and else Kruskal and Wallis's.
CREATE MACRO detection_limits(placed, is_ordered) AS TABLE
SELECT stratum, source, least(5 / quantile_cont(depth, 0.1), 0.01) AS detection_limit
FROM (
    SELECT *, avg(u) OVER (PARTITION BY stratum, source, place) AS group_mean
    FROM (
        SELECT stratum, source, place, depth,
            rank() OVER (own ORDER BY depth) - rank() OVER (own ORDER BY depth DESC) AS u,
            rank() OVER (own ORDER BY place) - rank() OVER (own ORDER BY place DESC) AS v
        FROM query_table(placed) WHERE of_taxa AND depth IS NOT NULL
        WINDOW own AS (PARTITION BY stratum, source)
    )
)
GROUP BY stratum, source
HAVING chi2_tail(
    (count(*) - 1) * if(is_ordered, corr(u, v) ** 2, var_pop(group_mean) / var_pop(u)),
    if(is_ordered, 1, count(DISTINCT place) - 1)
) < 0.05;

-- Internal: how many subjects of each group have each value. Groups are numbered from the baseline.
CREATE MACRO tallies(wanted, variable, among, baseline, stratify, as_presence) AS TABLE
WITH tallied_samples AS MATERIALIZED (
    SELECT *, lower(x::VARCHAR) AS spelt FROM chosen_samples(wanted, variable, among)
),
tallied_groups AS (
    SELECT spelt, min(x::VARCHAR) AS level, row_number() OVER (
        ORDER BY spelt IS DISTINCT FROM lower(baseline::VARCHAR),
            spelt NOT IN ('control', 'healthy', 'normal', 'placebo'), min(x)
    ) AS place, typeof(min(x)) IN ('BIGINT', 'INTEGER', 'DOUBLE') AS is_number
    FROM tallied_samples GROUP BY spelt
),
placed_samples AS MATERIALIZED (
    SELECT *, if(stratify, cohort, '') AS stratum, wanted = 'taxon' AND NOT as_presence AS of_taxa
    FROM tallied_samples JOIN tallied_groups USING (spelt)
    WHERE CASE
        WHEN is_number AND place > 12 THEN error(
            variable || ' has over 12 numbers, too many for groups. Use correlation_test, or '
            || 'give `among` a table that makes groups of it'
        )
        WHEN lower(baseline::VARCHAR) != spelt AND place = 1
            THEN error('no chosen sample has the baseline ' || baseline::VARCHAR)
        WHEN as_presence AND wanted = 'divergence' THEN error('a divergence has no prevalence')
        ELSE true
    END
),
counted AS (
    SELECT stratum, cohort, source, feature, place, detection_limit,
        if(as_presence, is_prevalent(value)::DOUBLE, if(value < detection_limit, 0, value)) AS y,
        count(*) AS n, sum(repeats) AS samples
    FROM values_of(wanted)
    JOIN (
        FROM placed_samples LEFT JOIN detection_limits('placed_samples', false) USING (stratum, source)
    ) USING (cohort, sample_id, source)
    GROUP BY ALL
)
FROM counted JOIN (SELECT place, level FROM tallied_groups) USING (place);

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
