"""A table in SQLite, MySQL or any other database that SQLAlchemy has a driver for."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.columns import IS_A_VIEW, Column, kind_of_values
from popbias_pipeline.io.formats.databases.connection import (
    LOCK_SECONDS,
    ROWS_PER_BATCH,
    Busy,
    Connection,
)
from popbias_pipeline.io.formats.databases.urls import without_secrets

sqlalchemy = Lazy("sqlalchemy")

MYSQL = "mysql", "mariadb"
PROBE_MILLISECONDS = 50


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
        cause = without_secrets(getattr(error, "orig", None) or error, url.render_as_string(False))
        if "database is locked" in cause:
            raise Busy from None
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
        # A commit that waits for an open reader shuts out all other readers, so first see that
        # there is none. Unless the changes stay in memory, they shut readers out too.
        self.execute(f"PRAGMA busy_timeout = {PROBE_MILLISECONDS}")
        self.execute("BEGIN EXCLUSIVE")
        self.db.rollback()
        self.execute("PRAGMA cache_spill = OFF")
        self.execute("BEGIN IMMEDIATE")
        self.execute(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")

    def insert(self, rows: pa.Table, columns: list[Column]) -> None:
        for values, column in zip(rows, columns, strict=True):
            if column.kind in ("integer", "decimal") and kind_of_values(values.type) == "text":
                raise UserError(
                    f"its {column.name} is {column.type}, in which SQLite would round ids past 63 "
                    "bits. The table is left as it was. Make that column TEXT."
                )
        super().insert(rows, columns)

    def _reflected(self) -> list[dict[str, Any]]:
        columns = super()._reflected()
        keys = [own for own in columns if own["primary_key"]]
        if len(keys) == 1 and str(keys[0]["type"]) == "INTEGER":  # SQLite numbers the rows in it
            keys[0]["autoincrement"] = True
        return columns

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
        for timeout in "innodb_lock_wait_timeout", "lock_wait_timeout":
            self.execute(f"SET {timeout} = {LOCK_SECONDS}")
        lock = sqlalchemy.text("SELECT GET_LOCK(MD5(:name), 0)")
        if not self.db.scalar(lock, {"name": f"popbias {self.name}"}):
            raise Busy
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
