CREATE VIEW domain_counts AS
FROM given_counts UNION ALL FROM found_counts;

CREATE VIEW domain_sets AS
FROM given_sets UNION ALL FROM found_sets;
