"""The optional file of items: their titles, and their suppliers or categories."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.errors import UserError
from popbias_pipeline.io import nested
from popbias_pipeline.io.files import blamed_on
from popbias_pipeline.io.roles import ITEMS, Layout
from popbias_pipeline.io.settings import Columns, DataSettings
from popbias_pipeline.io.tables import read_table
from popbias_pipeline.io.values import as_ids

GROUPED = Layout(("item", "group"), ("title",))


def read_items(settings: DataSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`item_id` with `title`, and `item_id` with `group`: a row for each group of an item."""
    titles, groups = (
        pd.DataFrame({"item_id": [], role: []}, dtype="str") for role in ("title", "group")
    )
    if settings.items is None:
        return titles, groups
    given = settings.columns
    columns = Columns(title=given.title, group=given.group)
    own = settings.model_copy(update=dict.fromkeys(("header", "separator", "sheet", "quote")))
    layout = ITEMS if given.group is None else GROUPED
    with blamed_on(settings.items):
        try:
            table = read_table(settings.items, layout, own.model_copy(update={"columns": columns}))
        except UserError:
            if not isinstance(given.item, str):
                raise
            # Its items may have the log's unusual name for them.
            columns = columns.model_copy(update={"item": given.item})
            table = read_table(settings.items, layout, own.model_copy(update={"columns": columns}))
        rows = table.reading.keep(table.rows, table.rows["item"].notna(), "with no item")
        table.reading.announce()
        rows = rows.rename(columns={"item": "item_id"})
        if "title" in rows:
            titles = rows[["item_id", "title"]].dropna().drop_duplicates("item_id").astype("str")
        if "group" in rows:
            groups = _one_a_row(rows)
    return titles.reset_index(drop=True), groups.reset_index(drop=True)


def _one_a_row(rows: pd.DataFrame) -> pd.DataFrame:
    """Several groups may come as several rows, as a list, or with bars between them."""
    if nested.is_nested(rows["group"]):
        lists = nested.as_arrow(rows["group"])
    else:
        lists = pc.split_pattern(pa.table({"g": as_ids(rows["group"], "the group")})[0], "|")
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    groups = as_ids(pc.list_flatten(lists).to_pandas(), "the group")
    items = rows["item_id"].take(np.arange(len(rows)).repeat(lengths)).reset_index(drop=True)
    return pd.DataFrame({"item_id": items, "group": groups}).dropna().drop_duplicates()
