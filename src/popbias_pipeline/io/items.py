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
from popbias_pipeline.io.tables import Source, read_table
from popbias_pipeline.io.values import as_ids

GROUPED = Layout(("item", "group"), ("title",))


def no_items() -> pd.DataFrame:
    """The item table of a log with no file of items."""
    table = pd.DataFrame({"item_id": [], "title": []}, dtype="str")
    return table.assign(groups=pd.Series(dtype=object))


def read_items(settings: DataSettings, source: Source | None = None) -> pd.DataFrame:
    """The item table: one row an item, with `item_id`, `title` and a list of its `groups`."""
    source = settings.items if source is None else source
    if source is None:
        return no_items()
    given = settings.columns
    columns = Columns(title=given.title, group=given.group)
    own = settings.model_copy(update=dict.fromkeys(("header", "separator", "sheet", "quote")))
    layout = ITEMS if given.group is None else GROUPED
    with blamed_on(source):
        try:
            found = read_table(source, layout, own.model_copy(update={"columns": columns}))
        except UserError:
            if not isinstance(given.item, str):
                raise
            # Its items may have the log's unusual name for them.
            columns = columns.model_copy(update={"item": given.item})
            found = read_table(source, layout, own.model_copy(update={"columns": columns}))
        rows = found.reading.keep(found.rows, found.rows["item"].notna(), "with no item")
        found.reading.announce()
        rows = rows.rename(columns={"item": "item_id"})
        titles = rows.reindex(columns=["item_id", "title"]).astype("str")
        table = titles.groupby("item_id", sort=False).first()
        table["groups"] = None
        if "group" in rows:
            table["groups"] = _one_a_row(rows).groupby("item_id")["group"].agg(list)
    return table.reset_index()


def titles_of(table: pd.DataFrame) -> pd.DataFrame:
    """`item_id` and `title`, for the items of an item table that have one."""
    return table[["item_id", "title"]].dropna().reset_index(drop=True)


def item_groups_of(table: pd.DataFrame) -> pd.DataFrame:
    """`item_id` and `group`: a row for each group of each item of an item table."""
    rows = table[["item_id", "groups"]].explode("groups").dropna()
    return rows.rename(columns={"groups": "group"}).astype("str").reset_index(drop=True)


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
