"""The one place that decides a file's shape, and turns it into one row a user and item."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.core.ids import place_in_run
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import (
    DATED_LISTS,
    LIST_NAMES,
    Layout,
    matches,
    names_of,
    squeezed,
)
from popbias_pipeline.io.formats import nested
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import are_ratings, are_times, parse_numbers

PLACE = "its place"
BETWEEN_ITEMS = r"\s*[\s,;|]\s*"
SEVERAL_IDS = rf"[\w-]*\d[\w-]*({BETWEEN_ITEMS}[\w-]*\d[\w-]*)+"


class Shaped(NamedTuple):
    """`roles` names the columns that the shape settles. `lines` is each row's row in the file."""

    cells: pd.DataFrame
    shape: str = "one row each"
    roles: dict[str, str] = {}  # noqa: RUF012
    lines: np.ndarray | None = None


def reshape(cells: pd.DataFrame, layout: Layout, settings: FileSettings) -> Shaped:
    """The cells with one row a user and item, whatever shape they came in."""
    if settings.shape == "rows" or "user" not in layout.required:
        return Shaped(cells)
    if not names_of(cells):
        if isinstance(settings.columns.item, int):
            return Shaped(cells)
        if cells.shape[1] != 2 or not nested.is_nested(cells.iloc[:, 1]):
            return _lines(cells) if settings.shape or _are_lines(cells, layout) else Shaped(cells)
        cells = cells.set_axis(["user", "items"], axis=1)

    item = _claimed(cells, "item", settings)
    if item and not any(nested.is_nested(cells.iloc[:, at]) for at in item):
        return _joined(cells, item, layout, settings) or Shaped(cells)
    cells, lists = _opened(cells)
    if lists and not _claimed(cells, "item", settings):
        return _unnested(cells, lists, settings)
    if lists and not _claimed(cells, "user", settings):
        raise UserError(f"it has a list in {next(iter(lists))} beside its item, and no user.")
    lists_named = [n for n, name in enumerate(cells) if re.fullmatch(LIST_NAMES, squeezed(name))]
    found = None if _claimed(cells, "item", settings) else _wide(cells, settings)
    return found or _joined(cells, lists_named, layout, settings) or Shaped(cells)


def _claimed(cells: pd.DataFrame, role: str, settings: FileSettings) -> list[int]:
    given = getattr(settings.columns, role)
    if isinstance(given, int):
        return [given] if given < cells.shape[1] else []
    return matches(names_of(cells), role, settings)


def _are_lines(cells: pd.DataFrame, layout: Layout) -> bool:
    """With no header: does each line have a user and then their items?"""
    width = cells.shape[1]
    users = cells.iloc[:, 0]
    last = cells.iloc[:, -1]
    if width < 2 or len(cells) < 3 or users.nunique() < 0.9 * len(cells):
        return False
    if width == 2:
        return last.astype("str").str.fullmatch(rf"\w*\d\w*({BETWEEN_ITEMS}\w*\d\w*)+").mean() > 0.5
    shared = [cells.iloc[:, at] for at in (1, -1)]
    alike = are_times(shared[0]) == are_times(shared[1]) and not (parse_numbers(last) % 1 > 0).any()
    lengths = cells.notna().sum(axis=1).nunique()
    if alike and (lengths > 2 or (width > 4 and not are_ratings(cells.iloc[:, 2]))):
        return True
    if not alike or (
        lengths == 1 and are_ratings(cells.iloc[:, 2]) and cells.iloc[:, 2].nunique() <= 10
    ):
        return False
    raise UserError(
        "it has no header and one line a user, so its columns could all be items. Set "
        f"{layout.prefix}.shape=lines if they are, or {layout.prefix}.shape=rows if only one is."
    )


def _lines(cells: pd.DataFrame) -> Shaped:
    rest = cells.iloc[:, 1:].astype("str")
    items = rest.iloc[:, 0].fillna("").str.cat(rest.iloc[:, 1:], sep=" ", na_rep="")
    user = cells.iloc[:, :1].set_axis(["the first column"], axis=1)
    found = _split(user, "the others", items)
    roles = found.roles | {"user": "the first column"}
    return found._replace(shape="a user and then their items on each line", roles=roles)


def _joined(
    cells: pd.DataFrame, columns: list[int], layout: Layout, settings: FileSettings
) -> Shaped | None:
    """One row a user, whose cell has ids with only spaces, commas or bars between them."""
    user = _claimed(cells, "user", settings)
    if len(columns) != 1 or len(user) != 1:
        return None
    items = cells.iloc[:, columns[0]]

    several = items.head(1000).astype("str").str.fullmatch(SEVERAL_IDS).mean() > 0.5
    keys = user + _claimed(cells, "time", settings) if layout == DATED_LISTS else user
    in_rows = _claimed(cells, "rank" if layout.prefix == "lists" else "time", settings)
    if (settings.shape or several) and not in_rows and not cells.iloc[:, keys].duplicated().any():
        return _split(cells.drop(columns=items.name), str(items.name), items)
    return None


def _split(cells: pd.DataFrame, name: str, items: pd.Series) -> Shaped:
    text = pa.table({"items": items.astype("str").str.strip().replace("", None)})[0]
    lists = pc.split_pattern_regex(text, BETWEEN_ITEMS).combine_chunks()
    return _by_entry(cells, *nested.entries_of(name, lists), name, "a list in a cell")


def _opened(cells: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pa.Array]]:
    """Records give way to their fields, and lists are set apart."""
    plain = []
    lists = {}
    for name, column in cells.items():
        if not nested.is_nested(column):
            plain.append(column)
            continue
        for field, values in nested.fields_of(str(name), nested.as_arrow(column)):
            if isinstance(values.type, nested.LISTS):
                lists[field] = values
            else:
                plain.append(_series(values, field).set_axis(cells.index))
    return pd.concat(plain, axis=1) if plain else cells.iloc[:, :0], lists


def _unnested(cells: pd.DataFrame, lists: dict[str, pa.Array], settings: FileSettings) -> Shaped:
    entries = {name: nested.entries_of(name, values) for name, values in lists.items()}
    items = [
        (name, field)
        for name, (_, fields) in entries.items()
        for field, _ in fields
        if matches([field], "item", settings) or re.fullmatch(f"id|{LIST_NAMES}", squeezed(field))
    ]
    given = [(name, field) for name, field in items if settings.columns.item in (name, field)]
    only = [(name, fields[0][0]) for name, (_, fields) in entries.items() if len(fields) == 1]
    rivals = (
        given
        or [pair for pair in items if not matches(pair[1:], "score", settings)]
        or items
        or only
    )
    if len(rivals) != 1:
        known = " or ".join(field for _, fields in entries.values() for field, _ in fields)
        raise UserError(f"the item column could be {known}. Set data.columns.item to its name.")
    ((name, item),) = rivals
    rows = entries[name][0]
    fields = [f for own, fields in entries.values() if np.array_equal(own, rows) for f in fields]
    return _by_entry(cells, rows, fields, item, f"one row a user, with a list in {name}")


def _wide(cells: pd.DataFrame, settings: FileSettings) -> Shaped | None:
    """Columns such as rec_1 to rec_k, and perhaps score_1 to score_k."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for at, name in enumerate(names_of(cells)):
        if parts := re.fullmatch(r"(\D*)(\d+)(\D*)", squeezed(name)):
            families[parts[1] + parts[3]][int(parts[2])] = at
    families = {name: at for name, at in families.items() if len(at) > 1}
    scores = [name for name in families if re.search("score|rating|prob|dist", name)]
    items = [name for name in families if name not in scores]
    if len(items) > 1:
        items = [name for name in items if matches([name], "item", settings)]
    if len(items) != 1:
        return None
    places = sorted(families[items[0]])
    fields = []
    for family in items + [name for name in scores if sorted(families[name]) == places][:1]:
        block = cells.iloc[:, [families[family][place] for place in places]]
        values = pd.concat([column.reset_index(drop=True) for _, column in block.items()])
        name = f"{block.columns[0]} to {block.columns[-1]}" if family in items else family
        fields.append((name, values.sort_index(kind="stable")))
    rows = fields[0][1].index.to_numpy()
    filled = fields[0][1].notna().to_numpy()
    rest = cells.drop(
        columns=cells.columns[[at for own in families.values() for at in own.values()]]
    )
    found = _by_entry(rest, rows, fields, fields[0][0], "one row a user, with a column a place")
    return found._replace(cells=found.cells[filled], lines=rows[filled])


def _series(values: pa.Array | pd.Series, name: str) -> pd.Series:
    series = (
        values
        if isinstance(values, pd.Series)
        else pd.Series(pd.arrays.ArrowExtensionArray(values))
    )
    return series.rename(name).reset_index(drop=True)


def _by_entry(cells: pd.DataFrame, rows: np.ndarray, fields: list, item: str, shape: str) -> Shaped:
    """A row for each entry: its own fields, its place, and the cells of the row that held it."""
    inner = [_series(values, name) for name, values in fields]
    outer = cells.drop(columns=[name for name, _ in fields], errors="ignore").take(rows)
    place = pd.Series(place_in_run(rows) + 1, name=PLACE)
    cells = pd.concat([outer.reset_index(drop=True), *inner, place], axis=1)
    return Shaped(cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), shape, {"item": item}, rows)
