"""The fourteen metrics. docs/metrics.md defines each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.popularity import GROUPS, HEAD
from popbias_pipeline.evaluation.measures import disparity, gini, jensen_shannon, mean, ratio
from popbias_pipeline.evaluation.truth import Shown, Truth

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
}
ACCURACY = ("ndcg", "precision", "recall")
USER_MEANS = (*ACCURACY, "upd")


class Evaluation(NamedTuple):
    metrics: pd.DataFrame
    per_user: pd.DataFrame
    per_item: pd.DataFrame


def evaluate(truth: Truth, lists: pd.DataFrame, cutoffs: Sequence[int]) -> Evaluation:
    """Score lists as they are given, at each cut-off."""
    shown = truth.match(lists)
    rows, users, items = [], [], []
    for k in cutoffs:
        top = shown.top(k)
        users.append(user_results(truth, top, k))
        items.append(item_results(truth, top, k))
        counts = items[-1][["exposure", "hits", "test_users"]].to_numpy().T
        values = {name: mean(users[-1][name].to_numpy()) for name in USER_MEANS}
        values |= {name: float(value) for name, value in item_metrics(truth, *counts).items()}
        rows += [(metric, k, values[metric]) for metric in METRICS]
    return Evaluation(
        pd.DataFrame(rows, columns=["metric", "k", "value"]),
        pd.concat(users, ignore_index=True),
        pd.concat(items, ignore_index=True),
    )


def metrics_at(truth: Truth, lists: pd.DataFrame, k: int) -> dict[str, float]:
    return evaluate(truth, lists, [k]).metrics.set_index("metric")["value"].to_dict()


def user_results(truth: Truth, top: Shown, k: int) -> pd.DataFrame:
    """One row a user. Accuracy is NaN without a test item; UPD without a history or a list."""
    n = truth.shape[0]
    hits = np.bincount(top.users, top.hit, n)
    gain = np.bincount(top.users, top.hit / np.log2(top.ranks + 1), n)
    ideal = np.cumsum([0, *1 / np.log2(np.arange(min(k, truth.per_user.max())) + 2)])
    slots = top.users.astype(np.int64) * len(GROUPS) + truth.groups[top.items]
    counts = np.bincount(slots, minlength=n * len(GROUPS)).reshape(n, -1)
    listed = counts.sum(axis=1)
    trained = truth.history.n_users
    upd = jensen_shannon(truth.history.group_shares, ratio(counts, listed[:, None])[:trained])
    return pd.DataFrame(
        {
            "user_id": truth.user_ids,
            "k": k,
            "taste": truth.taste,
            "test_items": truth.per_user,
            "listed": listed,
            "ndcg": ratio(gain, ideal[np.minimum(truth.per_user, k)]),
            "precision": ratio(hits, k * (truth.per_user > 0)),
            "recall": ratio(hits, truth.per_user),
            "arp": ratio(np.bincount(top.users, truth.popularity[top.items], n), listed),
            "upd": np.pad(upd, (0, n - trained), constant_values=np.nan),
        }
    )


def item_results(truth: Truth, top: Shown, k: int) -> pd.DataFrame:
    """One row an item of the catalog."""
    hits = np.bincount(top.items[top.hit], minlength=truth.shape[1])
    return pd.DataFrame(
        {
            "item_id": truth.item_ids,
            "k": k,
            "group": np.array(GROUPS)[truth.groups],
            "popularity": truth.popularity,
            "exposure": np.bincount(top.items, minlength=truth.shape[1]),
            "test_users": truth.per_item,
            "hits": hits,
            "true_positive_rate": ratio(hits, truth.per_item),
        }
    )


def item_metrics(
    truth: Truth, exposure: np.ndarray, hits: np.ndarray, test_users: np.ndarray
) -> dict[str, np.ndarray]:
    """The metrics that come from counts by item. Items lie along the last axis."""
    audience = truth.history.n_users - truth.popularity
    head = truth.groups == HEAD
    arp = ratio(exposure @ truth.popularity, exposure.sum(-1))

    def between_groups(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return disparity(*(ratio(above @ side, below @ side) for side in (head, ~head)))

    return {
        "ieo": 1 - gini(ratio(hits, test_users)),
        "isp": 1 - gini(ratio(exposure, audience)),
        "novelty": 1 - arp / truth.history.n_users,
        "coverage": np.mean(exposure > 0, axis=-1),
        "arp": arp,
        "aplt": ratio(exposure @ ~head, exposure.sum(-1)),
        "aclt": ratio(np.sum((exposure > 0) & ~head, axis=-1), np.sum(~head)),
        "gini": gini(exposure.astype(float)),
        "pop_rsp": between_groups(exposure, audience),
        "pop_reo": between_groups(hits, test_users),
    }
