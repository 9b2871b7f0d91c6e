"""What the manual says of each metric, each reference and each limit."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.metrics import ALL_METRICS, bias_metric, evaluate, objective
from popbias_pipeline.evaluation.opportunity import bands_of, gini_by_chance, slots_by_band
from popbias_pipeline.evaluation.pairs import item_scores
from popbias_pipeline.evaluation.references import buy_again_lists, reference_lists
from popbias_pipeline.evaluation.settings import EvaluationSettings, checked_length
from support import history_of, lists_of, log_of

LOWER_IS_BETTER = {
    *("arp", "gini", "pop_rsp", "pop_reo", "upd", "opportunity_gap", "opportunity_gini"),
    *("discovery_gini", "reorder_share"),
}


@pytest.mark.parametrize("metric", [*ALL_METRICS, "group_distance"])
def test_which_way_a_metric_is_better(metric):
    is_lower_better = metric in {*LOWER_IS_BETTER, "group_distance"}
    assert (objective(metric, 0.2) > objective(metric, 0.3)) == is_lower_better


def test_a_gap_can_overshoot_and_accuracy_is_no_bias():
    assert objective("opportunity_gap", -0.3) < objective("opportunity_gap", 0.2)
    assert bias_metric("ieo") == "ieo"
    for name in "ndcg", "revenue":
        with pytest.raises(ValueError, match="must be one of ieo, isp"):
            bias_metric(name)


def test_new_items_and_each_user_by_hand():
    fold = Fold(history_of({1: "ab", 2: "a", 3: "c"}), log_of({1: "xc", 2: "xy", 4: "a"}))
    found = evaluate(fold, fold.match(lists_of({1: "xy", 2: "by", 3: "ab"})), [2])
    values = found.metrics.set_index("metric")["value"]
    assert values["new_item_hit_rate"] == pytest.approx(2 / 3)
    assert values["new_item_share"] == 3 / 6
    assert values["new_item_hit_rate_by_lot"] == 3 / (3 * 2)
    users = found.per_user.set_index("user_id")
    assert users["arp"].tolist() == pytest.approx([0, 0.5, 1.5, np.nan], nan_ok=True)
    assert users["precision"].tolist() == pytest.approx([0.5, 0.5, np.nan, 0], nan_ok=True)
    assert users["upd"].isna().tolist() == [False, False, False, True]
    assert users["tail_discoveries"].isna().tolist() == [False, False, True, False]
    items = found.per_item.set_index("item_id")
    assert items["exposure"].to_dict() == {"a": 1, "b": 2, "c": 0, "x": 1, "y": 2}
    assert items["true_positive_rate"].dropna().to_dict() == {"a": 0, "c": 0, "x": 0.5, "y": 1}


def test_bands_are_tenths_of_rows_and_a_new_item_is_in_the_first():
    popularity = np.array([10, 4, 3, 3, 0])
    assert bands_of(popularity, popularity).tolist() == [7, 4, 1, 1, 0]
    assert bands_of(popularity, np.array([0, 1, 0, 0, 0])).tolist() == [9, 5, 0, 0, 0]
    slots = slots_by_band(popularity[:4], np.array([0, 2, 3, -1]), np.array([5, 1, 1, 3]))
    assert slots.tolist() == [3, 2, 0, 0, 0, 0, 0, 5, 0, 0]
    assert gini_by_chance(40) == pytest.approx(0.28) and gini_by_chance(1) == 0.9


def test_the_most_popular_items_that_a_user_lacks():
    history = history_of({1: "abcd", 2: "abc", 3: "ab", 4: "ae"})
    lists = reference_lists(history, "most_popular", 2).frame(history.user_ids, history.item_ids)
    assert lists.groupby("user_id")["item_id"].sum().tolist() == ["e", "de", "cd", "bc"]
    assert lists["score"].tolist() == [2, 2, 1, 2, 1, 2, 1]


def test_random_lists_give_each_unseen_item_each_place_alike():
    history = history_of(dict.fromkeys(range(4000), "a") | {"all": "abcde"})
    lists = reference_lists(history, "random", 3).frame(history.user_ids, history.item_ids)
    assert not lists.duplicated(["user_id", "item_id"]).any()
    counts = pd.crosstab(lists["item_id"], lists["rank"])
    assert counts.index.tolist() == list("bcde")
    assert counts.to_numpy() == pytest.approx(1000, abs=100)


def test_references_keep_to_a_pool():
    history = history_of(dict.fromkeys(range(400), "a") | {"x": "bcd", "y": "bc", "z": "c"})
    history = history.with_pool(log_of(dict.fromkeys(range(400), "bd")))
    firsts = {
        name: history.item_ids[reference_lists(history, name, 1).shown].value_counts().to_dict()
        for name in ("most_popular", "random")
    }
    assert firsts["most_popular"] == {"b": 400}
    assert firsts["random"] == pytest.approx({"b": 200, "d": 200}, abs=40)


def test_buy_again_goes_by_count_and_then_by_recency():
    history = Dataset.of(log_of({1: "abcd", 2: "b"}).assign(count=[1, 3, 1, 1, 1]))
    lists = buy_again_lists(history, 3).frame(history.user_ids, history.item_ids)
    assert lists.groupby("user_id")["item_id"].sum().tolist() == ["bdc", "b"]
    assert lists["score"].tolist() == [3, 2, 1, 3]


def test_an_items_mean_score_is_standardised_over_users_who_lack_it():
    history = history_of({1: "a", 2: "b", 3: "c"})
    scores = np.array([[9, 1, 3], [10, 9, 30], [5, 4, 9]], "f4")
    found = item_scores(lambda users: scores[users], history).set_index("item_id")["mean_score"]
    assert found.to_dict() == {"a": 0, "b": -1, "c": 1}


def test_the_limits_of_a_lists_length():
    assert [checked_length(k) for k in (1, 1000, 2.0)] == [1, 1000, 2]
    for k in 0, 1001, 1.5, "2":
        with pytest.raises(UserError, match="from 1 to 1000"):
            checked_length(k)
    with pytest.raises(UserError, match="of 1 or more"):
        checked_length(0, np.inf)
    assert EvaluationSettings(cutoffs=(20, 5)).k == 20 and EvaluationSettings().k == 10
