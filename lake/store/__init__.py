"""Table schemas, commits and the DuckDB connection."""
