"""A table in a DuckDB file, which one process at a time may write."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.columns import IS_A_VIEW, Column
from popbias_pipeline.io.formats.databases.connection import ROWS_PER_BATCH, Busy, Connection
from popbias_pipeline.io.formats.duck import offline

duckdb = Lazy("duckdb")


@contextmanager
def connect(file: Path, name: str, read_only: bool) -> Iterator[Connection]:
    """Open the file, and word any error of DuckDB's."""
    try:
        with offline(duckdb.connect(file, read_only=read_only)) as db:
            db.execute("SET memory_limit = '500MB'")
            yield _DuckDB(db, file, name)
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise Busy from None
        raise UserError(" ".join(str(error).partition("\n\n")[0].split())[:300]) from None


class _DuckDB(Connection):
    def __init__(self, db: Any, file: Path, name: str) -> None:
        self.db = db
        self.file = file
        super().__init__(name)

    def execute(self, statement: str) -> None:
        self.db.execute(statement)

    def schemas(self) -> list[str]:
        return [
            name for (name,) in self.db.sql("SELECT schema_name FROM duckdb_schemas()").fetchall()
        ]

    def identity(self) -> Hashable:
        return self.file.resolve(), (self.schema or "main").lower(), self.name.lower()

    def batches(self) -> Iterator[pa.Table]:
        for batch in self.db.sql(f"FROM {self.table}").to_arrow_reader(ROWS_PER_BATCH):
            yield pa.table(batch)

    def begin(self) -> None:
        self.db.begin()

    def columns(self) -> list[Column] | None:
        query = """
            SELECT table_type, column_name, data_type, column_default IS NOT NULL
            FROM information_schema.columns
                JOIN information_schema.tables USING (table_catalog, table_schema, table_name)
            WHERE table_schema = $1 AND lower(table_name) = lower($2)"""
        rows = self.db.execute(query, [self.schema or "main", self.name]).fetchall()
        if rows and rows[0][0] == "VIEW":
            raise UserError(IS_A_VIEW)
        return [Column(*row[1:]) for row in rows] or None

    def insert(self, rows: pa.Table, columns: list[Column]) -> None:
        self.db.register("popbias_block", rows)
        self.execute(f"INSERT INTO {self.table} BY NAME FROM popbias_block")

    def commit(self) -> None:
        self.db.commit()
