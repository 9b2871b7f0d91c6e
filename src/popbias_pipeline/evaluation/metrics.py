"""The metrics. docs/metrics.md defines each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.data.fold import Fold, Shown, has
from popbias_pipeline.data.popularity import GROUPS, HEAD
from popbias_pipeline.evaluation.measures import disparity, gini, jensen_shannon, mean, ratio
from popbias_pipeline.evaluation.opportunity import (
    N_BANDS,
    bands_of,
    opportunity_gap,
    opportunity_gini,
)

# Each metric, and whether more of it is better.
METRICS = {
    "ndcg": True,
    "precision": True,
    "recall": True,
    "ieo": True,
    "isp": True,
    "novelty": True,
    "coverage": True,
    "arp": False,
    "aplt": True,
    "aclt": True,
    "gini": False,
    "pop_rsp": False,
    "pop_reo": False,
    "upd": False,
    "opportunity_gap": False,
    "opportunity_gini": False,
}
# These tell a shop what it gets. All but the first need prices, costs, new items or re-orders.
OPTIONAL_METRICS = {
    "tail_discoveries": True,
    "revenue": True,
    "discovery_revenue": True,
    "profit": True,
    "new_item_hit_rate": True,
    "new_item_share": True,
    "discovery_hit_rate": True,
    "discovery_gini": False,
    "reorder_share": False,
}
ALL_METRICS = METRICS | OPTIONAL_METRICS
BY_LOT = "new_item_hit_rate_by_lot"  # what as many slots would give, if dealt out at random
ACCURACY = ("ndcg", "precision", "recall")
MONEY = ("revenue", "discovery_revenue", "profit")
NEED_TEST = (
    *ACCURACY,
    *("ieo", "pop_reo", "opportunity_gap", "opportunity_gini"),
    *("tail_discoveries", "new_item_hit_rate", "discovery_hit_rate", "discovery_gini"),
    *MONEY,
)
USER_MEANS = (*ACCURACY, "upd", "tail_discoveries", *MONEY)
# Each of these is the sum of one column of `user_results` over the sum of another.
USER_RATIOS = {
    "discovery_hit_rate": ("discoveries", "test_discoveries"),
    "reorder_share": ("reorders", "listed"),
}
# Every other metric is from 0 to 1.
RANGES = {
    "arp": (0, np.inf),
    "opportunity_gap": (-1, 1),
    "tail_discoveries": (0, np.inf),
    "revenue": (0, np.inf),
    "discovery_revenue": (0, np.inf),
    "profit": (-np.inf, np.inf),
}


def bias_metric(name: str) -> str:
    """The name, if it is that of a measure of bias. It raises ValueError otherwise."""
    if name in ACCURACY or name not in METRICS:
        known = ", ".join(other for other in METRICS if other not in ACCURACY)
        raise ValueError(f"must be one of {known}, not {name!r}")
    return name


def metrics_of(fold: Fold) -> list[str]:
    """The names of the metrics that a fold has the means for."""
    names = [*METRICS, "tail_discoveries"]
    if fold.spent is not None:
        names += ["revenue", "discovery_revenue"] if fold.dataset.repeatable else ["revenue"]
    if fold.profits is not None:
        names.append("profit")
    if fold.n_new_items:
        names += ["new_item_hit_rate", "new_item_share"]
    if fold.dataset.repeatable:
        names += [*USER_RATIOS, "discovery_gini"]
    return [name for name in names if fold.relevant.nnz or name not in NEED_TEST]


def objective(metric: str, values: Any) -> Any:
    """The values, turned so that more is better. A gap below 0 has overshot."""
    is_lower_better = metric == "group_distance" or ALL_METRICS.get(metric) is False
    return -abs(values) if is_lower_better else values


class Evaluation(NamedTuple):
    """Lists' metrics, and their results by user and by item, at each cut-off."""

    metrics: pd.DataFrame
    per_user: pd.DataFrame
    per_item: pd.DataFrame


def evaluate(fold: Fold, shown: Shown, cutoffs: Sequence[int]) -> Evaluation:
    """Score lists that are matched with the fold, at each cut-off."""
    rows = []
    users = []
    items = []
    for k in cutoffs:
        top = shown.top(k)
        users.append(user_results(fold, top, k))
        items.append(item_results(fold, top, k))
        rows += [(metric, k, value) for metric, value in _values(fold, top, users[-1]).items()]
        if "new_item_hit_rate" in metrics_of(fold):
            rows.append((BY_LOT, k, hit_rate_by_lot(fold, top)))
    return Evaluation(
        pd.DataFrame(rows, columns=["metric", "k", "value"]),
        pd.concat(users, ignore_index=True),
        pd.concat(items, ignore_index=True),
    )


def metrics_at(fold: Fold, lists: pd.DataFrame, k: int) -> dict[str, float]:
    """Every metric of a table of lists, at one cut-off."""
    return metric_values(fold, fold.match(lists).top(k), k)


def metric_values(fold: Fold, top: Shown, k: int) -> dict[str, float]:
    """Every metric of lists that are already matched with the fold and cut at k."""
    return _values(fold, top, user_results(fold, top, k))


def _values(fold: Fold, top: Shown, users: pd.DataFrame) -> dict[str, float]:
    n = fold.shape[1]
    counts = np.bincount(top.items, minlength=n), np.bincount(top.items, top.hit, n), fold.per_item
    values: dict[str, Any] = {
        name: mean(users[name].to_numpy()) for name in USER_MEANS if name in users
    }
    for name, (above, below) in USER_RATIOS.items():
        if above in users:
            values[name] = ratio(users[above].sum(), users[below].sum())
    values |= item_metrics(fold, *counts) | spread_metrics(fold, *counts)
    if fold.dataset.repeatable:
        found = np.bincount(fold.discoveries(top).items, minlength=n)
        values["discovery_gini"] = discovery_gini(fold, found, fold.first_purchases_per_item)
    return {name: float(values[name]) for name in metrics_of(fold)}


def hit_rate_by_lot(fold: Fold, top: Shown) -> float:
    """The chance that a list has a given new item, were the new items' slots dealt out by lot."""
    slots = np.count_nonzero(fold.popularity[top.items] == 0)
    return float(ratio(slots, len(np.unique(top.users)) * fold.n_new_items))


def user_spending(spent: sparse.csr_array, top: Shown) -> np.ndarray:
    """What each user `spent`, in the test rows, on items of their list."""
    return (top.where(top.hit).matrix(spent.shape) * spent).sum(axis=1)


def user_discoveries(fold: Fold, top: Shown) -> np.ndarray:
    """Each user's hits among the items that they had not bought before."""
    return np.bincount(fold.discoveries(top).users, minlength=fold.shape[0])


def discovery_gini(fold: Fold, discoveries: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The opportunity Gini of the test rows that are no re-orders, from their counts by item."""
    bands = bands_of(fold.popularity_now, fold.first_purchases_per_item)
    return opportunity_gini(bands, discoveries, wanted)


def user_gains(fold: Fold, top: Shown) -> dict[str, np.ndarray]:
    """What each user's hits bring a shop: first purchases of rare items, and any money."""
    discoveries = fold.discoveries(top)
    is_rare = bands_of(fold.popularity_now, fold.per_item) < N_BANDS // 2
    rare_discoveries = np.bincount(discoveries.users, is_rare[discoveries.items], fold.shape[0])
    gains = {"tail_discoveries": 100 * rare_discoveries}  # so the mean is for each 100 users
    if fold.spent is not None:
        gains["revenue"] = user_spending(fold.spent, top)
    if fold.spent is not None and fold.dataset.repeatable:
        gains["discovery_revenue"] = user_spending(fold.spent, discoveries)
    if fold.profits is not None:
        gains["profit"] = user_spending(fold.profits, top)
    return gains


def user_ndcg(fold: Fold, top: Shown, k: int) -> np.ndarray:
    """Each user's NDCG, which is NaN without a test item."""
    gain = np.bincount(top.users, top.hit / np.log2(top.ranks + 1), fold.shape[0])
    ideal = np.cumsum([0, *1 / np.log2(np.arange(min(k, fold.per_user.max())) + 2)])
    return ratio(gain, ideal[np.minimum(fold.per_user, k)])


def user_results(fold: Fold, top: Shown, k: int) -> pd.DataFrame:
    """One row a user. Accuracy is NaN without a test item; UPD without a history or a list."""
    n = fold.shape[0]
    hits = np.bincount(top.users, top.hit, n)
    slots = top.users.astype(np.int64) * len(GROUPS) + fold.groups[top.items]
    counts = np.bincount(slots, minlength=n * len(GROUPS)).reshape(n, -1)
    listed = counts.sum(axis=1)
    trained = fold.dataset.n_users
    upd = jensen_shannon(fold.dataset.group_shares, ratio(counts, listed[:, None])[:trained])
    table = pd.DataFrame(
        {
            "user_id": fold.user_ids,
            "k": k,
            "taste": fold.taste,
            "test_items": fold.per_user,
            "listed": listed,
            "ndcg": user_ndcg(fold, top, k),
            "precision": ratio(hits, np.where(fold.per_user > 0, k, 0)),
            "recall": ratio(hits, fold.per_user),
            "arp": ratio(np.bincount(top.users, fold.popularity[top.items], n), listed),
            "upd": np.pad(upd, (0, n - trained), constant_values=np.nan),
        }
    )
    for name, gains in user_gains(fold, top).items():
        table[name] = np.where(fold.per_user > 0, gains, np.nan)
    if fold.dataset.repeatable:
        is_reorder = has(fold.dataset.seen, top.users, top.items)
        table["reorders"] = np.bincount(top.users[is_reorder], minlength=n)
        table["discoveries"] = user_discoveries(fold, top)
        table["test_discoveries"] = np.diff(fold.first_purchases.indptr)
    return table


def item_results(fold: Fold, top: Shown, k: int) -> pd.DataFrame:
    """One row for each item of train or test, and for any other new item that is listed."""
    hits = np.bincount(top.items[top.hit], minlength=fold.shape[1])
    exposure = np.bincount(top.items, minlength=fold.shape[1])
    table = pd.DataFrame(
        {
            "item_id": fold.item_ids,
            "k": k,
            "group": np.array(GROUPS)[fold.groups],
            "popularity": fold.popularity,
            "popularity_now": fold.popularity_now,
            "exposure": exposure,
            "test_users": fold.per_item,
            "hits": hits,
            "true_positive_rate": ratio(hits, fold.per_item),
        }
    )
    if fold.dataset.repeatable:
        table["discoveries"] = np.bincount(fold.discoveries(top).items, minlength=fold.shape[1])
        table["test_discoveries"] = fold.first_purchases_per_item
    return table[fold.in_catalog | (exposure > 0)]


def spread_metrics(
    fold: Fold, exposure: np.ndarray, hits: np.ndarray, test_users: np.ndarray
) -> dict[str, np.ndarray]:
    """How widely counts by item are spread over the catalog. Items lie along the last axis."""
    inside = slice(None) if fold.in_catalog.all() else fold.in_catalog
    exposure = exposure[..., inside]
    audience = fold.dataset.training.n_users - fold.popularity[inside]
    tail = fold.groups[inside] != HEAD
    return {
        "ieo": 1 - gini(ratio(hits, test_users)),
        "isp": 1 - gini(ratio(exposure, audience)),
        "coverage": np.mean(exposure > 0, axis=-1),
        "aclt": ratio(np.sum((exposure > 0) & tail, axis=-1), np.sum(tail)),
        "gini": gini(exposure.astype(float)),
    }


def item_metrics(
    fold: Fold, exposure: np.ndarray, hits: np.ndarray, test_users: np.ndarray
) -> dict[str, np.ndarray]:
    """The other metrics that come from counts by item."""
    audience = np.where(fold.in_catalog, fold.dataset.training.n_users - fold.popularity, 0)
    head = fold.groups == HEAD
    is_new = fold.popularity == 0
    arp = ratio(exposure @ fold.popularity, exposure.sum(-1))
    bands = bands_of(fold.popularity_now, fold.per_item)

    def between_groups(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return disparity(*(ratio(above @ side, below @ side) for side in (head, ~head)))

    return {
        "novelty": 1 - arp / fold.dataset.training.n_users,
        "arp": arp,
        "aplt": ratio(exposure @ ~head, exposure.sum(-1)),
        "new_item_hit_rate": ratio(hits @ is_new, test_users @ is_new),
        "new_item_share": ratio(exposure @ is_new, exposure.sum(-1)),
        "pop_rsp": between_groups(exposure, audience),
        "pop_reo": between_groups(hits, test_users),
        "opportunity_gap": opportunity_gap(fold.popularity_now, hits, test_users),
        "opportunity_gini": opportunity_gini(bands, hits, test_users),
    }


def ieo_by_chance(test_users: np.ndarray, hits: int) -> float:
    """The mean IEO of so many hits, were every test row as likely as any other to be one."""
    rng = np.random.default_rng(0)
    drawn = rng.multivariate_hypergeometric(test_users, hits, 20, method="count")
    return float(np.mean(1 - gini(ratio(drawn, test_users))))
