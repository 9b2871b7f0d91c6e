"""`balance`, on made-up users whose true chances are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.items import no_items
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.request import Request
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.rerankers import Balance, ExposureCalibration, PopularityPower
from popbias_pipeline.rerankers.calibration import Calibration

USERS, ITEMS, K = 1500, 300, 10


def planted(seed=0, skew=0.9):
    """Folds to choose on and to judge on, and each user's true chances of every item."""
    rng = np.random.default_rng(seed)
    appeal = (np.arange(ITEMS) + 5.0) ** -skew * rng.lognormal(0, 1.2, (USERS, ITEMS))
    chances = 1 - np.exp(-12 * appeal / appeal.sum(axis=1, keepdims=True))

    def rows():
        users, items = np.nonzero(rng.random(chances.shape) < chances)
        return pd.DataFrame({"user_id": users, "item_id": items}).astype("str")

    suppliers = [[f"supplier {item // 60}"] for item in range(ITEMS)]
    table = pd.DataFrame({"item_id": np.arange(ITEMS).astype(str), "groups": suppliers})
    dataset = Dataset.of(rows(), item_table=table.reindex(columns=no_items().columns))
    scores = chances[np.ix_(dataset.user_ids.astype(int), dataset.item_ids.astype(int))]
    items = np.tile(np.arange(dataset.n_items, dtype=np.int32), (dataset.n_users, 1))
    candidates = Lists(np.arange(dataset.n_users), items, scores.astype("f4")).by_score()
    return Fold(dataset, rows()), Fold(dataset, rows()), candidates


@pytest.fixture(scope="module")
def world():
    return planted()


def treated(reranker, world, are_chances=True):
    validation, test, candidates = world
    dataset = test.dataset
    reranker = reranker.calibrated(candidates, validation, are_chances)
    return reranker.rerank(candidates, dataset, reranker.fit(candidates, dataset), K)


def scored(lists, test):
    found = evaluate(test, test.match_indices(lists), [K])
    bands = by_popularity(found.per_item)
    rates = bands["hits"] / bands["test_rows"] / (bands["hits"].sum() / bands["test_rows"].sum())
    return found.metrics.set_index("metric")["value"], rates.to_numpy(), found.per_item


@settings(max_examples=12)
@given(st.integers(0, 99), st.floats(0.6, 1.2), st.floats(0, 16), st.booleans())
def test_no_strength_buries_the_bestsellers_where_a_power_does(seed, skew, strength, are_chances):
    world = planted(seed, skew)
    for by in "popularity", "item":
        lists = treated(Balance(strength=strength, by=by), world, are_chances)
        assert scored(lists, world[1])[1][-1] > 0.7
    assert scored(treated(PopularityPower(power=2), world), world[1])[1][-1] < 0.2


@pytest.mark.parametrize("are_chances", [True, False])
def test_more_strength_is_fairer_and_less_accurate(world, are_chances):
    lists = [treated(Balance(strength=s), world, are_chances) for s in (0, 0.5, 1, 4)]
    assert np.array_equal(lists[0].items, world[2].items[:, :K])
    figures = pd.DataFrame(scored(own, world[1])[0] for own in lists)
    assert figures["opportunity_gini"].is_monotonic_decreasing
    assert figures["ndcg"].is_monotonic_decreasing
    assert figures["opportunity_gini"].iloc[-1] < figures["opportunity_gini"].iloc[0] / 3
    assert (np.diff(lists[-1].scores) <= 0).all()


def test_items_and_suppliers_are_evened_out_too(world):
    test = world[1]
    results = {
        by: scored(treated(Balance(strength=2, by=by), world), test)
        for by in ("popularity", "item", "group")
    }
    assert results["item"][0]["ieo"] > results["popularity"][0]["ieo"]

    def spread(per_item):
        sums = per_item.groupby(per_item["item_id"].astype(int) // 60)[["hits", "test_users"]].sum()
        rates = sums["hits"] / sums["test_users"]
        return rates.min() / rates.max()

    assert spread(scored(world[2].first(K), test)[2]) < 0.1
    assert spread(results["group"][2]) > 0.4


@pytest.mark.parametrize("strength", [0, 1, 4])
@pytest.mark.parametrize("by", ["popularity", "item"])
def test_no_item_is_shown_more_than_the_originals_most_shown(world, strength, by):
    """A new model adores one rare item, which the original lists hardly showed."""
    _, test, original = world
    dataset = test.dataset
    adored = np.where(original.items == 250, 0.9, original.scores).astype("f4")
    candidates = original._replace(scores=adored).by_score()
    reranker = Balance(strength=strength, by=by).with_calibration(
        Calibration.usual(are_chances=True)
    )
    prices = reranker.fit(candidates, dataset, original)
    cap = np.bincount(original.first(K).shown).max()
    assert np.bincount(candidates.first(K).shown).max() == dataset.n_users > cap
    alone = [reranker.rerank(candidates.block([u]), dataset, prices, K) for u in range(USERS - 1)]
    shown = np.bincount(Lists.joined(alone).shown)
    assert shown.max() <= cap and shown[250] > 0


@pytest.mark.parametrize("strength", [0.5, 2])
def test_a_rare_item_that_leads_the_lists_gains_none(world, strength):
    """Like postage, it is second on many lists, and just misses all others."""
    _, test, usual = world
    dataset = test.dataset
    places = np.where(usual.users % 10 < 7, 0, K)[:, None]
    scores = np.where(usual.items == 250, 0.99 * usual.pick(places).scores, usual.scores)
    candidates = usual._replace(scores=scores.astype("f4")).by_score()
    original = candidates._replace(items=np.zeros_like(candidates.items))  # which bounds nothing
    reranker = Balance(strength=strength).with_calibration(Calibration.usual(are_chances=True))
    prices = reranker.fit(candidates, dataset, original)
    before = np.bincount(candidates.first(K).shown)
    after = np.bincount(reranker.rerank(candidates, dataset, prices, K).shown)
    assert before.argmax() == 250
    assert 0.9 * before[250] < after[250] <= before[250] < 0.8 * USERS


def test_a_new_item_is_lifted_as_the_rarest_are(world):
    validation, test, candidates = world
    dataset = test.dataset
    prices = Balance(strength=2).calibrated(candidates, validation, True).fit(candidates, dataset)
    assert prices[dataset.popularity.argmin()] == 0  # which is what an item with no price pays
    assert prices[0] > 1


def test_an_excluded_item_has_no_demand(world):
    """With the whole top band out of stock, no other band should wait for it."""
    _, test, candidates = world
    dataset = test.dataset
    is_gone = Calibration().bands(dataset.popularity) == 9
    asked = dataset.asked(Request(np.flatnonzero(is_gone)))
    demand = Calibration().item_demand(asked)
    assert demand == pytest.approx(np.where(is_gone, 0, dataset.popularity / len(dataset.train)))
    in_stock = candidates.where(~is_gone[candidates.items])
    exposure = ExposureCalibration()
    lists = exposure.rerank(in_stock, asked, exposure.fit(in_stock, asked), K)
    due = demand / demand.sum() * len(lists.shown)
    assert np.bincount(lists.shown, minlength=ITEMS)[-100:].sum() > 0.9 * due[-100:].sum()


def test_only_the_order_of_outside_scores_counts(world):
    validation, test, candidates = world
    warped = candidates._replace(scores=1000 * np.log(candidates.scores))
    lists = [treated(Balance(), (validation, test, own), False) for own in (candidates, warped)]
    assert np.array_equal(lists[0].items, lists[1].items)


def test_what_a_rank_is_worth_is_learnt(world):
    _, test, candidates = world
    is_hit = np.random.default_rng(0).random(candidates.items.shape)
    is_hit = is_hit < 0.5 * np.arange(1, candidates.items.shape[1] + 1) ** -1.3
    later = candidates.where(is_hit).frame(test.dataset.user_ids, test.dataset.item_ids)
    learnt = Calibration.learnt(candidates, Fold(test.dataset, later), are_chances=False)
    assert learnt.rank_power == pytest.approx(1.3, abs=0.06)


def test_chances_that_flatter_bestsellers_are_calibrated(world):
    """Taken at their word, they would count bestsellers' hits several times, and bury them."""
    validation, test, candidates = world
    inflated = np.where(candidates.items < 6, 4, 1) * candidates.scores / 4
    world = validation, test, candidates._replace(scores=inflated.astype("f4")).by_score()
    trusting = Balance(strength=8).with_calibration(Calibration.usual(are_chances=True))
    assert scored(treated(trusting, world), test)[1][-1] < 0.6
    assert scored(treated(Balance(strength=8), world), test)[1][-1] > 0.8


def test_a_band_that_the_model_has_since_learnt_is_not_mended_twice(world):
    """An earlier model gave the rarest band a tenth of its chances, and today's is right."""
    test = world[1]
    stale = Calibration(rank_power=None, discovery_hits=(10, *[1] * 9))
    rarest = [
        scored(treated(Balance(strength=4).with_calibration(own), world), test)[1][0]
        for own in (stale, stale.after_retraining())
    ]
    assert rarest[0] < 0.2 and rarest[1] > 0.45


@pytest.mark.parametrize("power", [None, 2])
def test_counts_are_weighed_by_their_size_only_if_hits_follow_that(power):
    rng = np.random.default_rng(0)
    scores = np.exp(-rng.uniform(0.01, 0.2, (2000, 1)) * np.arange(30))
    candidates = Lists(np.arange(2000), np.zeros(scores.shape, int), scores)
    chances = scores**power if power else np.arange(1, 31) ** -0.6
    is_hit = rng.random(scores.shape) < 0.3 * chances
    assert Calibration()._by_scores_if_likelier(candidates, is_hit).score_power == power


@pytest.mark.parametrize("strength", [0.5, 2])
@pytest.mark.parametrize("by", ["popularity", "item"])
def test_prices_are_the_fixed_point_of_the_manuals_rule(world, strength, by):
    """A cell's price is its strength times the cushioned logarithm of its expected hit rate."""
    _, test, candidates = world
    dataset = test.dataset
    calibration = Calibration.usual(are_chances=True)
    reranker = Balance(strength=strength, by=by, reorder=False).with_calibration(calibration)
    original = candidates._replace(items=np.zeros_like(candidates.items))  # which bounds nothing
    prices = reranker.fit(candidates, dataset, original)
    lists = reranker.rerank(candidates, dataset, prices, K)
    hits = np.bincount(lists.shown, candidates.scores_of(lists).ravel(), ITEMS)
    cells = bands = calibration.bands(dataset.popularity)
    demand = dataset.popularity / len(dataset.train)
    if by == "item":
        cells = np.arange(ITEMS)
        weights = np.sqrt(np.bincount(candidates.shown, candidates.scores.ravel()) * demand)
        demand = weights * (np.bincount(bands, demand) / np.bincount(bands, weights))[bands]
    prior = 4 / len(dataset.train)
    rates = (np.bincount(cells, hits / hits.sum()) + prior) / (np.bincount(cells, demand) + prior)
    expected = strength * 3 * np.log((rates + 2) / 3)[cells]
    assert np.ptp(expected) > 0.5 and np.ptp(prices - expected) < 0.1
