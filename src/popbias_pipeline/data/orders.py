"""Product pages and carts. Each order is a user of its own, and a later one is a request."""

from collections import Counter

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup, place_in_run
from popbias_pipeline.data.cut import Task

NO_REQUESTS = pd.DataFrame({"request_id": [], "item_id": []}, dtype="str")


def as_requests(
    later: pd.DataFrame, earlier: pd.DataFrame, task: Task
) -> tuple[pd.DataFrame, pd.DataFrame, Counter[str]]:
    """From later orders in history order: the requests, their test rows, and the rows not used.

    A page shows an order's first item, and a cart its first half. The others are to be found.
    """
    has_begun = lookup(later["user_id"], pd.Index(earlier["user_id"].unique())) >= 0
    orders = pd.factorize(later["user_id"])[0]
    sizes = np.bincount(orders)[orders]
    is_used = ~has_begun & (sizes > 1)
    is_shown = place_in_run(orders) < (1 if task == "together" else sizes // 2)
    unused = {
        "later rows of orders that began before the cut": int(has_begun.sum()),
        "later orders of one item": int(np.sum(~has_begun & (sizes == 1))),
    }
    requests = later.loc[is_used & is_shown, ["user_id", "item_id"]]
    requests = requests.rename(columns={"user_id": "request_id"}).reset_index(drop=True)
    return requests, later[is_used & ~is_shown].reset_index(drop=True), +Counter(unused)


def recent_requests(train: pd.DataFrame, task: Task, share: float) -> pd.DataFrame:
    """Where no later orders are known, the latest share of train tells the traffic to come."""
    starts = train.groupby("user_id")["timestamp"].transform("min")
    requests, _, _ = as_requests(train[starts >= starts.quantile(1 - share)], train[:0], task)
    return requests


def as_histories(requests: pd.DataFrame) -> pd.DataFrame:
    """Each request as a user whose history is the request's items, with no times."""
    rows = requests.rename(columns={"request_id": "user_id"}).assign(timestamp=np.nan)
    return rows.sort_values("user_id", kind="stable", ignore_index=True)
