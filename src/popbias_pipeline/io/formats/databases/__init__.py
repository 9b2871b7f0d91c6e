"""Tables in a SQL database or a DuckDB file, which stand wherever a file may."""

from popbias_pipeline.io.formats.databases.connection import ROWS_PER_BATCH
from popbias_pipeline.io.formats.databases.table import (
    DUCKDB_SUFFIXES,
    DatabaseTable,
    Location,
    location_of,
    refuse_database_file,
)

__all__ = [
    "DUCKDB_SUFFIXES",
    "ROWS_PER_BATCH",
    "DatabaseTable",
    "Location",
    "location_of",
    "refuse_database_file",
]
