"""Tables in a SQL database or a DuckDB file, which stand wherever a file may."""
