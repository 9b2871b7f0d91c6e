"""Like for like: a treatment keeps each user's places for items that they never bought."""

import pytest

from popbias_pipeline import fit, fit_repair, rerank, split
from support import RERANKERS, seasonal_shop

SETTINGS = {"data.repeats": "keep", "split.by": "global"}
TRAIN, TEST = split(seasonal_shop()[0], settings=SETTINGS)
PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def candidates():
    """Of a model that mixes re-orders and discoveries."""
    return fit(TRAIN, {"model": {"kind": "counts", "repeat": 0.5}}, settings=SETTINGS).recommend(
        k=60
    )


def discovery_slots(lists, k=10):
    top = lists[lists["rank"] <= k][PAIR]
    new = top.merge(TRAIN[PAIR], how="left_anti")
    return new["user_id"].value_counts().reindex(TRAIN["user_id"].unique(), fill_value=0)


@pytest.mark.parametrize("kind", RERANKERS)
def test_no_user_loses_a_place_for_discoveries(kind, candidates):
    before = discovery_slots(candidates)
    kept, free = (
        rerank(TRAIN, candidates, {"kind": kind, "discoveries": share}, settings=SETTINGS)
        for share in (None, 0)
    )
    assert (discovery_slots(kept) >= before).all()
    assert (discovery_slots(free) < before).any()
    assert kept.groupby("user_id")["item_id"].nunique().eq(10).all()


@pytest.mark.parametrize(("share", "least"), [(0.7, 7), (1, 10)])
@pytest.mark.parametrize("kind", ["balance", "xquad"])
def test_a_share_can_be_set(kind, share, least, candidates):
    lists = rerank(TRAIN, candidates, {"kind": kind, "discoveries": share}, settings=SETTINGS)
    assert discovery_slots(lists).min() == least


def test_a_list_of_something_new_is_never_filled_up_with_reorders(candidates):
    repair = fit_repair(TRAIN, candidates, {"discoveries": 1}, settings=SETTINGS)
    assert repair.apply(["1", "2", "3"], [3, 2, 1], history=["1", "3"]) == ["2"]
    assert repair.apply(["1"], [3], history=["1", "3"]) == []
    own = fit(
        TRAIN,
        {
            "model": {"kind": "counts", "repeat": 5},
            "reranker": {"kind": "balance", "discoveries": 1},
        },
        settings=SETTINGS,
    )
    assert own.recommend(k=20).merge(TRAIN[PAIR]).empty


@pytest.mark.parametrize("k", [3, 10])
def test_a_rescored_request_keeps_the_places_of_its_own_original(k, candidates):
    repair = fit_repair(TRAIN, candidates, rescore=True, validation=TEST, settings=SETTINGS)
    batch = repair.apply_to_all(candidates, TRAIN, k)
    assert (discovery_slots(batch) >= discovery_slots(candidates, k)).all()
    for user, own in list(candidates.groupby("user_id"))[:20]:
        served = repair.apply(own["item_id"], own["score"], TRAIN[TRAIN["user_id"] == user], k)
        assert served == batch["item_id"][batch["user_id"] == user].tolist()
