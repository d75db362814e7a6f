-- A clade is stored as '' for a whole tree, because a key has no nulls.
CREATE VIEW gain_loss AS
SELECT * REPLACE (nullif(clade, '') AS clade) FROM stored_gain_loss;

CREATE VIEW gain_loss_rates AS
SELECT * REPLACE (nullif(clade, '') AS clade) FROM stored_gain_loss_rates;
