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


def popularity_now(train, half_life=30):
    days = (train["last_time"].max() - train["last_time"]) / 86_400
    return (0.5 ** (days / half_life)).groupby(train["item_id"]).sum().round(9)


def banded(test, popularity, lists):
    """The test's rows with their band, and whether each is a hit."""
    places = test["item_id"].map(popularity).fillna(0).rank() - 0.5
    is_hit = test.merge(lists, how="left")["rank"].notna().to_numpy()
    return test.assign(band=(places * 10 // len(test)).astype(int), hit=is_hit)


def gini_of(rows):
    bands = rows.groupby("band")["hit"].agg(["size", "mean"])
    w, h = bands["size"].to_numpy() / len(rows), bands["mean"].to_numpy()
    return (np.outer(w, w) * abs(h[:, None] - h)).sum() / (2 * w @ h)


@pytest.mark.parametrize("half_life", [7, "none"])
def test_the_half_life_can_be_set_or_lifted_and_published_metrics_ignore_it(shop, half_life):
    train, test, lists, usual = shop
    settings = SETTINGS | {"evaluation.half_life_days": half_life}
    found = figures(audit(train, test, lists, settings=settings))
    popularity = popularity_now(train, np.inf if half_life == "none" else half_life)
    assert found["opportunity_gini"] == pytest.approx(gini_of(banded(test, popularity, lists)))
    published = ["ieo", "isp", "arp", "novelty", "aplt", "pop_reo", "upd"]
    assert found[published].equals(figures(usual)[published])


def test_under_a_split_by_user_popularity_is_the_plain_count():
    settings = SETTINGS | {"split.by": "user"}
    train, test = split(shop_log(), settings=settings)
    lists = fit(train, {"model": "counts"}, settings=settings).recommend()
    rows = banded(test, train["item_id"].value_counts(), lists)
    found = figures(audit(train, test, lists, settings=settings))
    assert found["opportunity_gini"] == pytest.approx(gini_of(rows))


def test_times_that_cannot_be_read_leave_the_plain_count_and_say_so(shop):
    train, test, lists, _ = shop
    unclear = train[["user_id", "item_id"]].assign(date="01/02/2024")
    found = audit(unclear, test, lists, settings=SETTINGS)
    rows = banded(test, train["item_id"].value_counts(), lists)
    assert figures(found)["opportunity_gini"] == pytest.approx(gini_of(rows))
    assert "its times are not used, so popularity is for all time" in str(found)


def test_the_gini_of_discoveries_and_the_rare_ones_are_as_defined(shop):
    train, test, lists, found = shop
    popularity = popularity_now(train)
    is_first = test.merge(train[["user_id", "item_id", "cut_in_time"]], how="left")["cut_in_time"]
    is_first = is_first.isna()
    expected = gini_of(banded(test[is_first], popularity, lists))
    assert figures(found)["discovery_gini"] == pytest.approx(expected)
    rare = banded(test, popularity, lists)[is_first].query("band < 5")["hit"].sum()
    assert rare > 0
    expected = 100 * rare / test["user_id"].nunique()
    assert figures(found)["tail_discoveries"] == pytest.approx(expected)


@pytest.mark.parametrize("in_item_file", [False, True])
def test_profit_is_revenue_less_the_cost_of_the_goods(in_item_file, tmp_path):
    train = pd.DataFrame({"user_id": ["u", "v"], "item_id": ["a", "b"]})
    rows = [("u", "a", 2, 5, 1), ("u", "b", 3, 4, 6), ("v", "a", 4, 5, 1), ("v", "c", 1, 9, 2)]
    test = pd.DataFrame(rows, columns=["user_id", "item_id", "quantity", "price", "cost"])
    lists = pd.DataFrame({"user_id": list("uuv"), "item_id": list("abb"), "rank": [1, 2, 1]})
    settings = {"data.repeats": "keep", "evaluation.resamples": 20}
    if in_item_file:
        test[["item_id", "cost"]].drop_duplicates().to_csv(tmp_path / "items.csv", index=False)
        test = test.drop(columns="cost")
        settings["data.items"] = tmp_path / "items.csv"
    found = figures(audit(train, test, lists, settings=settings))
    assert found["revenue"] == (2 * 5 + 3 * 4) / 2
    assert found["discovery_revenue"] == 3 * 4 / 2
    assert found["profit"] == (2 * (5 - 1) + 3 * (4 - 6)) / 2


def test_a_split_keeps_the_cost_of_goods_less_that_of_returns():
    log = shop_log().assign(quantity=3, price=10, cost=4)
    returned = log.sort_values("date").tail(1).assign(quantity=-1)
    _, test = split(pd.concat([log, returned]), settings=SETTINGS)
    assert test["cost_of_goods"].sum() == 4 * (3 * test["count"].sum() - 1)


def test_the_gini_and_the_bands_are_as_defined(shop, tmp_path):
    train, test, lists, found = shop
    rows = banded(test, popularity_now(train), lists)
    bands = rows.groupby("band")["hit"].agg(["size", "sum"])
    assert figures(found)["opportunity_gini"] == pytest.approx(gini_of(rows))
    places = (test["item_id"].map(popularity_now(train)).fillna(0).rank() - 0.5) / len(test)
    assert figures(found)["opportunity_gap"] == pytest.approx(2 * places[rows["hit"]].mean() - 1)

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
