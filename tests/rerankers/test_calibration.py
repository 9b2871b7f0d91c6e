"""What `balance` learns, and the steps around it, on cases that are worked by hand."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats
from popbias_pipeline.rerankers import AutoReranker, Balance, Reranker
from popbias_pipeline.rerankers.auto import dial_setting, strength_of
from popbias_pipeline.rerankers.calibration import Calibration, places_of
from popbias_pipeline.rerankers.new_items import promoted, quota_prices
from popbias_pipeline.rerankers.outliers import without_outliers
from support import history_of, log_of

NONE = -np.inf


def lists(items, scores):
    return Lists(np.arange(len(items)), np.array(items, np.int32), np.array(scores, float))


def test_an_items_place_is_the_middle_of_its_equals():
    assert places_of(np.array([6, 2, 1, 1, 0])).tolist() == pytest.approx([0.7, 0.3, 0.1, 0.1, 0])
    assert Calibration().bands(np.array([11, 6, 3, 0])).tolist() == [7, 2, 0, 0]


@pytest.mark.parametrize(
    ("calibration", "worths"),
    [
        (Calibration(), [1, 5 * 2**-0.6, 0]),
        (Calibration.usual(are_chances=True), [0.4, 0.1, 0]),
        (Calibration(score_power=2, reorder_worth=3), [1, 3 / 16, 0]),
    ],
)
def test_what_a_candidate_is_worth(calibration, worths):
    candidates = lists([[0, 1, 2]], [[0.4, 0.1, NONE]])
    found = calibration.log_worth(candidates, np.array([[False, True, False]]))
    assert np.exp(found[0]) == pytest.approx(worths)


def test_demand_is_learnt_by_band_and_apart_for_new_items():
    history = history_of({1: "ab", 2: "a", 3: "a"})
    fold = Fold(history, log_of({1: "xy", 2: "b", 3: "b", 4: "abx", 5: "a"}))
    found = Calibration.learnt(lists([[1]], [[1]]), fold, are_chances=True)
    assert found.edges == pytest.approx((0.125 / 2, (0.125 + 0.625) / 2))
    assert found.demand == pytest.approx((1, (3 / 8) / (1 / 4), (2 / 8) / (3 / 4)))
    assert found.new_demand == 3 / 8
    assert found.discovery_hits == found.reorder_hits == (1, 1, 1)
    assert found.item_demand(history) == pytest.approx([2 / 8, 3 / 8])
    with pytest.raises(UserError, match="one value for each band"):
        Calibration.parse({"edges": [0.5]})


def test_hits_are_set_against_the_chances_of_the_best_candidates_by_kind():
    """Each user has a re-order, a discovery, and a hit too far down to be counted."""
    users = range(400)
    train = log_of(dict.fromkeys(users, "a") | {"other": ["b", *map(str, range(70))]})
    history = Dataset.of(train, popularity_stats(train, GroupSettings(), "keep"))
    later = {user: ["69"] + ["a"] * (user < 200) + ["b"] * (user < 20) for user in users}
    items = history.catalog.indexer.of(["a", "b", *map(str, range(70))])
    candidates = lists([items] * 400, [[0.25, 0.1] + [0] * 70] * 400)
    found = Calibration.learnt(candidates, Fold(history, log_of(later)), are_chances=True)

    def drawn(hits, expected, usual):
        return (hits + 10) / (expected + 10 / usual)

    overall = (220 + 1) / 140
    of_reorders, of_discoveries = drawn(200, 100, overall), drawn(20, 40, overall)
    assert found.reorder_worth == pytest.approx(of_reorders / of_discoveries)
    assert found.discovery_hits == pytest.approx((drawn(20, 40, of_discoveries), of_discoveries))
    by_band = np.multiply(found.reorder_hits, found.reorder_worth)
    assert by_band == pytest.approx((of_reorders, drawn(200, 100, of_reorders)))


def test_retraining_bounds_only_the_errors_of_chances():
    ratios = (0.1, 2.5, 9, *[2] * 7)
    found = Calibration(rank_power=None, reorder_hits=ratios).after_retraining()
    assert found.reorder_hits[:4] == pytest.approx((2 / 1.5, 2.5, 3, 2))
    assert Calibration(reorder_hits=ratios).after_retraining().reorder_hits == ratios


def test_a_pool_has_bands_of_its_own():
    history = history_of({1: "ab", 2: "a", 3: "ac", 4: "c"})
    learnt = Calibration(demand=range(10), new_demand=0.5)
    assert learnt.for_pool(history) is learnt
    found = learnt.for_pool(history.with_pool(log_of({2: "b", 4: "a"})))
    assert found.edges == pytest.approx([(1 / 12 + 9 / 12) / 2])
    assert (found.demand, found.discovery_hits, found.new_demand) == ((1, 1), (1, 1), 0)


@pytest.mark.parametrize(("strength", "power"), [(0, 0), (0.5, 0.2), (2, 0.4)])
def test_only_a_set_value_power_lifts_dear_items(strength, power):
    rows = log_of(dict.fromkeys(range(15), "ab")).assign(count=2)
    history = Dataset.of(rows.assign(value=rows["item_id"].map({"a": 2.0, "b": 6.0})))
    candidates = lists([[0, 1]] * 15, [[0.5, 0.5]] * 15)
    plain, steered = (
        Balance(strength=strength, value_power=own, k=2).prices(candidates, history)
        for own in (0, 0.4)
    )
    assert plain.tolist() == [0, 0]
    values = np.array([15 * 0.5 + 5, 15 * 1.5 + 5]) / (15 + 5)
    assert steered == pytest.approx(-power * np.log(values), abs=1e-6)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([9, 4, 3, 2, 1], [9, 4, 3, 2, 1]),
        ([123, 4, 3, 2, 1], [123, 4, 3, 2, 1]),
        ([125, 4, 3, 2, 1], [8, 4, 3, 2, 1]),
        ([5, 4, 3, 2, -17], [5, 4, 3, 2, -17]),
        ([5, 4, 3, 2, -19], [5, 4, 3, 2, 1]),
        ([5, 4, 4, 3, 2, -999, -999, NONE], [5, 4, 4, 3, 2, 1, 1, NONE]),
        ([2, 2, NONE], [2, 2, NONE]),
        ([2], [2]),
    ],
)
@pytest.mark.parametrize("users", [1, 2])
def test_outliers_are_drawn_in(scores, expected, users):
    assert without_outliers(np.array([scores] * users, float)).tolist() == [expected] * users


@pytest.mark.parametrize(
    ("kind", "parameter", "strongest"),
    [
        ("balance", "strength", 4),
        ("exposure", "strength", 1),
        ("power", "power", 1.6),
        ("xquad", "weight", 1),
        ("calibrated", "weight", 1),
        ("compensation", "alpha", 1.6),
    ],
)
def test_each_dial_runs_from_none_to_its_strongest(kind, parameter, strongest):
    dial = AutoReranker(of=kind).dial()
    assert dial_setting(dial.at(1)) == (parameter, strongest)
    assert strength_of(dial.at(1 / 3)) == round(strongest / 3, 3)
    assert (
        dial.at(1).reorder == (kind == "balance") and AutoReranker(of=kind).dial(True).at(1).reorder
    )
    assert not dial.at(1).rescores
    fixed = AutoReranker(of={"kind": kind, parameter: 0.5}).dial()
    assert strength_of(fixed.at(0)) == 0.5


def test_what_auto_searches():
    assert strength_of(None) is None and strength_of(AutoReranker()) is None
    assert AutoReranker().dial().strongest.by == "popularity"
    assert AutoReranker(metric="ieo").dial().strongest.by == "item"
    powers = [dial.strongest for dial in AutoReranker(k=3).powers()]
    assert [(p.power, p.shrink, p.k) for p in powers] == [(1.6, 1, 3), (1.6, 10, 3), (1.6, 60, 3)]
    assert not AutoReranker(by="group").powers()
    with pytest.raises(UserError, match="can be searched"):
        Reranker.parse({"kind": "auto", "of": "auto"})


@pytest.fixture
def with_new_items():
    """Items 0 to 3 are known, and 4 to 13 are new."""
    return history_of(dict.fromkeys(range(50), "abcd")).with_new_ids(pd.Series(list("klmnopqrst")))


@pytest.mark.parametrize(
    ("price", "expected"), [(-1, [0, 1, 5, 4]), (-0.5, [0, 1, 2, 4]), (0.35, [0, 1, 2, 3])]
)
def test_a_new_item_takes_the_last_place_that_it_outbids(price, expected, with_new_items):
    """It must beat its price and 0.55 times the logarithm of the holder's score."""
    candidates = lists([range(7)], [np.exp([3, 2.5, 2, 1.2, 1, 0.5, 0.4])])
    found = promoted(candidates, candidates.first(4), with_new_items, np.full(14, price), 0.25)
    assert found.items[0].tolist() == expected
    assert found.scores.tolist() == candidates.first(4).scores.tolist()


def test_new_items_get_their_share_and_no_one_takes_it_all(with_new_items, said):
    scores = np.random.default_rng(0).uniform(0.1, 0.2, (50, 14))
    scores[:, :5] += [5, 4, 3, 2, 0.05]
    candidates = lists([range(14)] * 50, scores).by_score()
    top = candidates.first(4)
    prices = quota_prices(candidates, top, with_new_items, 0.2)
    shown = np.bincount(promoted(candidates, top, with_new_items, prices, 0.2).shown)
    assert not prices[:4].any() and 40 <= shown[4:].sum() <= 42
    assert 12 < shown[4] <= 22 and not said.text  # at most about five times an equal part

    unaided = quota_prices(candidates, candidates.first(5), with_new_items, 0.2)
    assert unaided.tolist() == [0] * 4 + [1000] * 10
    quota_prices(candidates.first(5), top, with_new_items, 0.5)
    assert "only 25.0% of the places, not 50%" in said.text


def test_a_row_with_no_price_is_no_free_sale():
    rows = log_of(dict.fromkeys(range(15), "abc"))
    history = Dataset.of(rows.assign(value=rows["item_id"].map({"a": 2.0, "b": 6.0, "c": 0.0})))
    prices = Balance(value_power=1, k=3).prices(lists([range(3)] * 15, [[0.5] * 3] * 15), history)
    assert np.exp(-prices) == pytest.approx([12.5 / 20, 27.5 / 20, 1])


def test_demand_for_new_items_lifts_the_rarest_band():
    history = history_of({user: "ab" if user < 20 else "a" for user in range(200)})
    chances = np.linspace(0.01, 0.5, 200)
    candidates = lists([[0, 1]] * 200, np.column_stack([np.full(200, 0.5), chances]))
    shown = []
    for new_demand in 0, 0.5:
        calibration = Calibration(rank_power=None, new_demand=new_demand)
        reranker = Balance(strength=4, k=1).with_calibration(calibration)
        top = reranker.rerank(candidates, history, reranker.fit(candidates, history), 1)
        shown.append(np.mean(top.shown == 1))
    assert 0 < 2 * shown[0] < shown[1]
