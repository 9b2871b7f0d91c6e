"""A table in PostgreSQL. ADBC moves its rows as Arrow, by COPY, with their types as they are."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.columns import IS_A_VIEW, Column
from popbias_pipeline.io.formats.databases.connection import LOCK_SECONDS, Busy, Connection
from popbias_pipeline.io.formats.databases.urls import without_secrets

adbc = Lazy("adbc_driver_postgresql.dbapi")

BYTES_PER_BATCH = 2**22
# The driver would give money in cents, and fails on the date `infinity`.
READ_AS = {"money": "{0}::numeric AS {0}"} | dict.fromkeys(
    ("date", "timestamp without time zone", "timestamp with time zone"),
    "CASE WHEN isfinite({0}) THEN {0} END AS {0}",
)
TABLE_KINDS = "r", "p"  # plain and partitioned
# Binary COPY converts nothing, so values must be of their column's very type.
ARROW_TYPES = {
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "boolean": pa.bool_(),
    "text": pa.large_string(),
    "character varying": pa.large_string(),
}


@contextmanager
def connect(url: Any, name: str) -> Iterator[Connection]:
    """Connect to a SQLAlchemy URL, whichever driver it names, and word any error."""
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    try:
        # SQLAlchemy leaves a password's space bare, and writes an option's as a plus.
        base, mark, options = address.replace(" ", "%20").partition("?")
        with adbc.connect(base + mark + options.replace("+", "%20")) as db, db.cursor() as cursor:
            yield _Postgres(db, cursor, name)
    except (adbc.Error, pa.ArrowException, OSError) as error:  # Arrow's come while rows stream
        raise UserError(f"the database says: {without_secrets(error, address)}") from None


class _Postgres(Connection):
    def __init__(self, db: Any, cursor: Any, name: str) -> None:
        self.db = db
        self.cursor = cursor
        super().__init__(name)

    def execute(self, statement: str) -> None:
        self.cursor.execute(statement)

    def schemas(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT nspname::text FROM pg_namespace")]

    def identity(self) -> Hashable:
        query = """
            SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text,
                coalesce(to_regclass($1)::oid::text, $1)"""
        return self._rows(query, self.table)[0]

    def batches(self) -> Iterator[pa.Table]:
        query = """
            SELECT attname::text, coalesce(nullif(typbasetype, 0), atttypid)::regtype::text
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        columns = ", ".join(
            READ_AS.get(type_, "{0}").format(self.quoted(name))
            for name, type_ in self._rows(query, self.table)
        )
        size = {"adbc.postgresql.batch_size_hint_bytes": str(BYTES_PER_BATCH)}
        self.cursor.adbc_statement.set_options(**size)
        self.cursor.execute(f"SELECT {columns or '*'} FROM {self.table}")
        for batch in self.cursor.fetch_record_batch():
            yield pa.table(batch)

    def begin(self) -> None:
        self.db.rollback()
        # At a stricter level, a writer that had waited would not see the rows that it must delete.
        self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        self.execute(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
        lock = "SELECT pg_try_advisory_xact_lock(hashtext($1))"
        if not self._rows(lock, f"popbias {self.name}")[0][0]:
            raise Busy

    def columns(self) -> list[Column] | None:
        query = """
            SELECT relkind::text, nspname::text, attname::text, format_type(atttypid, atttypmod),
                atthasdef OR attidentity <> ''
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                JOIN pg_attribute ON attrelid = pg_class.oid
            WHERE pg_class.oid = to_regclass($1) AND attnum > 0 AND NOT attisdropped"""
        if not (rows := self._rows(query, self.table)):
            return None
        if rows[0][0] not in TABLE_KINDS:
            raise UserError(IS_A_VIEW)
        self.schema = rows[0][1]  # wherever on the search path it was found
        return [Column(*row[2:]) for row in rows]

    def insert(self, rows: pa.Table, columns: list[Column]) -> None:
        types = [ARROW_TYPES.get(column.type.partition("(")[0]) for column in columns]
        if None not in types:
            exact = rows.cast(pa.schema(zip(rows.column_names, types, strict=True)))
            self.cursor.adbc_ingest(self.name, exact, "append", db_schema_name=self.schema)
            return
        # The server converts the other types, such as uuid and numeric, from a table of its own.
        self.cursor.adbc_ingest("popbias_block", rows, "replace", temporary=True)
        names = ", ".join(self.quoted(column.name) for column in columns)
        values = ", ".join(
            self.quoted(column.name) + ("" if column.kind == "text" else f"::{column.type}")
            for column in columns
        )
        self.execute(
            f"INSERT INTO {self.table} ({names}) SELECT {values} FROM pg_temp.popbias_block"
        )

    def commit(self) -> None:
        self.db.commit()

    def _rows(self, query: str, *parameters: str) -> list[tuple[Any, ...]]:
        self.cursor.execute(query, parameters or None)
        return self.cursor.fetchall()
