"""A database's table, as a place to read rows from or to write them to."""

import logging
import re
import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.arrow import cells_of
from popbias_pipeline.io.formats.databases import duckdb_file, postgres, sql, urls
from popbias_pipeline.io.formats.databases.columns import Column, converted, matched
from popbias_pipeline.io.formats.databases.connection import Busy, Connection

log = logging.getLogger(__name__)

SQLITE_SUFFIXES = ".sqlite", ".sqlite3"
DATABASE_SUFFIXES = ".duckdb", ".ddb", ".db", *SQLITE_SUFFIXES
MOST_SECONDS = 30  # that a job waits for a table that is locked
PAUSE_SECONDS = 0.5
POSTGRES = "postgresql", "postgres"


class DatabaseTable:
    """A table by its name, in a database's file or at a URL. Its text has no password."""

    # It is no dataclass, since pydantic would write out a dataclass's fields, password and all.
    def __init__(self, database: Path | str, name: str) -> None:
        self.database = database
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatabaseTable) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.database, self.name))

    def __str__(self) -> str:
        place = self.database if isinstance(self.database, Path) else urls.shown(self.database)
        return f"{place}#{self.name}"

    __repr__ = __str__

    @property
    def with_password(self) -> str:
        """The text that `location_of` reads back as this table. It must not be logged."""
        return f"{self.database}#{self.name}"

    def identity(self) -> Hashable:
        """What is equal for any two names of it, such as `log` and `public.log`."""
        try:
            with self._connect(read_only=True) as db:
                return db.identity()
        except UserError:  # whoever reads or writes it is told the cause
            return self

    def batches(self) -> Iterator[pd.DataFrame]:
        """Its rows, some at a time. Arrow's types keep whole numbers whole where there are gaps."""
        with self._when_free(read_only=True) as db:
            yield from map(cells_of, db.batches())

    def replace(self, blocks: Iterable[pd.DataFrame]) -> None:
        """Put these rows in the place of the table's, in one transaction.

        A missing table is made. One whose columns do not fit is refused, and never altered.
        """
        tables = (pa.Table.from_pandas(block, preserve_index=False) for block in blocks)
        first = next(tables)
        try:
            with self._when_free(read_only=False) as db:
                columns = matched(first.schema, db.columns() or _created(db, first.schema))
                db.clear()
                for rows in filter(len, chain([first], tables)):
                    db.insert(converted(rows, columns), columns)
                db.commit()
        except UserError as error:
            raise UserError(f"Cannot write {self}: {error.message}") from None

    @contextmanager
    def _when_free(self, read_only: bool) -> Iterator[Connection]:
        """A connection and, to write, its transaction. It waits briefly for any other program."""
        deadline = time.monotonic() + MOST_SECONDS
        for attempt in count():
            try:
                with ExitStack() as opening:
                    db = opening.enter_context(self._connect(read_only))
                    if not read_only:
                        db.begin()
                    opened = opening.pop_all()
                break
            except Busy:
                if time.monotonic() > deadline:
                    raise
                if not attempt:
                    log.warning("%s is locked, so waiting for up to %d s", self, MOST_SECONDS)
                time.sleep(PAUSE_SECONDS)
        with opened:
            yield db

    def _connect(self, read_only: bool) -> AbstractContextManager[Connection]:
        if isinstance(self.database, Path) and _is_sqlite(self.database):
            return sql.connect(urls.of_sqlite_file(self.database), self.name, read_only)
        if isinstance(self.database, Path):
            return duckdb_file.connect(self.database, self.name, read_only)
        url = urls.parsed(self.database)
        if url.get_backend_name() in POSTGRES:
            return postgres.connect(url, self.name)
        return sql.connect(url, self.name, read_only)


def _is_sqlite(path: Path) -> bool:
    """By its first bytes or, if it is yet to be made, by its name."""
    with suppress(OSError), path.open("rb") as file:
        if head := file.read(16):
            return head.startswith(b"SQLite format 3")
    return path.suffix in SQLITE_SUFFIXES


def _created(db: Connection, schema: pa.Schema) -> list[Column]:
    if "." in db.name and not db.names_schema:
        raise UserError(
            f"the database has no schema {db.name.partition('.')[0]!r}. For a new table with a dot "
            "in its name, put its schema before it."
        )
    db.create(schema)
    return db.columns() or []


Location: TypeAlias = Path | DatabaseTable


def location_of(given: Any) -> Location:
    """A path, `URL#TABLE` or `FILE#TABLE`, as what it names. A file's own name may have a #."""
    if isinstance(given, DatabaseTable):
        return given
    text = str(given)
    if urls.SCHEME.match(text):
        url, name = urls.parted(text)
        if not urls.is_plain(url):
            raise UserError(f"Cannot use {urls.shown(url)}: {urls.NOT_A_URL}")
        if not name:
            raise UserError(f"A URL must name a database and its table: {urls.shown(url)}#TABLE")
        return DatabaseTable(url, name)
    path = Path(text).expanduser()
    if urls.HAS_PASSWORD.search(text) and not path.exists():
        raise UserError(f"Cannot use what seems to be a database's address: {urls.NOT_A_URL}")
    for mark in re.finditer("#.", text):
        file = Path(text[: mark.start()]).expanduser()
        if not path.exists() and (file.is_file() or file.suffix in DATABASE_SUFFIXES):
            return DatabaseTable(file.absolute(), text[mark.start() + 1 :])
    return path


def refuse_database_file(path: Path) -> None:
    """A database has many tables, so its file alone names none."""
    with path.open("rb") as file:
        head = file.read(16)
    if head[8:12] == b"DUCK" or _is_sqlite(path):
        raise UserError(f"it is a database's file. Name one of its tables, as in {path}#TABLE.")
