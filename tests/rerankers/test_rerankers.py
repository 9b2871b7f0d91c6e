import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jensenshannon

from popbias_pipeline import UserError
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.request import Request
from popbias_pipeline.rerankers import Reranker
from support import EASE, RERANKERS, log_of, top_lists

K = 5


@pytest.fixture(scope="module")
def candidates(history):
    cell = Cell.parse({"model": EASE, "reranker": {"kind": "xquad", "candidates": K}})
    return cell.rank(history, cell.fit(history, [], 0).weights, K)


def rerank(settings, candidates, history, k=K):
    reranker = Reranker.parse(settings)
    return reranker.rerank(candidates, history, reranker.prices(candidates, history), k)


def real(lists, row):
    keep = lists.scores[row] > -np.inf
    return lists.items[row][keep], lists.scores[row][keep].astype(float)


@pytest.mark.parametrize("kind", RERANKERS)
def test_contract(kind, candidates, history):
    """Distinct candidates, best first, less popular, and the same for a user served alone."""
    reranker = Reranker.parse({"kind": kind, "k": K} if kind == "balance" else kind)
    prices = reranker.prices(candidates, history)
    lists = reranker.rerank(candidates, history, prices, K)
    for row in range(history.n_users):
        assert len(set(lists.items[row]) & set(real(candidates, row)[0])) == K
    assert (np.diff(lists.scores) <= 0).all()
    popularity = history.popularity
    assert popularity[lists.items].mean() < popularity[candidates.items[:, :K]].mean()
    alone = reranker.rerank(candidates.block(slice(7, 8)), history, prices, K)
    assert np.array_equal(alone.items[0], lists.items[7])


@pytest.mark.parametrize("kind", RERANKERS)
def test_contract_on_equal_scores_and_short_lists(kind, history):
    scores = np.array([[1, 1, 1], [2, -np.inf, -np.inf], [-np.inf] * 3], "f4")
    lists = rerank(kind, Lists(np.arange(3), np.tile([0, 30, 70], (3, 1)), scores), history)
    assert [sorted(real(lists, row)[0]) for row in range(3)] == [[0, 30, 70], [0], []]


def literal_greedy(candidates, history, row, value):
    items, scores = real(candidates, row)
    scaled = dict(zip(items, (scores - scores.min()) / np.ptp(scores), strict=True))
    own = history.groups[history.items[history.users == row]]
    taste, chosen = np.bincount(own, minlength=3) / len(own), []
    while len(chosen) < K:
        left = [item for item in items if item not in chosen]
        chosen.append(max(left, key=lambda item: value(item, chosen, scaled, taste)))
    return chosen


@pytest.mark.parametrize("smooth", [True, False])
def test_xquad(smooth, candidates, history):
    def value(item, chosen, scaled, taste):
        same = [history.groups[other] == history.groups[item] for other in chosen]
        novelty = 1 - sum(same) / max(len(same), 1) if smooth else not any(same)
        return 0.4 * scaled[item] + 0.6 * taste[history.groups[item]] * novelty

    lists = rerank({"kind": "xquad", "weight": 0.6, "smooth": smooth}, candidates, history)
    for row in range(30):
        assert lists.items[row].tolist() == literal_greedy(candidates, history, row, value)


def test_calibrated_popularity(candidates, history):
    def value(item, chosen, scaled, taste):
        counts = np.bincount(history.groups[[*chosen, item]], minlength=3)
        divergence = jensenshannon(taste, counts, base=2) ** 2
        return 0.2 * sum(scaled[other] for other in [*chosen, item]) - 0.8 * divergence

    lists = rerank({"kind": "calibrated", "weight": 0.8}, candidates, history)
    for row in range(20):
        assert lists.items[row].tolist() == literal_greedy(candidates, history, row, value)


def test_compensation(candidates, history):
    lists = rerank({"kind": "compensation", "alpha": 0.7, "beta": 0.3}, candidates, history)
    for row in range(30):
        items, s = real(candidates, row)
        c = (0.3 * s + 0.7) / history.popularity[items]
        new = s + 0.7 * c * np.linalg.norm(s) / np.linalg.norm(c)
        assert lists.items[row].tolist() == items[np.argsort(-new)[:K]].tolist()


def test_with_a_model_compensation_takes_its_norms_over_all_unseen_items(history):
    cell = Cell.parse(
        {"model": EASE, "reranker": {"kind": "compensation", "alpha": 1, "candidates": 2}}
    )
    scores = cell.scorer(history, cell.fit(history, [], 0).weights)(np.arange(history.n_users))
    lists = top_lists(cell, history, K)
    for row in range(30):
        items = np.flatnonzero(history.seen[[row]].toarray()[0] == 0)
        s = scores[row, items]
        c = (0.5 * s + 0.5) / history.popularity[items]
        new = s + c * np.linalg.norm(s) / np.linalg.norm(c)
        assert lists.items[row].tolist() == items[np.argsort(-new)[:K]].tolist()


@pytest.mark.parametrize("gone", [[], [0, 5]])
def test_exposure_calibration(gone, candidates, history):
    """An item that is out of stock has no target."""
    candidates = candidates.where(~np.isin(candidates.items, gone))
    history = history.asked(Request(np.array(gone, int)))
    dense = np.full((history.n_users, history.n_items), -np.inf)
    for row in range(history.n_users):
        items, scores = real(candidates, row)
        dense[row, items] = (scores - scores.mean()) / scores.std()
    target = (history.popularity * (1 - history.popularity / history.n_users)) ** 0.8
    target[gone] = 0
    target *= K * history.n_users / target.sum()

    def exposure(prices):
        return np.bincount(np.argsort(prices - dense)[:, :K].ravel(), minlength=history.n_items)

    prices = np.zeros(history.n_items)
    for done in range(40):
        prices += 0.25 * 0.95**done * np.log((exposure(prices) + 1) / (target + 1))
    found = Reranker.parse({"kind": "exposure", "beta": 0.8, "k": K}).prices(candidates, history)
    assert found == pytest.approx(prices, abs=0.01)
    assert np.abs(exposure(found) - target).sum() < 0.2 * np.abs(exposure(0) - target).sum()


@pytest.mark.parametrize("shift", [0, 5, -5])
def test_a_power_favours_rare_items_whatever_the_sign(shift, candidates, history):
    shifted = candidates._replace(scores=candidates.scores + shift)
    lists = rerank({"kind": "power", "power": 0.4}, shifted, history)
    for row in range(30):
        items, s = real(shifted, row)
        new = (s - min(s.min(), 0)) * (history.popularity[items] + 5) ** -0.4
        assert lists.items[row].tolist() == items[np.argsort(-new)[:K]].tolist()


@pytest.mark.parametrize("model", [EASE, "counts"])
@pytest.mark.parametrize("kind", RERANKERS)
def test_a_longer_list_starts_with_the_shorter(kind, model, history):
    cell = Cell.parse({"model": model, "reranker": {"kind": kind, "candidates": 3}})
    weights, found = cell.fit(history, [], 0).weights, []
    for k in (3, 40):
        candidates = cell.rank(history, weights, k)
        found.append(cell.rerank(candidates, history, cell.prices(candidates, history, 3), k))
    assert np.array_equal(found[0].items, found[1].items[:, :3])
    assert all(len(set(items)) == 40 for items in found[1].items)
    assert (np.diff(found[1].scores) <= 0).all()


def test_prices_are_fitted_for_the_length_that_is_served(history):
    def lists(**own):
        return top_lists(
            Cell.parse({"model": EASE, "reranker": {"kind": "exposure"} | own}), history, 3
        )

    assert np.array_equal(lists().items, lists(k=3).items)
    assert not np.array_equal(lists().items, lists(k=10).items)


@pytest.mark.parametrize("gone", [[], [1]])
def test_a_group_is_priced_by_its_exposure_against_its_demand_in_stock(gone):
    groups = pd.DataFrame({"item_id": list("abc"), "title": "", "groups": [["X"], ["X"], ["Y"]]})
    history = Dataset.of(log_of({1: "abc", 2: "ab", 3: "a"}), item_table=groups)
    candidates = Lists(np.arange(3), np.tile([0, 2], (3, 1)), np.tile([2.0, 1.0], (3, 1)))
    settings = {"kind": "exposure", "by": "group", "beta": 2, "k": 1, "rounds": 1, "strength": 0.5}
    found = Reranker.parse(settings).prices(candidates, history.asked(Request(np.array(gone, int))))
    demand = np.array([3 if gone else 5, 1]) ** 2
    prices = 0.25 * np.log((np.array([3, 0]) + 1) / (3 * demand / demand.sum() + 1))
    assert found == pytest.approx(0.5 * prices[[0, 0, 1]])


@pytest.mark.parametrize(
    ("kind", "setting", "least", "most"),
    [
        ("xquad", "weight", 0, 1),
        ("calibrated", "weight", 0, 1),
        ("compensation", "beta", 0, 1),
        ("power", "power", 0, 4),
        ("exposure", "power", 0, 4),
        ("exposure", "beta", 0, 4),
        ("exposure", "strength", 0, 1),
        ("exposure", "rounds", 1, 1000),
        ("balance", "strength", 0, 16),
        ("balance", "value_power", 0, 1),
        ("balance", "candidates", 1, 10_000),
    ],
)
def test_a_setting_is_refused_outside_its_range(kind, setting, least, most):
    step = 1 if least else 0.01
    for inside, outside in (least, least - step), (most, most + step):
        assert getattr(Reranker.parse({"kind": kind, setting: inside}), setting) == inside
        with pytest.raises(UserError, match=setting):
            Reranker.parse({"kind": kind, setting: outside})
