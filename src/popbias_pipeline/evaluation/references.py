"""Lists that need no model, which every figure is read against."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.ids import place_in_run
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.mining.unobserved import Unobserved
from popbias_pipeline.models.ranking import rank

REFERENCES = ("most_popular", "random")
BUY_AGAIN = "buy_again"  # a third, where customers buy again


def reference_lists(dataset: Dataset, name: str, k: int, seed: int = 0) -> Lists:
    """The lists of `most_popular` or `random`, without scoring the catalog."""
    line = Unobserved(dataset.excluded)
    rng = np.random.default_rng(seed)
    if dataset.pool is not None:

        def scorer(users: np.ndarray) -> np.ndarray:
            luck = rng.random((len(users), dataset.n_items), np.float32)
            return luck if name == "random" else 0 * luck + dataset.catalog.relative_popularity

        return rank(scorer, dataset, k)
    users = np.arange(dataset.n_users, dtype=np.int32)
    real = np.arange(k) < line.length[:, None]
    places = np.tile(np.arange(k, dtype=np.int32), (len(users), 1))
    if name == "random":
        # Floyd's way to draw k distinct places, for all users at once; then a shuffle.
        size = np.minimum(line.length, k)
        for column in range(k):
            last = line.length - size + column
            drawn = rng.integers(last + 1)
            taken = (places[:, :column] == drawn[:, None]).any(axis=1)
            places[:, column] = np.where(taken, last, drawn)
        places = np.take_along_axis(places, np.argsort(rng.random(real.shape) + ~real), axis=1)
    items = [line.item_at(users[b, None], (places * real)[b]) for b in blocks(len(users), 4096)]
    scores = np.where(real, np.arange(k, 0, -1, dtype=np.float32), -np.inf)
    return Lists(users, np.vstack(items, dtype=np.int32), scores)


def buy_again_lists(dataset: Dataset, k: int) -> Lists:
    """Each user's own items, the most often bought first, and then the most recently."""
    order = np.lexsort((dataset.age, -dataset.counts, dataset.users))
    users = dataset.users[order]
    places = place_in_run(users)
    is_listed = places < k
    slots = users[is_listed], places[is_listed]
    items = np.zeros((dataset.n_users, k), np.int32)
    items[slots] = dataset.items[order][is_listed]
    scores = np.full(items.shape, -np.inf)
    scores[slots] = k - places[is_listed]
    return Lists(np.arange(dataset.n_users), items, scores)


def reference_metrics(fold: Fold, cutoffs: Sequence[int]) -> pd.DataFrame:
    """The metrics of the references that apply, with their names in the column `cell`."""
    dataset = fold.dataset
    k = max(cutoffs)
    tables = []
    for name in (*REFERENCES, BUY_AGAIN) if dataset.repeatable else REFERENCES:
        make = buy_again_lists if name == BUY_AGAIN else partial(reference_lists, name=name)
        shown = fold.match_indices(make(dataset, k=k))
        tables.append(evaluate(fold, shown, cutoffs).metrics.assign(cell=name))
    return pd.concat(tables, ignore_index=True)[["cell", "metric", "k", "value"]]
