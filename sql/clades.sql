-- A clade's label is the name that a user gave it, or else its label in a level, or its own name.
-- No two clades of a reference have the same one.
CREATE VIEW clades AS
WITH unambiguous AS (
    FROM stored_levels AS l
    ANTI JOIN stored_clades AS c ON (c.reference, c.clade) = (l.reference, l.label)
    QUALIFY level = '' OR count(DISTINCT l.clade) OVER (PARTITION BY l.reference, label) = 1
)
SELECT reference, clade, coalesce(l.label, clade) AS label, c.* EXCLUDE (reference, clade)
FROM stored_clades AS c
LEFT JOIN (
    SELECT reference, clade, arg_min(label, level) AS label FROM unambiguous GROUP BY ALL
) AS l USING (reference, clade);

-- A level is stale when it no longer fits the clades. It then lacks any clade that is gone.
CREATE VIEW levels AS
SELECT
    l.reference, l.level, if(l.label = l.clade, c.label, l.label) AS label, l.clade,
    bool_or(c.clade IS NULL OR f.unit IS NOT NULL) OVER (PARTITION BY l.reference, l.level) AS stale
FROM stored_levels AS l
LEFT JOIN clades AS c USING (reference, clade)
LEFT JOIN failures AS f
    ON f.stage = 'level' AND f.reference = l.reference AND url_decode(split_part(f.unit, '/', 2)) = l.level
WHERE l.level != ''
QUALIFY c.clade IS NOT NULL;
