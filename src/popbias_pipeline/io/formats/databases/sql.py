"""A table in SQLite, MySQL or any other database that SQLAlchemy has a driver for."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.columns import IS_A_VIEW, Column
from popbias_pipeline.io.formats.databases.connection import ROWS_PER_BATCH, Connection
from popbias_pipeline.io.formats.databases.urls import without_secrets

sqlalchemy = Lazy("sqlalchemy")

MYSQL = "mysql", "mariadb"
MOST_SECONDS = 3600  # that a writer waits for another


@contextmanager
def connect(url: Any, name: str, read_only: bool) -> Iterator[Connection]:
    """Connect, and word any error of the database or its driver."""
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if read_only and is_file and not Path(url.database or "").is_file():
        raise UserError("there is no such file. Check the path.")  # SQLite would make one
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        with engine.connect() as db:
            kinds = {"sqlite": _SQLite} | dict.fromkeys(MYSQL, _MySQL)
            yield kinds.get(db.dialect.name, _Sql)(db, name)
    except ImportError as error:
        raise UserError(f"its driver, {error.name}, is not installed.") from None
    except (sqlalchemy.exc.SQLAlchemyError, TypeError) as error:
        cause = without_secrets(getattr(error, "orig", None) or error, url)
        raise UserError(f"the database says: {cause}") from None


class _Sql(Connection):
    def __init__(self, db: Any, name: str) -> None:
        self.db = db
        super().__init__(name)

    def quoted(self, name: str) -> str:
        return self.db.dialect.identifier_preparer.quote_identifier(name)

    def execute(self, statement: str) -> None:
        self.db.exec_driver_sql(statement)

    def schemas(self) -> list[str]:
        return sqlalchemy.inspect(self.db).get_schema_names()

    def identity(self) -> Hashable:
        schema = self.schema or self.db.dialect.default_schema_name or "main"
        return self._server(), schema.lower(), self.name.lower()

    def batches(self) -> Iterator[pa.Table]:
        query = sqlalchemy.select(sqlalchemy.text("*")).select_from(self._table())
        result = self.db.execute(query, execution_options={"yield_per": ROWS_PER_BATCH})
        for rows in result.partitions(ROWS_PER_BATCH):
            yield pa.table(list(map(_as_array, zip(*rows, strict=True))), list(result.keys()))

    def begin(self) -> None:
        self.db.rollback()
        self.db.execution_options(isolation_level="SERIALIZABLE")

    def columns(self) -> list[Column] | None:
        inspector = sqlalchemy.inspect(self.db)
        if not inspector.has_table(self.name, self.schema):
            return None
        if self.name.lower() in map(str.lower, inspector.get_view_names(self.schema)):
            raise UserError(IS_A_VIEW)
        return [
            Column(
                own["name"],
                "" if str(own["type"]) == "NULL" else own["type"].compile(self.db.dialect),
                own["default"] is not None or own.get("autoincrement") is True,
            )
            for own in self._reflected()
        ]

    def insert(self, rows: pa.Table, columns: list[Column]) -> None:
        self.db.execute(self._table(*rows.column_names).insert(), rows.to_pylist())

    def commit(self) -> None:
        self.db.commit()

    def _server(self) -> Hashable:
        url = self.db.engine.url
        return url.host, url.port, url.database

    def _table(self, *columns: str) -> Any:
        own = map(sqlalchemy.Column, columns)
        return sqlalchemy.Table(self.name, sqlalchemy.MetaData(), *own, schema=self.schema)

    def _reflected(self) -> list[dict[str, Any]]:
        with warnings.catch_warnings(action="ignore"):  # of types that SQLAlchemy does not know
            return sqlalchemy.inspect(self.db).get_columns(self.name, self.schema)


class _SQLite(_Sql):
    def begin(self) -> None:
        self.execute(f"PRAGMA busy_timeout = {MOST_SECONDS * 1000}")
        self.execute("BEGIN IMMEDIATE")

    def _server(self) -> Hashable:
        return Path(self.db.exec_driver_sql("PRAGMA database_list").first().file).resolve()


class _MySQL(_Sql):
    def __init__(self, db: Any, name: str) -> None:
        super().__init__(db, name)
        self.execute("SET time_zone = '+00:00'")  # in which a TIMESTAMP is then given

    def batches(self) -> Iterator[pa.Table]:
        bits = [own["name"] for own in self._reflected() if type(own["type"]).__name__ == "BIT"]
        for rows in super().batches():
            for name in bits:  # which the driver gives as bytes
                cells = rows[name].to_pylist()
                numbers = [int.from_bytes(cell) if type(cell) is bytes else cell for cell in cells]
                rows = rows.set_column(rows.column_names.index(name), name, _as_array(numbers))
            yield rows

    def begin(self) -> None:
        self.execute("SET sql_mode = 'STRICT_ALL_TABLES'")  # else a long id is cut short
        lock = sqlalchemy.text("SELECT GET_LOCK(MD5(:name), :seconds)")
        if not self.db.scalar(lock, {"name": f"popbias {self.name}", "seconds": MOST_SECONDS}):
            raise UserError("another job has been writing it for an hour.")
        self.db.rollback()

    def columns(self) -> list[Column] | None:
        query = sqlalchemy.text("""
            SELECT engine FROM information_schema.tables
                JOIN information_schema.engines USING (engine)
            WHERE table_schema = coalesce(:schema, database()) AND table_name = :name
                AND transactions <> 'YES'""")
        if engine := self.db.scalar(query, {"schema": self.schema, "name": self.name}):
            raise UserError(f"its engine, {engine}, has no transactions. Use an InnoDB table.")
        return super().columns()

    def _server(self) -> Hashable:
        return tuple(self.db.exec_driver_sql("SELECT @@hostname, @@port").one())


def _as_array(cells: Sequence[Any]) -> pa.Array:
    """Whole numbers stay whole beside a NULL. Cells that have no one type become text."""
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
