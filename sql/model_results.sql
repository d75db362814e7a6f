-- Each term of each model. q_value is Benjamini and Hochberg's, over its features.
CREATE VIEW model_results AS
WITH ranked AS (
    SELECT *, p_value * count(p_value) OVER own / count(p_value) OVER (own ORDER BY p_value) AS scaled
    FROM model_terms WINDOW own AS (PARTITION BY model, term, level, baseline)
)
SELECT
    * EXCLUDE (part, scaled) REPLACE (
        nullif(source, '') AS source, nullif(feature, '') AS feature, nullif(level, '') AS level
    ),
    if(p_value IS NULL, NULL, min(scaled) OVER (PARTITION BY model, term, level, baseline ORDER BY p_value DESC))
        AS q_value,
    model IN (SELECT url_decode(split_part(unit, '/', 1)) FROM failures WHERE stage = 'model') AS stale
FROM ranked;

-- Each sample's first principal coordinates, in each PERMANOVA model.
CREATE VIEW ordinations AS
SELECT * EXCLUDE (part) FROM stored_ordinations;
