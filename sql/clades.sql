-- A clade's label is the name that a user gave it, or else its label in a level, or its own name.
CREATE VIEW clades AS
SELECT c.reference, c.clade, coalesce(l.label, c.clade) AS label, c.* EXCLUDE (reference, clade)
FROM stored_clades AS c
LEFT JOIN (
    SELECT reference, clade, arg_min(label, level) AS label
    FROM stored_levels
    WHERE label != clade
    GROUP BY ALL
) AS l USING (reference, clade);

CREATE VIEW levels AS
SELECT l.reference, l.level, if(l.label = l.clade, c.label, l.label) AS label, l.clade
FROM stored_levels AS l
JOIN clades AS c USING (reference, clade)
WHERE l.level != '';
