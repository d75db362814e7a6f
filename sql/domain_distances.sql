-- Each genome's mu, sigma and density of domains. One with a reason to be left out has no distances.
CREATE VIEW domain_points AS
SELECT
    genome, library, species, origin, mu, sigma, s.n_domains / length AS density,
    CASE
        WHEN f.digest IS DISTINCT FROM s.digest THEN 'it is not fitted yet'
        WHEN status != 'ok' THEN 'its fit has the status ' || status
        WHEN length IS NULL THEN 'it has no length'
    END AS left_out
FROM domain_sets AS s
JOIN genomes USING (genome)
LEFT JOIN (FROM domain_fits WHERE model = 'poisson_lognormal') AS f USING (genome, library);

-- Internal: a measure that does not vary adds no distance.
CREATE MACRO standard_score(value, mean, deviation, lowest, highest) AS
if(lowest = highest, 0, (value - mean) / deviation);

-- The measures, standardised within each library among the genomes that the table `among` names.
CREATE MACRO domain_space(among := 'genomes') AS TABLE
SELECT genome, library, species, [
    standard_score(mu, avg(mu) OVER own, stddev(mu) OVER own, min(mu) OVER own, max(mu) OVER own),
    standard_score(
        sigma, avg(sigma) OVER own, stddev(sigma) OVER own, min(sigma) OVER own, max(sigma) OVER own
    ),
    standard_score(
        density, avg(density) OVER own, stddev(density) OVER own,
        min(density) OVER own, max(density) OVER own
    )
]::DOUBLE[3] AS point
FROM domain_points
WHERE left_out IS NULL AND genome IN (SELECT chosen.genome FROM query_table(among) AS chosen)
WINDOW own AS (PARTITION BY library);

-- The RSA distance of every ordered pair of genomes.
CREATE MACRO domain_distances(among := 'genomes') AS TABLE
WITH space AS MATERIALIZED (FROM domain_space(among := among))
SELECT library, a.genome, b.genome AS other, array_distance(a.point, b.point) AS distance
FROM space AS a JOIN space AS b USING (library)
WHERE a.genome != b.genome;

-- (k := 1): each genome's nearest, by the RSA distance.
CREATE MACRO domain_neighbours(k := 1, among := 'genomes') AS TABLE
SELECT library, genome, nearest.other, nearest.distance, rank
FROM (
    SELECT library, genome, unnest(closest) AS nearest, generate_subscripts(closest, 1) AS rank
    FROM (
        SELECT library, genome, min_by({'other': other, 'distance': distance}, distance, k) AS closest
        FROM domain_distances(among := among) GROUP BY ALL
    )
);

-- How far each genome is from the median of its species, against the median of that distance.
CREATE MACRO domain_outliers(threshold := 5, among := 'genomes') AS TABLE
WITH apart AS (
    SELECT library, species, genome, count(*) OVER own AS n_genomes, array_distance(point, [
        median(point[1]) OVER own, median(point[2]) OVER own, median(point[3]) OVER own
    ]::DOUBLE[3]) AS distance
    FROM domain_space(among := among)
    WHERE species IS NOT NULL
    WINDOW own AS (PARTITION BY library, species)
)
SELECT *, distance / nullif(median(distance) OVER own, 0) AS score,
    distance > threshold * median(distance) OVER own AS outlier
FROM apart
WHERE n_genomes >= 5
WINDOW own AS (PARTITION BY library, species);
