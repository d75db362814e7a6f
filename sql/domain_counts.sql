-- Each genome's count of each family of domains, given or found.
CREATE VIEW domain_counts AS
FROM given_counts UNION ALL FROM found_counts;

-- Those counts in sum, and where they came from.
CREATE VIEW domain_sets AS
FROM given_sets UNION ALL FROM found_sets;
