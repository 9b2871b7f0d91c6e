"""The items that no list may have: a collection of ids, or a shop's export of them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import keyed_as_the_log, mismatches, require_match
from popbias_pipeline.io.columns.roles import Layout, is_item_key, names_of, positions, squeezed
from popbias_pipeline.io.columns.tables import Source, cells_of
from popbias_pipeline.io.formats.files import blamed_on, faults_named
from popbias_pipeline.io.formats.settings import FileSettings, Text
from popbias_pipeline.io.formats.values import as_ids, as_list, as_texts, parse_numbers

ID_LIST = Layout(("item",), ("title",), "exclude")
TEXT = "", ".txt", ".csv", ".tsv"
SEPARATORS = r"[,;\t|]"
# A column of these names says which of its rows are meant.
STOCK = r"stock|availab|inventory|onhand|quantity|qty|soldout|status|active|discontinued"
IN_STOCK = r"(in)?stock|available|active|enabled"
WHERE = "the log or the candidates"


class ExclusionSettings(FileSettings):
    """How a file of items to exclude is read. `where` keeps the rows with a value in a column."""

    where: dict[str, Text] = {}  # noqa: RUF012


def requested_exclusions(given: Any, known: pd.Index) -> list[str]:
    """Those of a serving call. Plain ids are taken as they are, which is quick."""
    if isinstance(given, Source):
        return read_exclusions(given, known)
    return as_texts(as_list(given, "items to exclude"))


def read_exclusions(
    given: Any, known: pd.Index, settings: ExclusionSettings | None = None
) -> list[str]:
    """The ids, which may be none. They are refused unless they are spelt as the `known` are."""
    if not isinstance(given, Source):
        return _checked(pd.Series(requested_exclusions(given, known), dtype="str"), known)
    settings = settings or ExclusionSettings()
    with blamed_on(given, "exclude"):
        if settings.query or (ids := _plain_list(given, settings)) is None:
            ids = _of_table(cells_of(given, ID_LIST, settings), known, settings)
        return _checked(ids.dropna(), known)


def _checked(ids: pd.Series, known: pd.Index) -> list[str]:
    if len(ids):
        require_match("item to exclude", ids, known, WHERE)
        if respelt := mismatches("item", ids, known, WHERE):
            raise UserError(respelt[0])
    return ids.tolist()


def _plain_list(source: Source, settings: ExclusionSettings) -> pd.Series | None:
    """The ids of a text file that has one column or one line. None if it is anything else."""
    if not (isinstance(source, Path) and source.suffix.lower() in TEXT and source.is_file()):
        return None
    with faults_named(settings):
        text = source.read_text("utf-8-sig" if settings.encoding == "utf-8" else settings.encoding)
    lines = [line for line in text.splitlines() if not re.fullmatch(r"sep=.|[\s,;|]*", line)]
    if len(lines) > 1 and re.search(SEPARATORS, "".join(lines)):
        return None
    cells = [cell.strip("\"' []") for line in lines for cell in re.split(SEPARATORS, line)]
    if len(lines) == 1 and any(map(is_item_key, cells)):  # a header, and no row
        return pd.Series(dtype="str")
    column = pd.Series(cells[1:] if cells and is_item_key(cells[0]) else cells, dtype="str")
    # Apart, so that a header of another name does not keep 17.0 below it from reading as 17.
    return pd.concat(as_ids(part, "the item") for part in (column[:1], column[1:]))


def _of_table(cells: pd.DataFrame, known: pd.Index, settings: ExclusionSettings) -> pd.Series:
    if cells.empty:
        return pd.Series(dtype="str")
    keyed = keyed_as_the_log(cells, settings, known)
    key = 0 if cells.shape[1] == 1 else positions(cells, ID_LIST, keyed, {})["item"]
    ids = as_ids(cells.iloc[:, key], "the item")
    others = {name: cells.iloc[:, at] for at, name in enumerate(names_of(cells)) if at != key}
    return ids[_meant(others, settings.where, cells.index).to_numpy()]


def _meant(columns: dict[str, pd.Series], where: dict[str, str], rows: pd.Index) -> pd.Series:
    """The rows that `where` keeps. Without it, a column of stock must be the same in all rows."""
    is_meant = pd.Series(True, rows)
    for name, wanted in where.items():
        if name not in columns:
            raise UserError(f"it has no column {name!r} for exclude.where: {', '.join(columns)}.")
        if wanted != "*":
            is_meant &= _levels(columns[name]).isin(_levels(pd.Series(wanted.split(","))))
    for name, column in () if where else columns.items():
        levels = _levels(column).dropna().unique()
        is_mixed = len(levels) > 1 or any(_is_in_stock(name, level) for level in levels)
        if re.search(STOCK, squeezed(name)) and not is_item_key(name) and is_mixed:
            raise UserError(
                f"its {name} has {', '.join(levels[:4])}, so some of these items may be in stock. "
                f"Export only those to leave out, or set exclude.where.{name} to the values that "
                "mark them, or to * for all."
            )
    return is_meant


def _levels(column: pd.Series) -> pd.Series:
    """Cells in a form that compares. Any stock under 0 is 0."""
    numbers = parse_numbers(column.astype("str")).clip(lower=0)
    words = column.astype("str").map(squeezed, na_action="ignore").astype("str")
    return words.mask(numbers.notna(), numbers.map("{:g}".format))


def _is_in_stock(name: str, level: str) -> bool:
    says_what_is_out = re.search("out|discontinued|unavailable|inactive", squeezed(name))
    if says_what_is_out:
        return level in ("0", "false", "no")
    return bool(re.fullmatch(rf"{IN_STOCK}|true|yes|[1-9].*", level))
