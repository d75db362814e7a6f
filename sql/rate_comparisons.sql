-- Internal: those whose results are stale.
CREATE VIEW failed_comparisons AS
SELECT DISTINCT url_decode(split_part(unit, '/', 1)) AS comparison
FROM failures WHERE stage IN ('pair', 'covariate');

-- q_value is Benjamini and Hochberg's, over the pairs of one comparison. A result is stale if its
-- comparison has failed since.
CREATE VIEW rate_comparisons AS
WITH ranked AS (
    SELECT *, p_value * count(p_value) OVER pairs / count(p_value) OVER (pairs ORDER BY p_value) AS scaled
    FROM stored_rate_comparisons
    WINDOW pairs AS (PARTITION BY comparison, term)
)
SELECT
    * EXCLUDE (scaled) REPLACE (nullif(clade_a, '') AS clade_a, nullif(clade_b, '') AS clade_b),
    if(p_value IS NULL, NULL, min(scaled) OVER (PARTITION BY comparison, term ORDER BY p_value DESC)) AS q_value,
    comparison IN (FROM failed_comparisons) AS stale
FROM ranked;

CREATE VIEW rate_associations AS
SELECT * REPLACE (nullif(level, '') AS level), comparison IN (FROM failed_comparisons) AS stale
FROM stored_rate_associations;
