"""What each kind of database must do for one table. Nothing here drops or alters a table."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import ClassVar

import pyarrow as pa

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.columns import Column, kind_of_values

ROWS_PER_BATCH = 100_000
LOCK_SECONDS = 5  # that a write which has begun waits for a lock


class Busy(UserError):
    """Another program holds a lock that we need."""

    def __init__(self) -> None:
        super().__init__("another program has it locked. Its rows are as they were.")


class Connection(ABC):
    """An open connection, about one table. What is not committed is undone when it closes."""

    types: ClassVar = {
        "text": "TEXT",
        "integer": "BIGINT",
        "float": "DOUBLE PRECISION",
        "boolean": "BOOLEAN",
    }

    def __init__(self, name: str) -> None:
        """A dot is part of the table's name, unless a schema's name comes before it."""
        schema, _, rest = name.partition(".")
        self.names_schema = bool(rest) and schema in self.schemas()
        self.schema = schema if self.names_schema else None
        self.name = rest if self.names_schema else name

    @property
    def table(self) -> str:
        """The table's name as SQL has it."""
        return ".".join(self.quoted(part) for part in (self.schema, self.name) if part)

    def quoted(self, name: str) -> str:
        """A name that SQL takes as text, whatever is in it."""
        return '"' + name.replace('"', '""') + '"'

    def create(self, schema: pa.Schema) -> None:
        """Make the missing table."""
        columns = [f"{self.quoted(f.name)} {self.types[kind_of_values(f.type)]}" for f in schema]
        self.execute(f"CREATE TABLE {self.table} ({', '.join(columns)})")

    def clear(self) -> None:
        """Delete the rows, which readers see until the commit. Keys, indexes and grants stay."""
        self.execute(f"DELETE FROM {self.table}")

    @abstractmethod
    def execute(self, statement: str) -> None:
        """Run a statement that has no parameters."""

    @abstractmethod
    def schemas(self) -> list[str]:
        """The names of the database's schemas."""

    @abstractmethod
    def identity(self) -> Hashable:
        """What is equal for any two names of one table."""

    @abstractmethod
    def batches(self) -> Iterator[pa.Table]:
        """The table's rows, some at a time."""

    @abstractmethod
    def begin(self) -> None:
        """Start a transaction. It raises `Busy` at once if it would have to wait for another."""

    @abstractmethod
    def columns(self) -> list[Column] | None:
        """The table's columns, or None if it is missing. It raises for a view."""

    @abstractmethod
    def insert(self, rows: pa.Table, columns: list[Column]) -> None:
        """Add rows, which have these of the table's columns."""

    @abstractmethod
    def commit(self) -> None:
        """Let readers see the new rows."""
