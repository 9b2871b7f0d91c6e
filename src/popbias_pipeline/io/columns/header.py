"""Find a grid's header, and put the parts of a folder together."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import Layout, matches, names_of
from popbias_pipeline.io.formats.cells import Cells, Origin
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.files import read_grids
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.text import SPARE_ROWS
from popbias_pipeline.io.formats.values import NULL_WORDS

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_frame(path: Location, layout: Layout, settings: FileSettings) -> pd.DataFrame:
    """A file's rows under its header, or else under column numbers."""
    parts = []
    skipped = 0
    form = "empty folder"
    for grid, partition in read_grids(path, settings):
        cells = grid.cells
        form = grid.form
        if not grid.named:
            cells, titles = _body(cells, layout, settings)
            skipped += titles
        added = {key: value for key, value in partition.items() if key not in cells}
        if added and not names_of(cells):
            added = dict(enumerate(added.values(), cells.shape[1]))  # type: ignore[arg-type]
        for key, value in added.items():
            cells[key] = pd.Series(None if value == NO_PARTITION else value, cells.index, "str")
        parts += [cells] if len(cells) else []
    cells = parts[0] if len(parts) == 1 else _joined(parts, form)
    if isinstance(path, Path) and path.is_dir():
        form += " in parts"
    return Cells.of(cells, Origin(str(path), form, skipped))


def _joined(parts: list[pd.DataFrame], form: str) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame()
    kinds = list({frozenset(names_of(part)): names_of(part) for part in parts}.values())
    if len(kinds) > 1 and form != "JSON":  # JSON leaves out what is null
        raise UserError(
            f"its parts have different columns, {kinds[0] or 'none named'} and "
            f"{kinds[1] or 'none named'}. Give a folder of one table's parts, or one file."
        )
    cells = pd.concat(parts)
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _body(cells: pd.DataFrame, layout: Layout, settings: FileSettings) -> tuple[pd.DataFrame, int]:
    """The rows of data, and the number of titles and further headers that were among them."""
    cells = cells.apply(lambda column: column.astype("str").str.strip().replace("", None))
    cells = cells.dropna(how="all")
    by_position = any(isinstance(at, int) for _, at in settings.columns)
    if not by_position:  # positions count empty columns
        cells = cells.dropna(how="all", axis=1)
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    top = cells.head(SPARE_ROWS).fillna("").to_numpy().tolist()
    if not top:
        return cells, 0
    numbers = [str(n) for n in range(cells.shape[1])]
    is_ragged = len({sum(map(bool, row)) for row in top[1:]}) > 2
    by_pandas = top[0] == ["", *numbers[:-1]] or (
        top[0] == numbers and len(numbers) > 2 and not is_ragged
    )
    if by_pandas and settings.header is not False:  # its header for columns with no names
        return cells.iloc[1:], 0

    claims = [sum(bool(matches(row, role, settings)) for role in layout.roles) for row in top]
    filled = [sum(map(bool, row)) for row in top]
    first_full = next(at for at, count in enumerate(filled) if count >= int(np.median(filled)))
    at = int(np.argmax(claims))
    if claims[at] < 2 and not (claims[at] and at < first_full and filled[at] > 1):
        at = first_full
    has_header = settings.header
    if has_header is None:
        has_header = max(claims) > 1 or _is_header(top[at], top[at + 1 :], settings)
    if not has_header:
        first = next((at for at, count in enumerate(filled) if count > 1), 0)
        return cells.iloc[first:], first
    body = cells.iloc[at + 1 :]
    is_header_again = np.logical_and.reduce(
        [body.iloc[:, n].eq(name).to_numpy() for n, name in enumerate(top[at]) if name]
    )
    return body[~is_header_again].set_axis(top[at], axis=1), at + int(is_header_again.sum())


def _is_header(row: list[str], below: list[list[str]], settings: FileSettings) -> bool:
    """It has no digit, as a row of a log would; or it names the user; or has words over numbers."""
    if not re.search(r"\d", "".join(row)):
        return True
    if any(row[at] not in (other[at] for other in below) for at in matches(row, "user", settings)):
        return True
    words = [
        bool(re.match(r"[^\W\d]", cell)) and not re.fullmatch(NULL_WORDS, cell) for cell in row
    ]
    numeric = [
        all(re.fullmatch(r"[-+\d.,: /TZ]*", other[at]) for other in below) for at in range(len(row))
    ]
    return (
        all(w or not cell for w, cell in zip(words, row, strict=True))
        and any(numeric)
        and bool(below)
    )
