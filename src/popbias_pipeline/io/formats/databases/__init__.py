"""Tables in a SQL database or a DuckDB file, which stand wherever a file may."""

from popbias_pipeline.io.formats.databases.connection import ROWS_PER_BATCH, Busy
from popbias_pipeline.io.formats.databases.table import (
    DATABASE_SUFFIXES,
    DatabaseTable,
    Location,
    location_of,
    refuse_database_file,
)

__all__ = [
    "DATABASE_SUFFIXES",
    "ROWS_PER_BATCH",
    "Busy",
    "DatabaseTable",
    "Location",
    "location_of",
    "refuse_database_file",
]
