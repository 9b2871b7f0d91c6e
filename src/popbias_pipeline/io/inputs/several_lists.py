"""A user's lists of two systems, or of two days, must not merge into one."""

import re

import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import squeezed
from popbias_pipeline.io.columns.shapes import PLACE
from popbias_pipeline.io.columns.tables import Table
from popbias_pipeline.io.formats.nested import is_nested
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.values import as_ids

SECONDS_BETWEEN_ROWS = 30  # of one dated list, at most
SYSTEMS = (
    r"(algo(rithm)?|model|system|method|recommender|run|variant|arm|strategy)(id|name|version)?"
)
DATES = r"\w*(date|day|week|month|time|timestamp|snapshot|batch|request)(id)?|dt|ds|ts|\w+edat"


def times_of_lists(rows: pd.DataFrame, times: pd.Series) -> pd.Series:
    """The time of each row's list. A server may stamp a list's rows one by one, moments apart."""
    key = "rank" if "rank" in rows else "item"
    table = pd.DataFrame({"user": rows["user"], "time": times, "key": rows[key]})
    table = table.sort_values(["user", "time"])
    is_near = table.groupby("user")["time"].diff() <= SECONDS_BETWEEN_ROWS
    table["burst"] = (~is_near).cumsum()
    # A burst holds several lists where a rank or an item comes again, at another time.
    table["list"] = table.groupby(["burst", "key"], dropna=False)["time"].rank(method="dense")
    if key == "item":  # that does not tell which list the other items are of
        has_several = table.groupby("burst")["list"].transform("max") > 1
        table["list"] = table["time"].where(has_several, 0)
    return table.groupby(["burst", "list"])["time"].transform("min")[rows.index]


def one_list_each(table: Table, settings: ListSettings) -> pd.DataFrame:
    """The rows that `lists.where` selects. They are refused if a user still has several lists."""
    rows, others, lines, reading = table
    others = others.set_axis([str(name) for name in others], axis=1)
    if lines is not None:
        rows = rows.assign(line=lines)
    rows = _selected(rows, others, settings.where, reading)
    if lines is not None:
        may_be_several = rows.pop("line").groupby(rows["user"]).nunique().max() > 1
    else:
        may_be_several = "rank" not in rows or rows.duplicated(["user", "rank"]).any()
    if not may_be_several or settings.shape == "rows":
        return rows

    repeats = rows.dropna(subset="item").query("item != '-1'").duplicated(["user", "item"]).sum()
    for name, column in others.loc[rows.index].items():
        if _tells_lists_apart(str(name), column, rows, has_repeats=repeats > 0):
            raise UserError(
                f"a user has several lists, which {name} tells apart. Choose one, as in "
                f"lists.where.{name}={column.dropna().iloc[0]}, or set lists.shape=rows if they "
                "are one."
            )
    if lines is not None:
        raise UserError(
            "a user has lists in several rows. Keep one list a user, or give each item a row of "
            "its own with lists.query."
        )
    if repeats > len(rows) / 10:
        reading.cautions.append(
            f"{repeats:,} rows repeat a user and item. Are these several lists?"
        )
    return rows


def _selected(
    rows: pd.DataFrame, others: pd.DataFrame, where: dict[str, str], reading: Reading
) -> pd.DataFrame:
    for name, value in where.items():
        if name not in others:
            raise UserError(f"it has no column {name} for lists.where; it has {list(others)}.")
        wanted = as_ids(others[name], name)[rows.index] == value
        if not wanted.any():
            raise UserError(f"no row has the {name} {value!r}. Check lists.where.")
        rows = reading.keep(rows, wanted, f"with another {name} (lists.where)")
    return rows


def _tells_lists_apart(name: str, column: pd.Series, rows: pd.DataFrame, has_repeats: bool) -> bool:
    """Such a column has a few values for each user, and is no attribute of the item.

    It must also be named as a system or a date is, or else account for every repeated item.
    """
    if name == PLACE or is_nested(column):
        return False
    codes = pd.Series(pd.factorize(column)[0], rows.index)
    parts = codes.groupby(rows["user"]).nunique().sum()
    if not rows["user"].nunique() < parts <= len(rows) / 2:
        return False
    if codes.groupby(rows["item"]).nunique().max() == 1:
        return False
    if re.fullmatch(f"{SYSTEMS}|{DATES}", squeezed(name)):
        return True
    coded = rows.assign(code=codes).query("item != '-1'")
    return has_repeats and not coded.duplicated(["user", "item", "code"]).any()
