"""What each row of a log was worth, and which rows are returns and so no purchases."""

import re

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.amounts import as_amounts, as_money, decimal_mark
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import squeezed
from popbias_pipeline.io.formats.settings import FileSettings

RETURNS = "returns, with a negative quantity or price"
TOTAL_NAMES = r"total|extended|line(item)?(amount|value|sum)|revenue"
PAIR = ["user_id", "item_id"]
SUMS = {"value": "revenue", "cost_of_goods": "profit"}  # of money, and the metric that needs each


def with_amounts(
    pairs: pd.DataFrame,
    rows: pd.DataFrame,
    others: pd.DataFrame,
    settings: FileSettings,
    reading: Reading,
) -> pd.DataFrame:
    """The pairs that are no returns, with any `quantity`, `value` and `cost_of_goods`.

    A return's value and cost are taken off those of the purchase which it undoes.
    """
    money = _money_of(rows, reading)
    numbers = (rows[role] for role in ("quantity", money, "cost") if role in rows)
    mark = decimal_mark(numbers, settings)
    is_return = pd.Series(False, pairs.index)
    amounts = {}
    if "quantity" in rows:
        amounts["quantity"], _ = as_amounts(rows["quantity"], "quantity", mark)
        is_return |= amounts["quantity"] < 0
    elif "count" in others and "repeat_times" in others and "time" not in rows:
        counts = others["count"][rows.index]  # as a split writes them
        amounts["quantity"], _ = as_amounts(counts, "quantity", ".")
    if money:
        prices = as_money(rows[money], money, mark, others, settings)
        is_return |= prices < 0
        units = amounts.get("quantity", 1) if money == "price" else 1
        amounts["value"] = (prices * units).abs()
    if "cost" in rows:
        costs = as_money(rows["cost"], "cost", mark, others, settings)
        amounts["cost_of_goods"] = (costs * amounts.get("quantity", 1)).abs()
    for name in SUMS:
        if name not in amounts and name in others and reading.columns["item"] == "item_id":
            sums = others[name][rows.index]  # as a split writes them
            amounts[name], _ = as_amounts(sums, "total", decimal_mark([sums], settings))
    pairs = pairs.assign(**amounts)
    purchases = reading.keep(pairs, ~is_return, RETURNS)
    for name, metric in SUMS.items():
        if name not in purchases or purchases[name].isna().all():
            continue
        if missing := purchases[name].isna().sum():
            roles = money if name == "value" else "cost", "quantity"
            lacking = " or ".join(reading.columns[role] for role in roles if role in rows)
            reading.cautions.append(
                f"{missing:,} rows have no {lacking or name}, and add nothing to {metric}."
            )
        if is_return.any():
            refunds = _refunds(purchases, pairs[is_return], name, "time" in rows)
            purchases = purchases.assign(**{name: purchases[name] - refunds})
    return purchases


def _money_of(rows: pd.DataFrame, reading: Reading) -> str:
    """The role of the column that tells what a row was worth, if there is one."""
    if "total" in rows:
        return "total"
    if "price" not in rows:
        return ""
    name = reading.columns["price"]
    if "quantity" in rows and re.search(TOTAL_NAMES, squeezed(name)):
        raise UserError(
            f"{name} seems to be a line total, and data.columns.price is a unit price, which is "
            f"multiplied by {reading.columns['quantity']}. Name it as data.columns.total instead."
        )
    return "price"


def _refunds(
    purchases: pd.DataFrame, returns: pd.DataFrame, amount: str, has_times: bool
) -> pd.Series:
    """For each purchase, the `amount` of the returns of that item by that user until the next."""

    def in_order(rows: pd.DataFrame) -> pd.DataFrame:
        when = np.asarray(rows["timestamp"] if has_times else rows.index, float)
        return rows[[*PAIR, amount]].assign(when=when, row=rows.index).sort_values("when")

    undone = pd.merge_asof(
        in_order(returns).drop(columns="row"),
        in_order(purchases).drop(columns=amount),
        on="when",
        by=PAIR,
        direction="backward" if has_times else "nearest",
    )
    return undone.groupby("row")[amount].sum().reindex(purchases.index, fill_value=0)
