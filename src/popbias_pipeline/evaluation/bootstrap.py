"""The bootstrap over users. All systems get the same resamples, so their draws are paired."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.core.blocks import blocks, progress
from popbias_pipeline.data.fold import Fold, Shown
from popbias_pipeline.evaluation.measures import ratio
from popbias_pipeline.evaluation.metrics import (
    USER_MEANS,
    USER_RATIOS,
    discovery_gini,
    item_metrics,
    metrics_of,
    spread_metrics,
    user_results,
)

WEIGHTS_PER_BLOCK = 2**22
# These turn on how many items are reached at all, and a user drawn twice reaches none more, so
# plain draws vary too little. Each drawn user counts once instead. That leaves out 1/e of users,
# and the delete-d jackknife's factor, sqrt(e - 1), scales the draws to the full sample.
SPREADS = ["ieo", "isp", "coverage", "aclt", "gini"]
# From how often each user is drawn, (resamples, users), to each statistic, (resamples,).
Statistic = Callable[[np.ndarray], Mapping[str, np.ndarray]]


def draws(statistic: Statistic, shape: tuple[int, int], resamples: int) -> pd.DataFrame:
    """One column a statistic. The first row is the estimate itself, and the rest are resamples."""
    with threadpool_limits(1):  # these products are too small to share out
        parts = [pd.DataFrame(statistic(weights)) for weights in _weights(shape, resamples)]
    return pd.concat(parts, ignore_index=True)


def _weights(shape: tuple[int, int], resamples: int) -> Iterator[np.ndarray]:
    users = shape[0]
    rng = np.random.default_rng(0)
    yield np.ones((1, users))
    for block in progress(blocks(resamples, WEIGHTS_PER_BLOCK // max(shape)), "block of resamples"):
        drawn = rng.integers(users, size=(block.stop - block.start, users))
        yield np.array([np.bincount(row, minlength=users) for row in drawn], float)


def metric_draws(fold: Fold, top: Shown, k: int, resamples: int) -> pd.DataFrame:
    """Draws of all metrics of the first k places. Those, and each item's popularity, stay fixed."""
    users = user_results(fold, top, k)
    # A mean over users is a ratio too: of the values' sum to the number that are known.
    sides = {
        name: (users[name].fillna(0), users[name].notna()) for name in USER_MEANS if name in users
    }
    sides |= {name: (users[a], users[b]) for name, (a, b) in USER_RATIOS.items() if a in users}
    above, below = (np.column_stack(side) for side in zip(*sides.values(), strict=True))
    shown = top.matrix(fold.shape)
    hits = top.where(top.hit).matrix(fold.shape)
    discoveries = fold.discoveries(top).matrix(fold.shape)

    def statistic(weights: np.ndarray) -> dict[str, np.ndarray]:
        def counts(times: np.ndarray) -> list[np.ndarray]:
            return [np.ascontiguousarray(times @ rows) for rows in (shown, hits, fold.relevant)]

        means = dict(zip(sides, ratio(weights @ above, weights @ below).T, strict=True))
        spreads = spread_metrics(fold, *counts(np.minimum(weights, 1)))
        if fold.dataset.repeatable:
            wanted = weights @ fold.first_purchases
            means["discovery_gini"] = discovery_gini(fold, weights @ discoveries, wanted)
        return means | item_metrics(fold, *counts(weights)) | spreads

    table = draws(statistic, fold.shape, resamples)
    estimates = table.loc[0, SPREADS]
    table[SPREADS] = estimates + (table[SPREADS] - estimates) * np.sqrt(np.e - 1)
    return table[metrics_of(fold)]
