"""Whether an item's popularity changes its chance to reach the users who want it.

Items lie along the last axis of every array of counts. Their popularity is *popularity now*.
"""

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.measures import ratio

N_BANDS = 10
GINI_OF_ONE_HIT = 0.56  # by chance alone, where each band has one hit on average


def bands_of(popularity: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each item's tenth of `rows`, from 0 for the least popular. Equal items stay together."""
    _, level = np.unique(popularity, return_inverse=True)
    at_level = np.bincount(level, rows)
    twice_the_middle = 2 * np.cumsum(at_level) - at_level
    bands = N_BANDS * twice_the_middle // max(2 * at_level.sum(), 1)
    return np.minimum(bands, N_BANDS - 1).astype(int)[level]


def opportunity_gini(bands: np.ndarray, hits: np.ndarray, test_users: np.ndarray) -> np.ndarray:
    """The Gini coefficient of the bands' hit rates, each weighted by its share of test rows."""
    in_band = np.eye(N_BANDS)[bands]
    hits = hits @ in_band
    rows = test_users @ in_band
    # Multiplied out, the definition needs no division by a band's rows, which may be 0.
    crossed = hits[..., :, None] * rows[..., None, :]
    differences = np.abs(crossed - crossed.swapaxes(-1, -2)).sum(axis=(-1, -2))
    return ratio(differences, 2 * hits.sum(-1) * rows.sum(-1))


def gini_by_chance(hits: float) -> float:
    """About the `opportunity_gini` of so many hits, were every test row as likely to be one."""
    return float(np.minimum(GINI_OF_ONE_HIT * np.sqrt(ratio(N_BANDS, hits)), 1 - 1 / N_BANDS))


def opportunity_gap(popularity: np.ndarray, hits: np.ndarray, test_users: np.ndarray) -> np.ndarray:
    """The concentration index of hits over test rows. It is a slope, so a hump gives 0 too."""
    order = np.argsort(-popularity, kind="stable")
    levels = np.flatnonzero(np.diff(popularity[order], prepend=-1))
    hits = np.add.reduceat(hits[..., order], levels, axis=-1)
    rows = np.add.reduceat(test_users[..., order], levels, axis=-1)
    from_the_top = np.cumsum(rows, axis=-1) - rows / 2
    return 1 - 2 * ratio((hits * from_the_top).sum(-1), hits.sum(-1) * rows.sum(-1))


def by_popularity(per_item: pd.DataFrame) -> pd.DataFrame:
    """The items, test rows, hits and slots of each band, at each k.

    With no test rows, the bands are tenths of the training rows.
    """
    tables = []
    for k, items in per_item.groupby("k", sort=False):
        rows = items["test_users" if items["test_users"].any() else "popularity"]
        bands = bands_of(items["popularity_now"].to_numpy(), rows.to_numpy())
        sums = items.assign(k=k, band=bands).groupby(["k", "band"], as_index=False)
        tables.append(
            sums.agg(
                items=("item_id", "size"),
                test_rows=("test_users", "sum"),
                hits=("hits", "sum"),
                slots=("exposure", "sum"),
            )
        )
    return pd.concat(tables, ignore_index=True)


def of_discoveries(per_item: pd.DataFrame) -> pd.DataFrame:
    """Results by item, with only the test rows and the hits that are no re-orders."""
    return per_item.assign(test_users=per_item["test_discoveries"], hits=per_item["discoveries"])


def slots_by_band(popularity: np.ndarray, items: np.ndarray, views: np.ndarray) -> np.ndarray:
    """The `views` of these listed items in each tenth of all popularity. -1 is a new item."""
    bands = np.append(bands_of(popularity, popularity), 0)
    return np.bincount(bands[items], views, N_BANDS)
