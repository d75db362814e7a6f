-- Internal: those whose results are stale.
CREATE VIEW failed_pangenomes AS
SELECT DISTINCT url_decode(split_part(unit, '/', 1)) AS pangenome
FROM failures WHERE stage IN ('ancestry', 'branch', 'rate');

-- A clade is stored as '' for a whole tree, because a key has no nulls.
CREATE VIEW gain_loss AS
SELECT * REPLACE (nullif(clade, '') AS clade), pangenome IN (FROM failed_pangenomes) AS stale
FROM stored_gain_loss;

CREATE VIEW gain_loss_rates AS
SELECT * REPLACE (nullif(clade, '') AS clade), pangenome IN (FROM failed_pangenomes) AS stale
FROM stored_gain_loss_rates;
