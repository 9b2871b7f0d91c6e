"""Files that appear whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.table import DATABASE_SUFFIXES, DatabaseTable, Location
from popbias_pipeline.io.formats.scratch import scratch_folder

PARTIAL = ".partial"


@contextmanager
def whole_file(path: Path, beside: Path | None = None) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends well. It lies next to `beside`."""
    beside = beside or path
    scratch = beside.with_name(f".{beside.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    with writing(path):
        scratch.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            path.parent.mkdir(exist_ok=True)
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a fault of the disk into a message that names `path`."""
    try:
        yield
    except OSError as error:
        is_full = error.errno == errno.ENOSPC
        mend = " Free some space, for instance with `popbias prune`." if is_full else ""
        raise UserError(f"Cannot write {path}: {error.strerror or error}.{mend}") from None


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with whole_file(path) as scratch:
        scratch.write_text(text, "utf-8", newline="")


def refuse_to_overwrite(outputs: Iterable[Location], inputs: Iterable[Location | None]) -> None:
    """Refuse if any output is one of the inputs."""
    given = list(filter(None, inputs))
    for output in outputs:
        if isinstance(output, DatabaseTable):
            tables = [table for table in given if isinstance(table, DatabaseTable)]
            is_input = output.identity() in [table.identity() for table in tables]
        else:
            is_input = output.resolve() in [p.resolve() for p in given if isinstance(p, Path)]
        if is_input:
            raise UserError(f"That would overwrite the input {output}. Write to another place.")


def write_table(path: Location, table: pd.DataFrame) -> None:
    """Parquet, or CSV where the name asks for it. Ids are written as they are, for programs."""
    write_blocks(path, [table])


def write_blocks(path: Location, blocks: Iterable[pd.DataFrame]) -> None:
    """Write one table, whole or not at all, with only one block of it in memory."""
    if isinstance(path, DatabaseTable):
        path.replace(blocks)
        return
    if path.suffix in DATABASE_SUFFIXES:
        raise UserError(f"Name the table to write in the database, as in {path}#TABLE.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(path.parent) as folder:
            save_blocks(folder / path.name, blocks, as_csv=path.suffix == ".csv")
            os.replace(folder / path.name, path)


def save_blocks(path: Path, blocks: Iterable[pd.DataFrame], as_csv: bool = False) -> None:
    """Write blocks straight to `path`, for a caller who makes the file appear whole."""
    with ExitStack() as files:
        writer = None
        for number, block in enumerate(blocks):
            if as_csv:
                block.to_csv(path, index=False, header=not number, mode="a" if number else "w")
                continue
            table = pa.Table.from_pandas(block, preserve_index=False)
            if writer is None:
                writer = files.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def load_blocks(path: Path) -> Iterator[pd.DataFrame]:
    """The blocks of a table that `save_blocks` wrote as Parquet."""
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group).to_pandas()


def first_rows(path: Path, count: int) -> tuple[list[str], list[dict[str, Any]]]:
    """The names of a stored table's columns, and its first rows, without reading the rest."""
    with pq.ParquetFile(path) as file:
        batch = next(file.iter_batches(count), file.schema_arrow.empty_table())
    return batch.schema.names, batch.to_pylist()


def shape_of(path: Path) -> dict[str, int]:
    """The `rows` and `columns` of a stored table, without reading it. Another file has neither."""
    if path.suffix != ".parquet":
        return {}
    metadata = pq.read_metadata(path)
    return {"rows": metadata.num_rows, "columns": metadata.num_columns}
