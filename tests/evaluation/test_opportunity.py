"""The measure of fairness, its bands, and the metrics of customers who buy again."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import audit, fit, split
from popbias_pipeline.evaluation.opportunity import (
    bands_of,
    gini_by_chance,
    opportunity_gap,
    opportunity_gini,
)
from support import shop_log

SETTINGS = {"data.repeats": "keep", "split.by": "global", "evaluation.resamples": 40}
POPULARITY = np.arange(10, 0, -1)
ROWS = np.full(10, 1000)


@pytest.fixture(scope="module")
def shop():
    train, test = split(shop_log(), settings=SETTINGS)
    lists = fit(train, {"model": "counts"}, settings=SETTINGS).recommend()
    return train, test, lists, audit(train, test, lists, settings=SETTINGS)


def figures(found, cell="lists"):
    return found.metrics.set_index(["cell", "k", "metric"])["value"].sort_index()[cell, 10]


def test_the_gini_and_the_bands_are_as_defined(shop, tmp_path):
    train, test, lists, found = shop
    popularity = test["item_id"].map(train["item_id"].value_counts()).fillna(0)
    rows = test.assign(band=((popularity.rank() - 0.5) * 10 // len(test)).astype(int))
    rows["hit"] = rows.merge(lists, how="left")["rank"].notna()
    bands = rows.groupby("band")["hit"].agg(["size", "sum", "mean"])
    w, h = bands["size"].to_numpy() / len(test), bands["mean"].to_numpy()
    expected = (np.outer(w, w) * abs(h[:, None] - h)).sum() / (2 * w @ h)
    assert figures(found)["opportunity_gini"] == pytest.approx(expected)

    found.save(tmp_path)
    table = pd.read_parquet(tmp_path / "by_popularity.parquet").query("k == 10").set_index("band")
    assert table["test_rows"].to_dict() == bands["size"].to_dict()
    assert table["hits"].to_dict() == bands["sum"].to_dict()
    assert table["slots"].sum() == len(lists)
    assert table["items"].sum() == pd.concat([train, test])["item_id"].nunique()


def test_a_hump_closes_the_gap_and_not_the_gini():
    hump = np.array([5, 50, 100, 150, 170, 170, 150, 100, 50, 5])
    assert opportunity_gap(POPULARITY, hump, ROWS) == pytest.approx(0)
    assert opportunity_gini(bands_of(POPULARITY, ROWS), hump, ROWS) > 0.35
    assert opportunity_gini(bands_of(POPULARITY, ROWS), ROWS / 10, ROWS) == 0
    assert np.isnan(opportunity_gini(bands_of(POPULARITY, ROWS), 0 * ROWS, ROWS))


@pytest.mark.parametrize("hits", [50, 2000])
def test_the_floor_is_what_equal_chances_give(hits):
    drawn = np.random.default_rng(0).multinomial(hits, [0.1] * 10, 500)
    ginis = opportunity_gini(bands_of(POPULARITY, ROWS), drawn, ROWS)
    assert gini_by_chance(hits) == pytest.approx(ginis.mean(), rel=0.15)


def test_discoveries_and_reorders_are_as_in_plain_pandas(shop):
    train, test, lists, found = shop
    bought = train[["user_id", "item_id"]]
    first_times = test.merge(bought, how="left_anti")[["user_id", "item_id"]]
    expected = len(first_times.merge(lists)) / len(first_times)
    assert figures(found)["discovery_hit_rate"] == pytest.approx(expected)
    assert figures(found)["reorder_share"] == pytest.approx(len(lists.merge(bought)) / len(lists))


def test_buy_again_lists_a_customers_own_items_by_count(shop):
    train, test, _, found = shop
    own = train.sort_values(["count", "last_time"], ascending=False).groupby("user_id").head(10)
    own = own[["user_id", "item_id"]].assign(rank=own.groupby("user_id").cumcount() + 1)
    by_hand = figures(audit(train, test, {"buy_again": own}, settings=SETTINGS), "buy_again")
    reference = figures(found, "buy_again")
    assert reference["ndcg"] == pytest.approx(by_hand["ndcg"], abs=0.01)
    assert (reference["reorder_share"], reference["discovery_hit_rate"]) == (1, 0)
