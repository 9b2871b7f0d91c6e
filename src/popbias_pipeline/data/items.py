"""The item table: a row an item, with its `title` and a list of its `groups`."""

import pandas as pd


def no_items() -> pd.DataFrame:
    """The item table of a log with no file of items."""
    table = pd.DataFrame({"item_id": [], "title": []}, dtype="str")
    return table.assign(groups=pd.Series(dtype=object))


def titles_of(table: pd.DataFrame) -> pd.DataFrame:
    """`item_id` and `title`, for the items of an item table that have one."""
    return table[["item_id", "title"]].dropna().reset_index(drop=True)


def item_groups_of(table: pd.DataFrame) -> pd.DataFrame:
    """`item_id` and `group`: a row for each group of each item of an item table."""
    rows = table[["item_id", "groups"]].explode("groups").dropna()
    return rows.rename(columns={"groups": "group"}).astype("str").reset_index(drop=True)
