-- A sheet's length comes before that of the assembly.
CREATE VIEW genomes AS
SELECT
    genome, coalesce(g.length, c.length) AS length, n_proteins,
    labels['domain'] AS domain, labels['phylum'] AS phylum, labels['class'] AS class,
    labels['order'] AS "order", labels['family'] AS family, labels['genus'] AS genus,
    labels['species'] AS species, labels
FROM stored_genomes AS g
LEFT JOIN gene_calls AS c USING (genome);
