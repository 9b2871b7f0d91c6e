"""A file becomes a grid of cells. Libraries find the layout; ids stay as they were written."""

import gzip
import hashlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import python_calamine

from popbias_pipeline.data.settings import FileSettings
from popbias_pipeline.errors import UserError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = "sample_size = -1, maximum_depth = 1, map_inference_threshold = -1"
CSV = """header = false, all_varchar = true, null_padding = true, parallel = false,
    comment = '', quote = '"', escape = '"' """
CHUNK = 2**22
DAMAGED = (
    OSError,
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    duckdb.Error,
    pa.ArrowException,
    python_calamine.CalamineError,
)


class Grid(NamedTuple):
    """Unless the format is `named`, the header, if there is one, is among the rows."""

    cells: pd.DataFrame
    named: bool
    form: str


@contextmanager
def blamed_on(source: Path | pd.DataFrame) -> Iterator[None]:
    """Name the file in any error about its content."""
    try:
        yield
    except UserError as error:
        name = source if isinstance(source, Path) else source.attrs.get("source", "the DataFrame")
        raise UserError(f"Cannot use {name}: {error.message}") from None


def read_grid(path: Path, settings: FileSettings) -> Grid:
    """The cells of `path`, with rows numbered from 1."""
    check_size(path, settings)
    try:
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            grid = _parquet(path, settings)
        elif path.suffix.lower() in WORKBOOKS:
            grid = _workbook(path, settings)
        else:
            grid = _text(path, settings)
    except UnicodeError as error:
        raise UserError(
            f"it is not {settings.encoding} text ({error}). "
            "Set data.encoding, for instance to cp1252 or utf-16, or save it as UTF-8."
        ) from None
    except DAMAGED as error:
        cause = " ".join(str(error).partition("Possible")[0].split())[:300]
        raise UserError(
            f"it is damaged, cut short or not a table; export it again. {cause}"
        ) from None
    _within(len(grid.cells), "max_rows", settings)
    return grid._replace(cells=grid.cells.set_axis(pd.RangeIndex(1, len(grid.cells) + 1)))


def digest(*paths: Path) -> str:
    """The SHA-256 of the bytes of files, or of folders of parts, one after another."""
    sha256 = hashlib.sha256()
    for part in (part for path in paths for part in _parts(path)):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: sha256)
    return sha256.hexdigest()


def check_size(path: Path, settings: FileSettings) -> None:
    _within(sum(part.stat().st_size for part in _parts(path)) / 1e6, "max_megabytes", settings)


def _parts(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError("there is no such file. Check the path.")
    return sorted(part for part in path.rglob("*") if part.is_file()) if path.is_dir() else [path]


def _within(size: float, limit: str, settings: FileSettings) -> None:
    if size > (most := getattr(settings, limit)):
        raise UserError(
            f"it is past the limit of {most:,} {limit.removeprefix('max_')}. "
            f"Use a part of it, or raise data.{limit} if you have the memory."
        )


def _parquet(path: Path, settings: FileSettings) -> Grid:
    if len(versions := sorted(v for v in path.glob("*/*") if v.name == path.name)) > 1:
        raise UserError(f"it holds the versions of several runs. Name one, such as {versions[-1]}.")
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    _within(dataset.count_rows(), "max_rows", settings)
    # Arrow types keep a whole-number column whole where it has gaps.
    cells = dataset.to_table().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return Grid(cells, True, "Parquet")


def _workbook(path: Path, settings: FileSettings) -> Grid:
    with pd.ExcelFile(path, engine="calamine") as book:
        if settings.sheet not in (None, *book.sheet_names):
            raise UserError(
                f"it has no sheet {settings.sheet!r}; data.sheet may be {book.sheet_names}."
            )
        names = [settings.sheet] if settings.sheet else book.sheet_names
        sheets = pd.read_excel(book, names, header=None, dtype=str, keep_default_na=False)
    filled = [name for name in names if not sheets[name].empty] or names[:1]
    if len(filled) > 1:
        raise UserError(f"it has several sheets. Set data.sheet to one of {filled}.")
    return Grid(sheets[filled[0]], False, f"workbook, sheet {filled[0]!r}")


def _text(path: Path, settings: FileSettings) -> Grid:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        plain = Path(folder, "plain")  # DuckDB reads UTF-8 with one kind of line end
        with (
            opener(path, "rt", encoding=encoding) as source,
            plain.open("w", encoding="utf-8") as copy,
        ):
            head = chunk = source.read(CHUNK)
            while chunk:
                copy.write(chunk)
                _within(copy.tell() / 1e6, "max_megabytes", settings)
                chunk = source.read(CHUNK)
        return _parse(db, plain, head.lstrip()[: 2**16], settings)


def _parse(db: duckdb.DuckDBPyConnection, plain: Path, head: str, settings: FileSettings) -> Grid:
    db.execute("SET enable_progress_bar = false")
    if not head:
        return Grid(pd.DataFrame(), False, "text")
    if re.match(r'(\[\s*)?\{\s*"', head):
        rows = db.sql(f"SELECT COLUMNS(*) ->> '$' FROM read_json(?, {JSON})", params=[str(plain)])
        return Grid(rows.to_arrow_table().to_pandas(), True, "JSON")
    # The sniffer knows commas, semicolons, tabs and bars, but not these two.
    separator = settings.separator or (
        "::" if len(re.findall(r"(?m)^[^,;\t|\n]+::", head)) > 1 else None
    )
    if separator is None and not re.search(r"[,;\t|]", head):
        separator = " "
    options, params = (
        (f"{CSV}, delim = ?", [str(plain), separator]) if separator else (CSV, [str(plain)])
    )
    rows = db.sql(f"FROM read_csv(?, {options})", params=params)
    return Grid(rows.to_arrow_table().to_pandas(), False, "delimited text")
