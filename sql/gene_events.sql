CREATE VIEW gene_events AS
SELECT * EXCLUDE (block), gains + losses AS events FROM stored_gene_events;
