"""For merchandisers: the items that lists bury, and those that a repair may promote in vain."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from popbias_pipeline.data.cut import DAY
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import values_of
from popbias_pipeline.evaluation.opportunity import bands_of
from popbias_pipeline.evaluation.settings import EvaluationSettings

BESTSELLERS = 20
ALPHA = 0.05
ERROR_OF_COUNTS = np.sqrt(0.5)  # of the difference between the roots of two Poisson counts
NOTABLE_RISE = 0.002  # of all slots


def due_of(items: pd.DataFrame) -> pd.Series:
    """From one system's results by item: all of its slots, times each item's share of buyers."""
    return items["exposure"].sum() * items["popularity_now"] / items["popularity_now"].sum()


def are_buried(items: pd.DataFrame, settings: EvaluationSettings) -> pd.Series:
    """Whether each of those items has many buyers, and gets far under its due."""
    has_many = items["popularity_now"] >= settings.buried_buyers
    return has_many & (items["exposure"] < settings.buried_share * due_of(items))


def are_newly_buried(
    before: pd.DataFrame, after: pd.DataFrame, settings: EvaluationSettings, is_retrained: bool
) -> pd.Series:
    """From two systems' results for the same items: whether only the second buries each.

    Its fall must also be more than chance gives. A treatment of one model has only the luck of who
    the users are. A model that `is_retrained` has the luck of its training too.
    """
    is_new = are_buried(after, settings) & ~are_buried(before, settings)
    if not is_new.any():
        return is_new
    fall = np.sqrt(before["exposure"]) - np.sqrt(after["exposure"])
    if not is_retrained:
        return is_new & (fall > ndtri(1 - ALPHA) * ERROR_OF_COUNTS)
    is_judged = before["popularity_now"] >= settings.buried_buyers
    popularity = before["popularity_now"].to_numpy()
    bands = pd.Series(bands_of(popularity, popularity), before.index)
    # Luck raises items as far as it lowers them, so the rises in a band tell how far that is.
    squared_rises = (fall**2).where(is_judged & (fall < 0))
    error = np.fmax(np.sqrt(squared_rises.groupby(bands).transform("mean")), ERROR_OF_COUNTS)
    return is_new & (fall > ndtri(1 - ALPHA / is_judged.sum()) * error)


def sales_places(items: pd.DataFrame) -> pd.Series:
    """Each item's rank by popularity now, from 1."""
    return items["popularity_now"].rank(method="min", ascending=False)


def still_sell(items: pd.DataFrame) -> pd.Series:
    """Whether each item has at least half as large a share of the test as of popularity now."""
    expected = items["test_users"].sum() * items["popularity_now"] / items["popularity_now"].sum()
    return items["test_users"] >= expected / 2


def buyers_of(rows: pd.DataFrame) -> pd.Series:
    """By item, the number of its users."""
    return rows.groupby("item_id")["user_id"].nunique()


def buried_items(
    per_item: list[pd.DataFrame],
    dataset: Dataset,
    test: pd.DataFrame,
    settings: EvaluationSettings,
    is_retrained: bool,
) -> pd.DataFrame:
    """The items that the first system's lists bury, and those that the last one's newly bury.

    `slots_after` is of the last system, if there are several. `sales` is what was spent on it in
    the test, or else in train.
    """
    before, *others = (table[table["k"] == settings.k].set_index("item_id") for table in per_item)
    known = dataset.catalog.table.set_index("item_id").reindex(before.index)
    after = others[-1].reindex(before.index) if others else before
    was_buried = are_buried(before, settings)
    rows = test if len(test) else dataset.train
    values = values_of(rows, dataset.catalog.table)
    sales = np.nan
    if values is not None:
        spent = pd.Series(values).groupby(rows["item_id"].to_numpy()).sum()
        sales = spent.reindex(before.index, fill_value=0)
    groups = known["groups"].map("|".join, na_action="ignore").astype("str")
    columns = {
        "title": known["title"],
        "group": groups if groups.notna().any() else before["group"],
        "buyers": before["popularity"],
        "due": due_of(before),
        "slots": before["exposure"],
        "slots_after": after["exposure"] if others else np.nan,
        "later_buyers": buyers_of(test).reindex(before.index, fill_value=0),
        "sales": sales,
        "newly_buried": are_newly_buried(before, after, settings, is_retrained),
    }
    table = pd.DataFrame(columns)
    table = table[was_buried | table["newly_buried"]].reset_index()
    order = ["newly_buried", "sales", "due"]
    return table.sort_values(order, ascending=False, ignore_index=True)


def stale_promotion(
    before: pd.Series, after: pd.Series, last_sales: pd.Series, days: int
) -> str | None:
    """A warning if more slots go to items that stopped selling `after` a repair than `before`."""
    if last_sales.empty:
        return None
    stale = last_sales.index[last_sales < last_sales.max() - days * DAY]
    old = int(before.isin(stale).sum())
    promoted = after[after.isin(stale)]
    if len(promoted) - old < max(NOTABLE_RISE * len(after), 1):
        return None
    return (
        f"promotes items that have not sold for {days} days, such as {promoted.mode()[0]}: their "
        f"slots rose from {old:,} to {len(promoted):,} of {len(after):,}. If they are "
        "discontinued, name them in --exclude."
    )
