"""What users were shown and passed over, as a serving call is told it."""

from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import Layout
from popbias_pipeline.io.columns.tables import Source, cells_of, read_table
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.values import as_list, as_numbers, as_texts

SHOWN = Layout(("item",), ("user", "rank"), "lists")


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
    return _table(given, needs_users)


def _table(source: Source, needs_users: bool) -> pd.DataFrame | None:
    layout = SHOWN._replace(required=("user", "item"), optional=("rank",)) if needs_users else SHOWN
    with blamed_on(source):
        cells = cells_of(source, layout, ListSettings())
        if cells.empty:  # nothing was shown yet
            return None
        rows = read_table(cells, layout, ListSettings()).rows
        ranks = as_numbers(rows.reindex(columns=["rank"])["rank"], "rank")
        if (ranks < 0).any():
            raise UserError("it has a rank below 0. Count places from 0 or 1.")
        return rows.assign(rank=ranks + 1 if ranks.min() == 0 else ranks)
