"""How a request's and a table's candidates are put in order, counted and checked."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, fit, fit_repair
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.recommender import requests
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.reading import read_candidates
from popbias_pipeline.recommender.tally import Tally
from support import history_of, lists_of, log_of, shop_log, skewed_log


def candidates_of(lists, histories=None):
    rows = lists_of(lists)
    return Candidates(
        rows.assign(score=1 / rows["rank"]),
        log_of(histories or {}).astype({"user_id": "str", "item_id": "str"}),
    )


@pytest.mark.parametrize(
    ("ids", "scores", "order", "kept"),
    [
        ("abc", [1, 3, 2], [1, 2, 0], [3, 2, 1]),
        ("bca", [1, 1, 1], [2, 1, 0], [1, 1, 1]),  # md5 puts a before c before b
        ("aba", [1, 2, 3], [2, 1], [3, 2]),
        ("abc", [-1e9, 2, np.nan], [1], [2]),
        ("ab", [1, -1e9], [0], [1]),
        ("ab", [1, 1e99], [1, 0], [1e30, 1]),
        (["", "-1", "a"], [3, 2, 1], [2], [1]),
        ("", [], [], []),
    ],
)
def test_a_request_is_put_best_first(ids, scores, order, kept):
    found = requests.best_first(list(ids), np.array(scores, float))
    assert [part.tolist() for part in found] == [order, kept]


def test_ranks_stand_for_falling_scores():
    order, scores = requests.best_ranked_first(list("abc"), [7, 0, 1])
    assert order.tolist() == [1, 2, 0] and scores == pytest.approx(np.array([1, 2, 3]) ** -0.5)
    assert requests.best_ranked_first(list("cab"), None)[0].tolist() == [0, 1, 2]
    for ranks in [1], [0.5, 1], [-1, 1]:
        with pytest.raises(UserError, match="fitted on ranks"):
            requests.best_ranked_first(list("ab"), ranks)


def test_a_table_is_indexed_with_room_for_new_items(monkeypatch):
    given = candidates_of({"v": "bxb", "u": "a"}, {"u": "y"})
    lists, dataset, _ = requests.indexed(given, history_of({1: "ab", 2: "a"}))
    rows = lists.frame(dataset.user_ids, dataset.item_ids)
    assert rows.to_numpy().tolist() == [["u", "a", 1, 1], ["v", "b", 1, 1], ["v", "x", 2, 0.5]]
    assert dataset.item_ids.tolist() == list("abxy") and lists.items.shape == (2, 2)
    monkeypatch.setattr(requests, "MAX_SLOTS", 5)
    requests.indexed(candidates_of({1: "abcde"}), dataset)
    with pytest.raises(UserError, match="2 users with up to 3 candidates"):
        requests.indexed(candidates_of({1: "abc", 2: "a"}), dataset)


def test_very_long_lists_are_served_apart_and_fitted_cut():
    lengths = {f"u{n}": 10 for n in range(50)} | {"even": 512, "long": 513, "vast": 1025}
    given = candidates_of({user: range(length) for user, length in lengths.items()})
    groups = [own.rows["user_id"].nunique() for own in requests.by_length(given)]
    assert groups == [51, 1, 1]
    assert requests.without_longest_tails(given).rows["rank"].max() == 512
    deep = candidates_of({user: range(100 + 1000 * (user == 0)) for user in range(10)})
    assert requests.without_longest_tails(deep).rows["rank"].max() == 4 * 200


def test_a_tally_of_two_blocks():
    train = history_of({1: "ab"})
    one = candidates_of({1: "abx", 2: "a"}, {1: "ab", 3: "a"})
    other = candidates_of({4: "abxy"}, {4: "b"})
    other = other.with_rows(other.rows.assign(score=[3, 2, 2, 2]))
    tally = Tally().plus(Tally.of(one, train)).plus(Tally.of(other, train))
    assert tally == (3, 8, 5, 2, 3, 6)
    assert (tally.depth, tally.history, tally.known_share, tally.spread) == (8 / 3, 1, 5 / 8, 3 / 5)
    assert Tally.of(candidates_of({1: "a"}), train).spread == 1


def test_half_of_the_fitted_candidates_are_enough():
    assert not Schema(candidates=40).complaint_of(20) and not Schema().complaint_of(0.1)
    assert "fitted on 40 candidates a user, and is given 19" in Schema(candidates=40).complaint_of(
        19
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"workers": 0}, "workers"),
        ({"split": {"task": "cart"}, "data": {"order": "row"}}, "needs times"),
        ({"split": {"at": "2024-01-01"}, "data": {"order": "row"}}, "needs times"),
    ],
)
def test_options_that_cannot_work_are_refused(settings, words):
    with pytest.raises(UserError, match=words):
        Options.parse(settings)


@pytest.fixture(scope="module")
def counts():
    return fit(skewed_log(), {"model": "counts"})


def test_a_stranger_gets_the_most_popular_items_that_are_in_stock(counts):
    popular = skewed_log().groupby("item_id").size().sort_values(ascending=False, kind="stable")
    found = counts.recommend(["stranger", "u1", "u1", ""], 3, exclude=popular.index[[0, 2]])
    assert found["item_id"][:3].tolist() == popular.index[[1, 3, 4]].tolist()
    assert found["rank"].tolist() == [1, 2, 3] * 2
    assert found["fallback"].tolist() == [True] * 3 + [False] * 3


def test_an_unknown_item_to_exclude_withholds_no_other(counts):
    dataset = requests.with_request(counts.dataset, requests.Occasion(["unheard of", "000"]))
    assert dataset.item_ids[dataset.request.unavailable].tolist() == ["000"]


def test_items_can_be_added_only_to_a_model_that_reads_them(counts):
    with pytest.raises(UserError, match="only to a two-stage model"):
        counts.add_items(pd.DataFrame({"item_id": ["new"], "title": ["mug"]}))


@pytest.mark.parametrize(
    ("users", "k", "is_said"), [(29, 20, True), (30, 20, False), (39, 10, True), (40, 1, False)]
)
def test_prices_from_few_users_are_warned_of(counts, users, k, is_said, said):
    candidates = counts.recommend([f"u{user}" for user in range(users)], 30)
    fit_repair(skewed_log(), candidates, "exposure", k=k)
    assert ("too few users" in said.text) == is_said


def test_a_repair_remembers_what_it_was_fitted_on(counts):
    log = skewed_log()
    candidates = counts.recommend(k=30)
    settings = {"evaluation.half_life_days": "none", "reranker.power": 0}
    schema = fit_repair(log, candidates, "power", k=4, settings=settings).schema
    assert (schema.candidates, schema.history, schema.known_share) == (30, 20, 1)
    places = log["item_id"].map(log["item_id"].value_counts()).rank() - 0.5
    bands = (10 * places // len(log)).astype(int).groupby(log["item_id"]).first()
    shown = candidates.query("rank <= 4")["item_id"].map(bands)
    assert schema.exposure == pytest.approx(np.bincount(shown, minlength=10) / len(shown))


def test_what_is_left_out_is_counted_once_by_its_first_cause(counts):
    repair = fit_repair(skewed_log(), counts.recommend(k=30), {"kind": "power", "discoveries": 1})
    given = candidates_of({"u": ["000", "001", "002", "003"], "v": ["004"]}, {"u": ["000", "001"]})
    systems, left_out = repair.lists_of(given, 10, requests.Occasion(["001", "003"]), depth=5)
    assert list(left_out.values()) == [2, 1]
    for lists in systems.values():
        assert lists.rows[["item_id", "rank"]].to_numpy().tolist() == [["002", 1], ["004", 1]]


@pytest.mark.parametrize(("kind", "is_cut"), [("power", True), ("balance", False)])
def test_only_balance_chooses_anew_for_a_shorter_list(counts, kind, is_cut):
    candidates = counts.recommend(k=30)
    repair = fit_repair(skewed_log(), candidates, {"kind": kind, "reorder": True})
    long, short = (repair.apply_to_all(candidates, k=k) for k in (10, 3))
    assert (long.query("rank <= 3")["item_id"].tolist() == short["item_id"].tolist()) == is_cut


def test_a_repair_that_read_the_clock_is_refreshed_only_with_times():
    log = shop_log()
    candidates = lists_of(dict.fromkeys(log["user_id"], "12345"))
    earlier = log[log["date"] < "2024-04-01"]
    undated = log.drop(columns="date")
    with pytest.raises(UserError, match="reads the clock"):
        fit_repair(earlier, candidates, "power").refresh(undated, candidates)
    plain = fit_repair(earlier.drop(columns="date"), candidates, "power")
    for train in log, undated:
        fresh = plain.refresh(train, candidates).dataset
        assert fresh.cut.clock is None and fresh.catalog.recent is None
        assert fresh.popularity.sum() == len(undated.drop_duplicates())


@pytest.mark.parametrize(("rank", "is_refused"), [(1, True), (2, False)])
def test_users_who_lead_their_own_lists_are_items(rank, is_refused):
    """Users and items are numbered alike, so their ids do not tell."""
    train = log_of({user: [user, (user + 1) % 9] for user in range(9)})
    lists = lists_of({user: [user, (user + 2) % 9][:: 1 if rank == 1 else -1] for user in range(9)})
    with pytest.raises(UserError, match="keyed by items") if is_refused else nullcontext():
        assert len(read_candidates(lists, Options(), train)[0].rows) == 18


@pytest.mark.parametrize(("step", "is_said"), [(1, False), (-1, True)])
def test_a_repair_that_favours_popular_items_says_so(counts, step, is_said, said):
    by_popularity = counts.dataset.item_ids[::step]
    candidates = lists_of({f"u{user}": by_popularity for user in range(200)})
    fit_repair(skewed_log(), candidates, "exposure")
    assert ("more biased toward popular items" in said.text) == is_said


def test_a_refresh_keeps_popularity_now_where_few_customers_return():
    """Alone, such a log would not be cut in time. The fit's later rows showed that it was."""
    log = log_of({user: [user // 10, "staple"] for user in range(90)})
    log["timestamp"] += log["user_id"].astype(int) * 86_400
    candidates = lists_of(dict.fromkeys(range(90), "0123"))
    repair = fit_repair(
        log[:120], candidates, {"kind": "power"}, max_ndcg_loss=0.5, validation=log[120:]
    )
    fresh = repair.refresh(log, candidates).items.set_index("item_id")["popularity_now"]
    assert fresh["0"] == pytest.approx(sum(0.5 ** ((89 - day) / 30) for day in range(10)), rel=1e-4)
