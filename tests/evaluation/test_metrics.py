import numpy as np
import pandas as pd
import pytest
import pytrec_eval

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.metrics import ieo_by_chance, metrics_at
from popbias_pipeline.evaluation.pairs import PAIRS, pair_accuracy
from popbias_pipeline.evaluation.references import reference_lists
from support import FIXTURES, fold_of, history_of, lists_of, log_of, popbias, skewed_log, top_lists


def test_the_worked_case(tmp_path):
    case = FIXTURES / "metrics-example"
    files = [f"--{name}={case / name}.csv" for name in ("train", "test", "recommendations")]
    expected = pd.read_csv(case / "expected.csv").set_index(["metric", "k"])["value"]
    cutoffs = ",".join(map(str, expected.index.levels[1]))
    popbias("audit", *files, "--out", tmp_path, "--set", f"evaluation.cutoffs={cutoffs}")
    found = pd.read_parquet(tmp_path / "metrics.parquet").set_index(["metric", "k"])["value"]
    later = ["opportunity_gap", "opportunity_gini", "tail_discoveries"]
    later += ["new_item_hit_rate", "new_item_share", "new_item_hit_rate_by_lot"]
    assert found.drop(later, level=0).to_dict() == pytest.approx(expected.to_dict(), abs=1e-7)


@pytest.fixture(scope="module")
def lists(history):
    return reference_lists(history, "most_popular", 10).frame(history.user_ids, history.item_ids)


@pytest.mark.parametrize("k", [3, 10])
def test_accuracy_agrees_with_trec_eval(k, fold, lists):
    qrels = {
        user: dict.fromkeys(fold.item_ids[fold.relevant[[row]].indices], 1)
        for row, user in enumerate(fold.user_ids)
    }
    run = {
        user: dict(rows[["item_id", "score"]].to_numpy()) for user, rows in lists.groupby("user_id")
    }
    names = {"ndcg": f"ndcg_cut_{k}", "precision": f"P_{k}", "recall": f"recall_{k}"}
    trec = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run))
    ours = metrics_at(fold, lists, k)
    for metric, name in names.items():
        assert ours[metric] == pytest.approx(trec.loc[name].mean())


def test_an_item_only_in_test_is_a_miss_and_part_of_the_catalog():
    fold = Fold(history_of({1: "a", 2: "b"}), log_of({1: "bz"}))
    found = metrics_at(fold, lists_of({1: "b"}), 2)
    assert (found["recall"], found["coverage"], found["ieo"]) == pytest.approx((0.5, 1 / 3, 0.5))


def test_no_hits_is_not_fair():
    fold = Fold(history_of({1: "a", 2: "bc"}), log_of({1: "b"}))
    found = metrics_at(fold, lists_of({1: "c"}), 2)
    assert found["ndcg"] == 0
    assert np.isnan([found["ieo"], found["pop_reo"]]).all()


def test_the_first_draw_is_the_estimate(fold, lists):
    draws = metric_draws(fold, fold.match(lists).top(5), 5, 20)
    assert draws.iloc[0].to_dict() == pytest.approx(metrics_at(fold, lists, 5))
    assert len(draws) == 21


def test_pair_accuracy_agrees_with_brute_force():
    fold = fold_of(pd.concat([skewed_log(25, 30, 12), log_of({"odd": [*"abcd", "new"]})]))
    history, relevant = fold.dataset, fold.relevant.toarray()
    scores = np.random.default_rng(0).integers(4, size=history.seen.shape).astype("f4")
    groups = np.array(["head", "mid", "tail"])[history.groups]
    unobserved = (history.seen.toarray() + relevant[:, : history.n_items]) == 0
    found = pair_accuracy(lambda users: scores[users], fold, 20).iloc[0]
    for pair in PAIRS:
        own, other = pair.split("/")
        shares = []
        for user, item in np.argwhere(relevant[:, : history.n_items]):
            rivals = scores[user, unobserved[user] & ((groups == other) | (other == "any"))]
            if groups[item] == own and len(rivals):
                score = scores[user, item]
                shares.append(np.mean((score > rivals) + 0.5 * (score == rivals)))
        assert found[pair] == pytest.approx(np.mean(shares))


def test_the_gap_is_twice_the_mean_place_of_the_hits_less_one():
    train, test = hold_out(pd.concat([skewed_log(), log_of({"u0": [*"abcde"]})]), SplitSettings())[
        :2
    ]
    history = Dataset.of(train)
    lists = reference_lists(history, "most_popular", 10).frame(history.user_ids, history.item_ids)
    popularity = test["item_id"].map(train["item_id"].value_counts()).fillna(0)
    hits = test.assign(place=(popularity.rank() - 0.5) / len(test)).merge(lists)
    found = metrics_at(Fold(history, test), lists, 10)["opportunity_gap"]
    assert found == pytest.approx(2 * hits["place"].mean() - 1)


def test_the_gap_holds_still_on_a_tenth_of_the_test_users():
    fold = fold_of(log := skewed_log(3000, 1500))
    history, test = fold.dataset, hold_out(log, SplitSettings())[1]
    lists = top_lists(Cell.parse({"model": "counts"}), history, 10).frame(
        history.user_ids, history.item_ids
    )
    whole = metrics_at(fold, lists, 10)
    tenths = pd.DataFrame(
        metrics_at(Fold(history, rows), lists, 10)
        for _, rows in test.groupby(test["user_id"].str[-1])
    ).mean()
    assert tenths["opportunity_gap"] == pytest.approx(whole["opportunity_gap"], abs=0.005)
    assert tenths["ieo"] > 1.5 * whole["ieo"]


def test_ieo_by_chance():
    assert ieo_by_chance(np.ones(100, int), 7) == pytest.approx(0.07)
    assert ieo_by_chance(np.full(100, 10_000), 500_000) > 0.99
