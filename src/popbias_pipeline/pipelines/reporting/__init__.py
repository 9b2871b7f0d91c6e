"""Compare the cells, and write the report."""
