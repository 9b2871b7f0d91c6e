"""A file, or each part of a folder, becomes a grid of cells. Ids stay as they were written."""

import hashlib
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.arrow import as_text, cells_of
from popbias_pipeline.io.formats.cells import origin_of
from popbias_pipeline.io.formats.databases.table import (
    DatabaseTable,
    Location,
    refuse_database_file,
)
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.text import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
OTHER_FORMATS = ".zip", ".xz", ".7z", ".tar", ".orc", ".avro", ".feather", ".arrow", ".pkl", ".npy"
# These keep the parts that were removed, and only their own logs say which.
TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
WORKBOOK_DIGITS = 15


class Grid(NamedTuple):
    """Unless the format is `named`, the header, if there is one, is among the rows."""

    cells: pd.DataFrame
    named: bool
    form: str


@contextmanager
def blamed_on(source: Location | pd.DataFrame, section: str = "data") -> Iterator[None]:
    """Name the file in any error about its content, and the `section` of its own settings.

    The readers that all files share name their settings under `data`.
    """
    try:
        yield
    except UserError as error:
        name = origin_of(source).name if isinstance(source, pd.DataFrame) else source
        message = error.message
        keys = "|".join(FileSettings.model_fields.keys() - {"not_products"})
        setting = rf"\bdata\.((?:{keys})(?:\.\w+)?)"
        if not section.startswith("data."):
            message = re.sub(setting, rf"{section}.\1", message)
        elif found := re.search(setting, message):
            message += f" For this file alone, that is {section}.{found[1]}."
        raise UserError(f"Cannot use {name}: {message}") from None


def read_grids(path: Location, settings: FileSettings) -> Iterator[tuple[Grid, dict[str, Any]]]:
    """Each part's cells, with rows numbered from 1, and the values in its folders' names."""
    if isinstance(path, DatabaseTable):
        yield Grid(_all_rows(path, settings), True, "a database table"), {}
        return
    check_size(path, settings)
    parts = data_parts(path)
    rows = 0
    with faults_named(settings):
        stated = [pq.read_metadata(part).num_rows for part in parts if is_parquet(part)]
        settings.check("max_rows", sum(stated))
        for part in parts:
            grid = _grid(part, settings, settings.max_rows - rows)
            rows += max(len(grid.cells) - 1, 0)
            folders = [name.partition("=") for name in part.relative_to(path).parts[:-1]]
            values = {key: unquote(value) for key, equals, value in folders if equals}
            cells = grid.cells.set_axis(pd.RangeIndex(1, len(grid.cells) + 1))
            yield grid._replace(cells=cells), values


def digest(*paths: Location) -> str:
    """The SHA-256 of the bytes of files, of folders of parts or of tables, one after another."""
    sha256 = hashlib.sha256()
    for path in paths:
        with blamed_on(path), faults_named(FileSettings()):
            if isinstance(path, DatabaseTable):
                for batch in path.batches():
                    sha256.update(batch.to_csv(index=False).encode())
                continue
            for part in _parts(path):
                sha256.update("/".join(part.relative_to(path).parts[:-1]).encode())
                with part.open("rb") as file:
                    hashlib.file_digest(file, lambda: sha256)
    return sha256.hexdigest()


def check_size(path: Location, settings: FileSettings) -> None:
    """Refuse a file or folder that is past the limit on megabytes."""
    if isinstance(path, Path):
        settings.check("max_megabytes", sum(part.stat().st_size for part in _parts(path)) / 1e6)


def _all_rows(table: DatabaseTable, settings: FileSettings) -> pd.DataFrame:
    batches = []
    for batch in table.batches():
        batches.append(batch)
        settings.check("max_rows", sum(map(len, batches)))
    if len({tuple(batch.dtypes) for batch in batches}) > 1:  # pandas could join those as floats
        batches = list(map(as_text, batches))
    rows = pd.concat(batches) if batches else pd.DataFrame()
    return rows.set_axis(pd.RangeIndex(1, len(rows) + 1))


def _parts(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError("there is no such file. Check the path.")
    return sorted(part for part in path.rglob("*") if part.is_file()) if path.is_dir() else [path]


def data_parts(path: Path) -> list[Path]:
    """The file itself, or those files of a folder that hold its rows."""
    if len(versions := sorted(v for v in path.glob("*/*") if v.name == path.name)) > 1:
        raise UserError(f"it holds the versions of several runs. Name one, such as {versions[-1]}.")
    for mark, name in TABLE_FORMATS.items():
        if any(path.glob(mark)):
            raise UserError(
                f"it is a {name} table, whose folder still holds removed rows. Export it as plain "
                "Parquet, or load it with its own library as a DataFrame or as raw_log."
            )
    inner = {part: part.relative_to(path).parts for part in _parts(path)}
    return [part for part, names in inner.items() if not any(n[0] in "_." for n in names)]


@contextmanager
def faults_named(settings: FileSettings) -> Iterator[None]:
    """Turn whatever goes wrong in reading into a message with its cause."""
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"it is not {settings.encoding} text ({error}). "
            "Set data.encoding, for instance to cp1252 or utf-16, or save it as UTF-8."
        ) from None
    except (MemoryError, duckdb.OutOfMemoryException):
        raise UserError("it does not fit in memory. Use a part of it, or fewer columns.") from None
    except pa.ArrowNotImplementedError as error:
        raise UserError(f"Arrow cannot read a part of it ({error}). Export it plainly.") from None
    except (OSError, zipfile.BadZipFile, pa.ArrowInvalid, python_calamine.CalamineError) as error:
        if not (isinstance(error, OSError) and error.errno):
            cause = " ".join(str(error).split())[:300]
            raise UserError(f"it is damaged or cut short; export it again. {cause}") from None
        raise UserError(f"the system cannot read it: {error.strerror}.") from None


def is_parquet(path: Path) -> bool:
    """Whether a file is Parquet, by its name or its first bytes."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(5) == b"PAR1\x15"


def _grid(path: Path, settings: FileSettings, room: int) -> Grid:
    if is_parquet(path):
        with pq.ParquetFile(path) as file:
            table = file.read()
        return Grid(cells_of(table), True, "Parquet")
    refuse_database_file(path)
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path, settings)
    if path.suffix.lower() in OTHER_FORMATS:
        raise UserError(f"{path.suffix} is not read. Unpack it, or save it as Parquet or CSV.")
    return Grid(*read_text(path, settings, room))


def _workbook(path: Path, settings: FileSettings) -> Grid:
    with pd.ExcelFile(path, engine="calamine") as book:
        if settings.sheet not in (None, *book.sheet_names):
            raise UserError(
                f"it has no sheet {settings.sheet!r}; data.sheet may be {book.sheet_names}."
            )
        names = [settings.sheet] if settings.sheet else book.sheet_names
        sheets = pd.read_excel(book, names, header=None, dtype=object, keep_default_na=False)
    filled = [name for name in names if not sheets[name].empty] or names[:1]
    if len(filled) > 1:
        raise UserError(f"it has several sheets. Set data.sheet to one of {filled}.")
    return Grid(sheets[filled[0]].map(_as_kept), False, f"workbook, sheet {filled[0]!r}")


def _as_kept(cell: Any) -> str:
    """A long number is spelt with the digits that a workbook keeps, so that ids show their loss."""
    is_long = isinstance(cell, int | float) and abs(cell) >= 10**WORKBOOK_DIGITS
    return f"{cell:.{WORKBOOK_DIGITS - 1}E}" if is_long else str(cell)
