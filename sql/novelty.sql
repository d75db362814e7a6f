-- Confident divergences, as in the paper: an interval narrower than 0.2, whatever the status.
CREATE VIEW clade_divergences AS
SELECT
    cohort, sample_id, s.subject, reference, c.clade, c.label, c.status,
    c.divergence, c.divergence_low, c.divergence_high, c.novel_abundance, v.depth, c.stale
FROM clade_calls AS c
JOIN stored_coverage AS v USING (cohort, sample_id, reference)
JOIN stored_samples AS s USING (cohort, sample_id)
WHERE c.divergence_high - c.divergence_low < 0.2;

-- Peaks among the novel relatives of a clade, in each cohort and, where cohort is null, in all.
-- A peak gathers the estimates within 0.05, is the highest within 0.1, and needs three hosts, so
-- that one host's strain, sampled many times, is not taken for a clade.
CREATE VIEW novel_clades AS
WITH estimates AS (
    SELECT *, unnest([cohort, NULL]) AS scope, round(divergence * 100)::INT AS percent
    FROM clade_divergences
    WHERE novel_abundance > 0
),
windows AS (
    SELECT
        scope, reference, clade, label, percent + shift AS centre,
        median(divergence) AS divergence,
        count(*) AS samples,
        count(DISTINCT (cohort, subject IS NULL, coalesce(subject, sample_id))) AS subjects,
        count(DISTINCT cohort) AS cohorts,
        avg(novel_abundance) AS mean_abundance,
        -- Of windows with as many hosts, the one that has its estimates nearest to its middle.
        row(subjects, -avg(shift * shift), percent + shift) AS height
    FROM estimates, range(-5, 6) AS shifts(shift)
    GROUP BY scope, reference, clade, label, centre
)
SELECT scope AS cohort, reference, clade, label, divergence, samples, subjects, cohorts, mean_abundance
FROM windows
QUALIFY subjects >= 3 AND height = max(height) OVER (
    PARTITION BY scope, reference, clade ORDER BY centre RANGE BETWEEN 10 PRECEDING AND 10 FOLLOWING
);

-- Samples with a confidently novel strain, best first: the likelier a colony of the species is to
-- be that strain, the better. Each has the peak that its strain belongs to, if there is one.
CREATE VIEW culture_candidates AS
SELECT
    rank() OVER (PARTITION BY d.cohort, d.reference ORDER BY d.novel_abundance DESC) AS rank,
    d.cohort, d.sample_id, d.subject, d.reference, d.clade, d.label,
    d.novel_abundance, d.divergence, d.depth, p.subjects AS peak_subjects, d.stale
FROM clade_divergences AS d
LEFT JOIN novel_clades AS p
    ON p.cohort IS NULL AND (p.reference, p.clade) = (d.reference, d.clade)
    AND abs(p.divergence - d.divergence) <= 0.05
WHERE d.novel_abundance > 0
QUALIFY row_number() OVER (
    PARTITION BY d.cohort, d.sample_id, d.reference, d.clade ORDER BY p.subjects DESC
) = 1;
