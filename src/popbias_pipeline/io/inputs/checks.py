"""What any log or table of pairs must satisfy. Each refusal names its cause and its mend."""

import re

import pandas as pd

from popbias_pipeline.data.cut import DAY
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import names_of, squeezed
from popbias_pipeline.io.formats.values import as_ids

FEWEST_ROWS = 100  # from which a share tells anything
BIG_LOG = 1000  # rows
MOST_NEW = 0.95  # of the rows, with an item that no earlier row has
MOST_OF_ONE_USER = 0.1  # of the rows
MOST_TIMES_THE_NEXT = 5
MOST_SPREAD = 0.05  # of the orders
FEWEST_SPREAD = 10


def _refuse(complaint: str, prefix: str = "data") -> None:
    raise UserError(f"{complaint} If the file is right as it is, set {prefix}.checks=false.")


def check_items_recur(items: pd.Series, name: str) -> None:
    """Refuse a column that is the key of each row, and not of a product."""
    if len(items) >= FEWEST_ROWS and items.nunique() > MOST_NEW * len(items):
        _refuse(
            f"{name} is new on almost every row, so it seems to be the key of an order's line. "
            "Set data.columns.item to the column of products."
        )


def check_no_user_is_a_crowd(users: pd.Series, name: str) -> None:
    """Refuse one id that stands for all guests."""
    if len(users) < BIG_LOG:
        return
    counts = users.value_counts()
    share = counts.iloc[0] / len(users)
    runner_up = counts.iloc[1] if len(counts) > 1 else 0
    if share > MOST_OF_ONE_USER and counts.iloc[0] > MOST_TIMES_THE_NEXT * runner_up:
        user = counts.index[0]
        _refuse(
            f"the user {user} has {share:.0%} of its rows, as guests under one id would. Empty "
            f"that id with data.query: SELECT * REPLACE (nullif(\"{name}\"::VARCHAR, '{user}') "
            f'AS "{name}") FROM file.'
        )


def check_orders_are_single(
    orders: pd.Series, times: pd.Series, customers: pd.Series | None, name: str
) -> None:
    """Refuse a column of orders whose numbers come again, as those of two stores do."""
    by_order = times.groupby(orders)
    spread = {"more than a day": by_order.max() - by_order.min() > DAY}
    if customers is not None:
        spread["several customers"] = customers.groupby(orders).nunique() > 1
    for what, is_spread in spread.items():
        if is_spread.sum() >= FEWEST_SPREAD and is_spread.mean() > MOST_SPREAD:
            _refuse(
                f"{is_spread.mean():.0%} of the orders in {name}, such as {is_spread.idxmax()}, "
                f"span {what}. Set data.columns.session to another column, or join the order's "
                "number to its store's with data.query."
            )


def check_no_row_is_a_child(cells: pd.DataFrame) -> None:
    """Refuse rows that point to other rows, as a variant's does. Each sale would count twice."""
    names = names_of(cells)
    for at, name in enumerate(names):
        if not re.fullmatch(r"\w*parent\w*", squeezed(name)):
            continue
        parents = as_ids(cells.iloc[:, at], name).dropna()
        parents = parents[parents != "0"]
        for key, column in cells.items() if len(parents) else ():
            is_key = key != name and squeezed(str(key)).endswith("id") and column.is_unique
            if is_key and parents.isin(as_ids(column, str(key))).all():
                _refuse(
                    f"{len(parents):,} rows are children of other rows: their {name} is another "
                    f"row's {key}. Keep one row a sale with data.query: SELECT * FROM file WHERE "
                    f"coalesce(\"{name}\"::VARCHAR, '0') = '0'."
                )


def check_both_directions(lists: pd.DataFrame) -> None:
    """Refuse lists by anchor in which no two items are on each other's page."""
    pairs = lists.loc[lists["user_id"] != lists["item_id"], ["user_id", "item_id"]]
    could_return = pairs[pairs["item_id"].isin(pairs["user_id"].unique())]
    turned = could_return.set_axis(["item_id", "user_id"], axis=1)
    if len(could_return) >= FEWEST_ROWS and could_return.merge(turned).empty:
        _refuse(
            "it holds each pair in one direction only, so half of each page is missing. Add the "
            "other direction with lists.query: SELECT a AS anchor_id, b AS item_id, score FROM "
            "file UNION ALL SELECT b, a, score FROM file, under your columns' names.",
            "lists",
        )
