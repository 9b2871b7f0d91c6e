"""Exposure against demand, by supplier or category."""

import numpy as np
import pandas as pd

from popbias_pipeline.data.membership import Membership
from popbias_pipeline.evaluation.measures import ratio

COLUMNS = ["group", "k", "items", "demand", "exposure", "hit_rate", "test_rows"]


def by_group(per_item: pd.DataFrame, item_groups: pd.DataFrame) -> pd.DataFrame:
    """Shares of training rows and of recommended rows, and hits over test rows, at each k."""
    if item_groups.empty:
        return pd.DataFrame(columns=COLUMNS, dtype=float).astype({"group": "str"})
    tables = []
    for k, items in per_item.groupby("k", sort=False):
        names, shares = Membership.of(item_groups, items["item_id"])
        counts = items[["popularity", "exposure", "hits", "test_users"]].to_numpy().T
        demand, exposure, hits, wanted = counts @ shares
        sizes = np.bincount(shares.indices)
        rates = ratio(hits, wanted)
        values = (
            names,
            k,
            sizes,
            demand / demand.sum(),
            ratio(exposure, exposure.sum()),
            rates,
            wanted,
        )
        tables.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True))))
    return pd.concat(tables, ignore_index=True)


def distance(demand: np.ndarray, exposure: np.ndarray) -> float:
    """The total variation: the share of recommendations that would have to change group."""
    return float(np.abs(demand / demand.sum() - ratio(exposure, exposure.sum())).sum() / 2)
