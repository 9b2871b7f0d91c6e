"""Tables in a SQL database or a DuckDB file, which stand wherever a file may."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError

duckdb = Lazy("duckdb")
sqlalchemy = Lazy("sqlalchemy")

ROWS_PER_BATCH = 100_000
URL = re.compile(r"\w[\w+]+://")
# A password may hold a #, and so may a table's name.
URL_AND_TABLE = re.compile(r"(\w[\w+]+://(?:[^/]*@)?[^#]*)#(.+)", re.DOTALL)
DUCKDB_SUFFIXES = ".duckdb", ".ddb", ".db"


class DatabaseTable:
    """A table by its name, in a DuckDB file or at a SQLAlchemy URL. Its text has no password."""

    # It is no dataclass, since pydantic would write out a dataclass's fields, password and all.
    def __init__(self, database: Path | str, name: str) -> None:
        self.database = database
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatabaseTable) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.database, self.name))

    def __str__(self) -> str:
        shown = re.sub(r"(://[^:/]*):.*@", r"\1:***@", str(self.database))
        return f"{shown.partition('?')[0]}#{self.name}"  # a query may hold a password too

    __repr__ = __str__

    def resolve(self) -> Self:
        """The same table, named so that two names for it are equal, as `Path.resolve` does."""
        if isinstance(self.database, Path):
            return type(self)(self.database.resolve(), self.name)
        return self

    @property
    def with_password(self) -> str:
        """The text that `location_of` reads back as this table. It must not be logged."""
        return f"{self.database}#{self.name}"

    def batches(self) -> Iterator[pd.DataFrame]:
        """Its rows, some at a time. Arrow's types keep whole numbers whole where there are gaps."""
        if isinstance(self.database, Path):
            with self._duckdb(read_only=True) as (db, table):
                for batch in db.sql(f"FROM {table}").to_arrow_reader(ROWS_PER_BATCH):
                    yield batch.to_pandas(types_mapper=pd.ArrowDtype)
            return
        with self._sql(read_only=True) as (db, table):
            query = sqlalchemy.select(sqlalchemy.text("*")).select_from(table)
            result = db.execution_options(yield_per=ROWS_PER_BATCH).execute(query)
            for rows in result.partitions(ROWS_PER_BATCH):
                yield pd.DataFrame(rows, columns=list(result.keys()), dtype=object).convert_dtypes()

    def replace(self, blocks: Iterable[pd.DataFrame]) -> None:
        """Put these rows in the place of the table's, in one transaction."""
        blocks = iter(blocks)
        first = next(blocks)
        try:
            if isinstance(self.database, Path):
                self._replace_in_duckdb(first, blocks)
            else:
                self._replace_in_sql(first, blocks)
        except UserError as error:
            raise UserError(f"Cannot write {self}: {error.message}") from None

    def _replace_in_duckdb(self, first: pd.DataFrame, rest: Iterator[pd.DataFrame]) -> None:
        with self._duckdb(read_only=False) as (db, table):
            db.begin()
            db.register("popbias_block", first)
            db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM popbias_block")
            for block in rest:
                db.register("popbias_block", block)
                db.execute(f"INSERT INTO {table} FROM popbias_block")
            db.commit()

    def _replace_in_sql(self, first: pd.DataFrame, rest: Iterator[pd.DataFrame]) -> None:
        with self._sql(read_only=False) as (db, table):
            if db.dialect.name == "sqlite":  # its driver would commit a DROP at once
                db.exec_driver_sql("BEGIN")
            kinds = {"i": "BigInteger", "f": "Double", "b": "Boolean"}
            for name, column in first.items():
                kind = getattr(sqlalchemy, kinds.get(column.dtype.kind, "Text"))
                table.append_column(sqlalchemy.Column(name, kind))
            inspector = sqlalchemy.inspect(db)
            exists = inspector.has_table(table.name, table.schema)
            columns = inspector.get_columns(table.name, table.schema) if exists else []
            if [column["name"] for column in columns] == list(first):
                db.execute(table.delete())  # which keeps its grants, indexes and views
            else:
                table.drop(db, checkfirst=True)
                table.create(db)
            for block in chain([first], rest):
                values = block.astype(object).where(block.notna(), None)
                if len(values):
                    db.execute(table.insert(), values.to_dict("records"))
            db.commit()

    @contextmanager
    def _duckdb(self, read_only: bool) -> Iterator[tuple[Any, str]]:
        try:
            with duckdb.connect(self.database, read_only=read_only) as db:
                db.execute("SET enable_progress_bar = false")
                db.execute("SET memory_limit = '500MB'")
                schemas = db.sql("SELECT schema_name FROM duckdb_schemas()").fetchall()
                parts = self._schema_and_table(name for (name,) in schemas)
                yield db, ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)
        except duckdb.Error as error:
            raise UserError(" ".join(str(error).partition("\n\n")[0].split())[:300]) from None

    @contextmanager
    def _sql(self, read_only: bool) -> Iterator[tuple[Any, Any]]:
        try:
            url = sqlalchemy.make_url(self.database)
        except (ValueError, sqlalchemy.exc.ArgumentError):
            raise UserError("it is no SQLAlchemy URL. Is a password's @ or / escaped?") from None
        if url.password == "***":
            raise UserError("its password was not stored. Give the URL again.")
        is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
        if read_only and is_file and not Path(url.database or "").is_file():
            raise UserError("there is no such file. Check the path.")  # SQLite would make one
        try:
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
            with engine.connect() as db:
                schema, name = self._schema_and_table(sqlalchemy.inspect(db).get_schema_names())
                yield db, sqlalchemy.Table(name, sqlalchemy.MetaData(), schema=schema)
        except ImportError as error:
            raise UserError(f"its driver, {error.name}, is not installed.") from None
        except (sqlalchemy.exc.SQLAlchemyError, TypeError) as error:
            cause = " ".join(str(getattr(error, "orig", None) or error).split())
            for secret in filter(None, [url.password, *url.query.values()]):
                cause = cause.replace(str(secret), "***")
            raise UserError(f"the database says: {cause[:300]}") from None

    def _schema_and_table(self, schemas: Iterable[str]) -> tuple[str | None, str]:
        """A dot is part of the table's name, unless a schema's name comes before it."""
        schema, _, name = self.name.partition(".")
        return (schema, name) if name and schema in schemas else (None, self.name)


Location: TypeAlias = Path | DatabaseTable


def location_of(given: Any) -> Location:
    """A path, `URL#TABLE` or `FILE#TABLE`, as what it names. A file's own name may have a #."""
    if isinstance(given, DatabaseTable):
        return given
    text = str(given)
    if URL.match(text):
        if not (found := URL_AND_TABLE.fullmatch(text)):
            raise UserError(
                f"A URL must name a database and its table: {DatabaseTable(text, 'TABLE')}"
            )
        return DatabaseTable(found[1], found[2])
    path = Path(text).expanduser()
    for mark in re.finditer("#.", text):
        file = Path(text[: mark.start()]).expanduser()
        if not path.exists() and (file.is_file() or file.suffix in DUCKDB_SUFFIXES):
            return DatabaseTable(file.absolute(), text[mark.start() + 1 :])
    return path


def refuse_database_file(path: Path) -> None:
    """A database has many tables, so its file alone names none."""
    with path.open("rb") as file:
        head = file.read(16)
    if head[8:12] == b"DUCK":
        raise UserError(f"it is a DuckDB file. Name one of its tables, as in {path}#TABLE.")
    if head.startswith(b"SQLite format 3"):
        raise UserError(f"it is a SQLite file. Name a table, as in sqlite:///{path}#TABLE.")
