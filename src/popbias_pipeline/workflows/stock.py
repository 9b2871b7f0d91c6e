"""For merchandisers: the items that lists bury, and those that a repair may promote in vain."""

import numpy as np
import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import values_of
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.times import DAY

NOTABLE_RISE = 0.002  # of all slots


def buried_items(
    per_item: list[pd.DataFrame], dataset: Dataset, test: pd.DataFrame, settings: EvaluationSettings
) -> pd.DataFrame:
    """The items with many buyers that the first system's lists give far under their due.

    An item's due is all slots times its share of training rows. `slots_after` is of the last
    system, if there are several. `sales` is what was spent on it in the test, or else in train.
    """
    before, *others = (table[table["k"] == settings.k].set_index("item_id") for table in per_item)
    known = dataset.catalog.table.set_index("item_id").reindex(before.index)
    due = before["exposure"].sum() * before["popularity"] / before["popularity"].sum()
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
        "due": due,
        "slots": before["exposure"],
        "slots_after": others[-1]["exposure"].reindex(before.index) if others else np.nan,
        "later_buyers": before["test_users"],
        "sales": sales,
    }
    table = pd.DataFrame(columns).reset_index()
    is_buried = table["buyers"] >= settings.buried_buyers
    is_buried &= table["slots"] < settings.buried_share * table["due"]
    return table[is_buried].sort_values(["sales", "due"], ascending=False, ignore_index=True)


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
