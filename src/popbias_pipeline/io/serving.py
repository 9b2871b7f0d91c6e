"""The small inputs of a serving call: items to leave out, and what was shown and passed over."""

from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.databases import DatabaseTable
from popbias_pipeline.io.files import blamed_on, faults_named
from popbias_pipeline.io.roles import Layout
from popbias_pipeline.io.settings import ListSettings
from popbias_pipeline.io.tables import Source, read_table
from popbias_pipeline.io.values import as_ids, as_list, as_numbers, as_texts

ID_LIST = Layout(("item",), ())
SHOWN = Layout(("item",), ("user", "rank"), "lists")


def read_ids(given: Any) -> list[str]:
    """Item ids: a collection of them, or a table or file with a column of them."""
    if not isinstance(given, Source):
        return as_texts(as_list(given, "items to exclude"))
    with blamed_on(given):
        if (column := first_column(given)) is not None:
            # Apart, so that a header does not keep 17.0 below it from reading as 17.
            parts = (as_ids(part, "the item").dropna() for part in (column[:1], column[1:]))
            return pd.concat(parts).tolist()
        return read_table(given, ID_LIST, ListSettings()).rows["item"].dropna().tolist()


def first_column(source: Source) -> pd.Series | None:
    """The cells of a table that has one column. A header among them does no harm: it is no id."""
    if isinstance(source, pd.DataFrame):
        return source.iloc[:, 0] if source.shape[1] == 1 else None
    if isinstance(source, DatabaseTable):
        return None
    if source.is_file() and source.suffix.lower() in ("", ".txt", ".csv", ".tsv"):
        with faults_named(ListSettings()):
            lines = pd.Series(source.read_text("utf-8-sig").splitlines(), dtype="str")
        lines = lines[(lines.str.strip() != "") & ~lines.str.fullmatch("sep=.")]
        if not lines.str.contains(r"[,;\t|]").any():
            return lines.str.strip('"')
    return None


def read_shown(given: Any, needs_users: bool) -> pd.DataFrame | None:
    """A row a showing, with `item`, `rank` (NaN if unknown) and any `user`; None if there is none.

    One user's showings may be plain item ids.
    """
    if not isinstance(given, Source):
        if not (ids := as_texts(as_list(given, "items shown"))):
            return None
        if needs_users:
            raise UserError("For several users, give what was shown as a table of user and item.")
        return pd.DataFrame({"item": ids, "rank": np.nan})
    return None if isinstance(given, pd.DataFrame) and given.empty else _table(given, needs_users)


def _table(source: Source, needs_users: bool) -> pd.DataFrame:
    layout = SHOWN._replace(required=("user", "item"), optional=("rank",)) if needs_users else SHOWN
    with blamed_on(source):
        rows = read_table(source, layout, ListSettings()).rows
        ranks = (
            as_numbers(rows["rank"], "rank") if "rank" in rows else pd.Series(np.nan, rows.index)
        )
        if (ranks < 0).any():
            raise UserError("it has a rank below 0. Count places from 0 or 1.")
        return rows.assign(rank=ranks + 1 if ranks.min() == 0 else ranks)
