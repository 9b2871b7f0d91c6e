"""Exposure against demand, by supplier or category."""

from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.data.membership import Membership
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.measures import ratio

COLUMNS = [
    *("group", "k", "items", "demand", "exposure", "hit_rate"),
    *("test_rows", "hits", "hit_rate_low", "hit_rate_high"),
]


def by_group(per_item: pd.DataFrame, item_groups: pd.DataFrame) -> pd.DataFrame:
    """Shares of training rows and of recommended rows, and hits over test rows, at each k."""
    if item_groups.empty:
        return pd.DataFrame(columns=COLUMNS, dtype=float).astype({"group": "str"})
    tables = []
    for k, items in per_item.groupby("k", sort=False):
        names, shares = Membership.of(item_groups, items["item_id"])
        counts = items[["popularity", "exposure", "hits", "test_users"]].to_numpy().T
        demand, exposure, hits, wanted = counts @ shares
        table = pd.DataFrame({"group": names, "k": k, "items": np.bincount(shares.indices)})
        table["demand"] = demand / demand.sum()
        table["exposure"] = ratio(exposure, exposure.sum())
        table = table.assign(hit_rate=ratio(hits, wanted), test_rows=wanted, hits=hits)
        table["hit_rate_low"], table["hit_rate_high"] = rate_interval(hits, wanted)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def rate_interval(hits: Any, rows: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval of a hit rate. Rows count as independent, so it is a little narrow."""
    z = Estimate(0, 1).margin()
    margin = z * np.sqrt(ratio(np.maximum(hits * (rows - hits), 0), rows) + z**2 / 4)
    return tuple((hits + z**2 / 2 + side * margin) / (rows + z**2) for side in (-1, 1))


def distance(demand: np.ndarray, exposure: np.ndarray) -> float:
    """The total variation: the share of recommendations that would have to change group."""
    return float(np.abs(demand / demand.sum() - ratio(exposure, exposure.sum())).sum() / 2)
