"""Files and databases, in and out: bytes become grids of cells, and tables become files."""
