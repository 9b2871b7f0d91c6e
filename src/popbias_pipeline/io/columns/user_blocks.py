"""A large table of lists, cut into blocks of whole users. DuckDB orders it, out of core."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import matches
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.formats.arrow import as_text, cells_of
from popbias_pipeline.io.formats.cells import Cells, Origin
from popbias_pipeline.io.formats.databases.connection import ROWS_PER_BATCH
from popbias_pipeline.io.formats.databases.table import DatabaseTable
from popbias_pipeline.io.formats.duck import offline
from popbias_pipeline.io.formats.files import blamed_on, data_parts, faults_named, is_parquet
from popbias_pipeline.io.formats.scratch import scratch_folder
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.storage import save_blocks

log = logging.getLogger(__name__)

ROWS_PER_BLOCK = 250_000
SMALL = 8  # blocks; a table of no more is read whole
BYTES_PER_ROW = 25  # of a CSV file, roughly
MEMORY = "300MB"  # that DuckDB may use before it spills to the temporary folder
PARQUET = "read_parquet(getvariable('files'), union_by_name = true, hive_types_autocast = false)"
# The sniffer sees only the first rows, and would rule out quotes that come later.
CSV = """read_csv(getvariable('files'), header = true, all_varchar = true, comment = '',
    quote = '"', escape = '"')"""


def user_blocks(source: Source, settings: ListSettings) -> Iterator[Source]:
    """Tables that `read_lists` takes, in the order of their users. A small source is its own.

    So is one with a query, or that needs our own reader: a workbook, JSON, or text with no plain
    header.
    """
    if isinstance(source, pd.DataFrame) or settings.query:
        yield source
        return
    with scratch_folder() as folder, blamed_on(source, "lists"), faults_named(settings):
        files = _large_files(source, settings, folder / "copy.parquet")
        options = {"temp_directory": str(folder), "memory_limit": MEMORY, "threads": 2}
        with offline(duckdb.connect(config=options)) as db:  # type: ignore[arg-type]
            batches = _in_order_of_users(db, files, settings) if files else None
            if batches is None:
                yield source
                return
            log.info("%s is large, and is read in blocks of users", source.name)
            for block in _whole_users(batches):
                cells = cells_of(block.drop_columns("popbias_user")).set_index("popbias_row")
                cells.index = pd.Index(cells.index.to_numpy("int64"))
                yield Cells.of(cells, Origin(str(source), "blocks of users"))


def _large_files(source: Path | DatabaseTable, settings: ListSettings, copy: Path) -> list[Path]:
    """The files that DuckDB is to read, or none if the source is small or of another format."""
    most = SMALL * ROWS_PER_BLOCK
    if isinstance(source, DatabaseTable):
        with closing(source.batches()) as batches:  # type: ignore[type-var]
            head: list[pd.DataFrame] = []
            while sum(map(len, head)) <= most:
                if (batch := next(batches, None)) is None:
                    return []
                head.append(batch)
            save_blocks(copy, map(as_text, chain(head, batches)))
        return [copy]
    parts = data_parts(source)
    if parts and all(map(is_parquet, parts)):
        return parts if sum(pq.read_metadata(part).num_rows for part in parts) > most else []
    is_plain = all(part.name.lower().endswith((".csv", ".tsv", ".csv.gz")) for part in parts)
    is_plain &= settings.encoding == "utf-8" and not (settings.separator or settings.quote)
    is_large = sum(part.stat().st_size for part in parts) > most * BYTES_PER_ROW
    return parts if is_plain and is_large and settings.header is not False else []


def _in_order_of_users(db: Any, files: list[Path], settings: ListSettings) -> Iterator[Any] | None:
    """Batches with each row's user and its number, or None where no column is plainly the user."""
    table = PARQUET if is_parquet(files[0]) else CSV
    db.execute("SET VARIABLE files = $1", [list(map(str, files))])
    try:
        names = db.sql(f"FROM {table}").columns
    except duckdb.Error:
        return None
    given = settings.columns.user
    found = [given] if isinstance(given, int) else matches(names, "user", settings)
    if len(found) != 1 or found[0] >= len(names) or (table == CSV and isinstance(given, int)):
        return None
    query = f"""
        SELECT *, coalesce(trim(#{found[0] + 1}::VARCHAR), '') AS popbias_user
        FROM (SELECT *, row_number() OVER () AS popbias_row FROM {table})
        ORDER BY popbias_user, popbias_row"""
    try:
        return iter(db.sql(query).to_arrow_reader(ROWS_PER_BATCH))
    except duckdb.Error as error:
        raise UserError(" ".join(str(error).split())[:300]) from None


def _whole_users(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Blocks of about `ROWS_PER_BLOCK` rows, from batches of any size, that part no user's rows.

    The last block is never small, since a reader judges a file's habits poorly from few rows.
    """
    first = next(batches)
    waiting = first.schema.empty_table()
    for batch in chain([first], batches):
        waiting = pa.concat_tables([waiting, pa.Table.from_batches([batch])])
        while len(waiting) > 1.5 * ROWS_PER_BLOCK:
            users = waiting["popbias_user"]
            end = pc.sum(pc.less_equal(users, users[ROWS_PER_BLOCK])).as_py()
            if end == len(waiting):  # that user may have more rows to come
                break
            yield waiting[:end]
            waiting = waiting[end:]
    yield waiting
