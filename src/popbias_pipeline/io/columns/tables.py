"""From a file or a DataFrame to columns by role, with the account of how."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.header import read_frame
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import Layout, names_of, positions
from popbias_pipeline.io.columns.shapes import BETWEEN_ITEMS, PLACE, SEVERAL_IDS, reshape
from popbias_pipeline.io.formats.cells import Cells, Origin, origin_of
from popbias_pipeline.io.formats.databases.table import Location, location_of
from popbias_pipeline.io.formats.nested import is_nested
from popbias_pipeline.io.formats.query import queried
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import NULL_WORDS, as_ids, without_nulls

Source: TypeAlias = Location | pd.DataFrame
NO_ROWS = "it has no rows of data. Export it again, with its rows."


class Table(NamedTuple):
    """`rows` has a column a role, and `others` the rest. `lines` is as in `Shaped`."""

    rows: pd.DataFrame
    others: pd.DataFrame
    lines: np.ndarray | None
    reading: Reading


def read_table(source: Source, layout: Layout, settings: FileSettings) -> Table:
    """Find the columns of the layout's roles. Ids become text; the rest stay as they are."""
    cells = cells_of(source, layout, settings)
    origin = origin_of(cells)
    reading = Reading(origin.name, origin.form or "DataFrame")
    if origin.form is None or not cells.index.is_unique:
        cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    if names_of(cells):
        cells = cells.set_axis(names_of(cells), axis=1)
    if cells.empty:
        raise UserError(f"{layout.prefix}.query leaves no rows." if origin.is_queried else NO_ROWS)
    try:
        cells, reading.shape, fixed, lines = reshape(_without_bytes(cells), layout, settings)
        if cells.empty:
            raise UserError(NO_ROWS)
        found = positions(cells, layout, settings, fixed)
        _refuse_nested_keys(cells, found)
    except UserError as error:
        way_out = f"A file of any other shape can be reshaped by {layout.prefix}.query."
        raise UserError(f"{error.message} {way_out}") from None
    settings.check("max_rows", len(cells))

    names = names_of(cells)
    if PLACE in names and "rank" in layout.roles:
        found.setdefault("rank", names.index(PLACE))
    reading.columns = {role: names[at] if names else f"column {at}" for role, at in found.items()}
    reading.unused["titles or repeated headers"] = origin.titles
    reading.rows = len(cells) + origin.titles
    rows = pd.DataFrame({role: cells.iloc[:, at] for role, at in found.items()})
    for role in rows:
        if role in ("user", "item"):
            rows[role] = _ids(rows[role], role, reading, settings)
        elif role in ("time", "rating", "rank", "score"):
            rows[role] = without_nulls(rows[role])
    others = cells.iloc[:, [at for at in range(cells.shape[1]) if at not in found.values()]]
    return Table(rows, others, lines, reading)


def cells_of(source: Source, layout: Layout, settings: FileSettings) -> pd.DataFrame:
    """A table's cells under its own columns, or under those of its query."""
    return queried(raw_cells(source, layout, settings), settings)


def raw_cells(source: Source, layout: Layout, settings: FileSettings) -> pd.DataFrame:
    """A table's cells before any query."""
    return source if isinstance(source, pd.DataFrame) else read_frame(source, layout, settings)


def only_products(rows: pd.DataFrame, settings: FileSettings, reading: Reading) -> pd.DataFrame:
    """The rows whose `item` is not named as postage, a fee or the like."""
    is_product = ~rows["item"].isin(settings.not_products)
    return reading.keep(rows, is_product, "of things that are not products (data.not_products)")


def source_of(table: Source | str, name: str) -> Source:
    """A path, a database's table, or a DataFrame that goes by `name` in messages."""
    return Cells.of(table, Origin(name)) if isinstance(table, pd.DataFrame) else location_of(table)


def _refuse_nested_keys(cells: pd.DataFrame, found: dict[str, int]) -> None:
    for role in found.keys() & {"user", "item"}:
        column = cells.iloc[:, found[role]]
        if is_nested(column):
            example = str(column.dropna().iloc[0])[:40]
            raise UserError(f"{column.name} holds lists or records, such as {example}, not ids.")


def _without_bytes(cells: pd.DataFrame) -> pd.DataFrame:
    """Binary columns, such as UUIDs, as the text of their ids."""
    cells = cells.copy(deep=False)
    for at, (name, column) in enumerate(cells.head(1000).items()):
        if column.dtype.kind in "OS" and isinstance(next(iter(column.dropna()), None), bytes):
            cells.isetitem(at, as_ids(cells.iloc[:, at], str(name)))
    return cells


def _ids(column: pd.Series, role: str, reading: Reading, settings: FileSettings) -> pd.Series:
    name = reading.columns[role]
    ids = as_ids(column, name)
    lost = column[ids.isna() & column.notna()].astype("str").str.strip()
    if words := [word for word in lost.unique() if word]:
        reading.cautions.append(f"{words[0]} in {name} is read as no {role}.")
    several = f".*{BETWEEN_ITEMS}.*" if settings.shape == "lines" else SEVERAL_IDS
    if role == "item" and ids.head(1000).str.fullmatch(several).mean() > 0.5:
        complaint = (
            f"{name} seems to hold several items in a cell, such as {ids.dropna().iloc[0][:40]!r}. "
            "To part them, give data.query."
        )
        if settings.shape == "lines":
            raise UserError(complaint)
        reading.cautions.append(complaint)
    distinct = ids.drop_duplicates()
    doubtful = ids[ids.isin(distinct[distinct.str.fullmatch(NULL_WORDS)])]
    if len(doubtful) > 1:
        reading.cautions.append(
            f"{name} has the id {doubtful.iloc[0]} in {len(doubtful):,} rows, read as one {role}. "
            "If that stands for none, empty those cells."
        )
    return ids
