"""Simulations on a made-up population: do 95% intervals hold the true difference?"""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.evaluation.pairs import pair_accuracy

USERS, ITEMS, K, SAMPLES = 300, 400, 5, 150
APPEAL = -1.1 * np.log(np.arange(ITEMS) + 3)


def rows_of(items):
    users, width = items.shape
    columns = {"user_id": np.arange(users).repeat(width), "item_id": items.ravel()}
    return pd.DataFrame(columns).astype("str").assign(rank=np.tile(np.arange(width) + 1, users))


def sample(rng, history):
    """Two systems that know part of each user's taste; one is drawn more to popular items."""
    taste = rng.gumbel(size=(USERS, ITEMS))
    fold = Fold(history, rows_of(np.argsort(-(APPEAL + taste))[:, :8]))
    draws = []
    for pull in (1.0, 1.6):
        scores = (pull * APPEAL + taste + rng.normal(size=taste.shape)).astype("f4")
        by_index = scores[:, history.item_ids.astype(int)]
        lists = rows_of(np.argsort(-scores)[:, :K])
        pairs = pair_accuracy(by_index.__getitem__, fold, 60)
        draws.append(metric_draws(fold, fold.match(lists).top(K), K, 60).join(pairs))
    return difference(draws[:1], draws[1:])


@pytest.mark.slow
def test_intervals_over_users_cover_as_claimed():
    rng = np.random.default_rng(0)
    train = np.argsort(-(APPEAL + rng.gumbel(size=(USERS, ITEMS))))[:, :5]
    everything = rows_of(np.arange(ITEMS).reshape(-1, 2))
    train = pd.concat([rows_of(train), everything]).drop_duplicates(["user_id", "item_id"])
    history = Dataset.of(train.sort_values("user_id", key=lambda ids: ids.astype(int)))
    found = pd.concat(sample(rng, history) for _ in range(SAMPLES))
    true = found.groupby("metric")["change"].transform("mean").to_numpy()
    covered = ((found["low"] <= true) & (true <= found["high"])).groupby(found["metric"]).mean()
    shown = ["ndcg", "ieo", "opportunity_gap", "novelty", "coverage", "mid/head"]
    assert covered[shown].between(0.9, 0.995).all()


def test_intervals_over_seeds_cover_as_claimed():
    rng = np.random.default_rng(0)
    before, after = (
        [pd.DataFrame(rng.normal(mean, size=(1, 2000)).repeat(3, 0)) for _ in range(5)]
        for mean in (0, 1)
    )
    found = difference(after, before)
    assert ((found["seed_low"] <= 1) & (found["seed_high"] >= 1)).mean() == pytest.approx(
        0.95, abs=0.015
    )


@pytest.mark.parametrize(
    ("seeds", "verdict"),
    [
        ([[1, 0.9, 1.1]], "higher"),
        ([[1, -2, 4]], "unclear"),
        ([[-1] * 3, [-1.1] * 3], "lower"),
        ([[0.1] * 3, [3] * 3], "unclear"),
    ],
)
def test_a_verdict_covers_users_and_seeds(seeds, verdict):
    after = [pd.DataFrame({"ieo": draws}) for draws in seeds]
    assert difference(after, [table * 0 for table in after])["verdict"].item() == verdict


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize(
    ("of_users", "of_seeds", "of_both"), [(1, 1, 0), (1, 1, 2), (0, 1, 1), (1, 0, 1)]
)
def test_equal_systems_get_a_verdict_one_time_in_twenty(seeds, of_users, of_seeds, of_both):
    rng = np.random.default_rng(0)
    shape = 101, 3000  # the value and its draws, for each of many made-up comparisons
    luck = of_users * rng.normal(size=shape)
    after = []
    for _ in range(seeds):
        draws = luck + np.sqrt(seeds) * of_both * rng.normal(size=shape)
        draws[1:] += draws[0]
        after.append(pd.DataFrame(draws + np.sqrt(seeds) * of_seeds * rng.normal(size=shape[1])))
    verdicts = difference(after, [table * 0 for table in after])["verdict"]
    assert 0.02 < (verdicts != "unclear").mean() < 0.068
