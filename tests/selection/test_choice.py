"""`untreated` and `recommended` fit themselves to the data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import open_run
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.cut import Cut, SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.runtime.loader import load_settings
from popbias_pipeline.selection import choice, folds
from popbias_pipeline.selection.folds import Protocol, validation_fold
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.trials import Trial, Trials
from support import log_of, mlflow_runs, popbias, skewed_log, top_lists


def chosen(log, ordered=True, repeats="drop", **changes):
    cell = load_settings({"cells": {"recommended": changes}}).cells["recommended"]
    protocol = Protocol(repeats=repeats)
    dataset = protocol.dataset_of(hold_out(log, SplitSettings(by="user", score_on="nothing")))
    arguments = (
        replace(dataset, cut=Cut(ordered=ordered)),
        validation_fold(dataset, protocol),
        10,
        0,
    )
    model = choice.choose_model(cell.trained, *arguments)
    return model, choice.choose_treatment(cell, model.cell, *arguments)


def chains():
    starts = np.random.default_rng(0).integers(300, size=300)
    return log_of({user: (start + np.arange(25)) % 300 for user, start in enumerate(starts)})


def test_the_model_follows_the_log():
    model, _ = chosen(chains(), reranker=None)
    assert model.cell.model.needs_order and model.cell.recency
    assert model.trials["ndcg"].max() == model.trials.query("chosen")["ndcg"].item() > 0.95
    assert {"most_popular", "ease (l2 700, max_items 10000)"} <= set(model.trials["trial"])
    model, _ = chosen(chains(), ordered=False, reranker=None)
    assert not model.trials["trial"].str.contains("recency|far").any()


def test_a_model_aims_at_reorders_only_where_users_make_them():
    def model(log, **changes):
        return chosen(log, repeats="keep", reranker=None, **changes)[0]

    rng = np.random.default_rng(0)
    loyal = log_of({user: np.tile(rng.permutation(40)[:5], 6) for user in range(400)})
    found = model(loyal)
    assert found.cell.model.repeat > 0 and found.trials["ndcg"].max() == pytest.approx(1)
    assert model(loyal, model={"repeat": 0}).trials["ndcg"].max() < 0.8
    assert model(chains()).cell.model.repeat == 0


@pytest.mark.parametrize("metric", ["ieo", "coverage"])
def test_the_treatment_is_the_fairest_within_the_budget(metric):
    _, (_, trials) = chosen(
        skewed_log(600, 400), reranker={"max_ndcg_loss": "8%", "metric": metric}
    )
    within, (best,) = trials.query("ndcg_loss_at_most <= 0.08"), trials.query("chosen").index
    assert best in within.index and len(within) < len(trials)
    tried = pd.DataFrame(json.loads(cell)["reranker"] for cell in trials["cell"])
    assert set(zip(tried["kind"], tried["by"], strict=True)) == {("balance", "item")}
    # The allowance binds: some trial seemed to keep the budget, and was not trusted to.
    assert len(trials.query("ndcg_loss <= 0.08 < ndcg_loss_at_most"))
    highest = within.loc[within[metric].idxmax()]
    if metric == "ieo":
        assert within["opportunity_gini"][best] <= highest["opportunity_gini"]
        assert within["opportunity_gini"][best] < trials["opportunity_gini"][0] - 0.03
    else:
        assert best == highest.name


def test_the_search_stops_at_the_first_strength_that_may_pass_the_budget():
    _, (cell, trials) = chosen(skewed_log(600, 400), reranker={"max_ndcg_loss": "8%"})
    trials["strength"] = [json.loads(own)["reranker"]["strength"] for own in trials["cell"]]
    too_strong = trials.query("ndcg_loss_at_most > 0.08")["strength"]
    assert cell.reranker.by == "popularity" and 0 < cell.reranker.strength < too_strong.min()
    assert trials["strength"].max() == too_strong.iloc[0] < 4


def test_revenue_never_steers_and_with_no_budget_only_its_clear_loss_stops_a_search():
    log = skewed_log(600, 400)
    plain = chosen(log)[1].cell
    dear_bestsellers = log.assign(value=1000 / (log["item_id"].astype(int) + 3) ** 2)
    guarded, free = (
        chosen(dear_bestsellers, reranker=own)[1].cell for own in ({}, {"max_revenue_loss": 0.99})
    )
    assert guarded.budgets == {"ndcg": 0.1}
    assert guarded.reranker.strength < free.reranker.strength
    assert free.reranker == plain.reranker and plain.reranker.value_power == 0

    goal = Goal("opportunity_gini", 0.05)
    costs = {"ndcg_loss_at_most": 0.04, "revenue_loss": 0.3, "revenue_loss_at_most": 0.6}
    assert goal.affords(costs | {"revenue_loss_if_clear": 0})
    assert not goal.affords(costs | {"revenue_loss_if_clear": 0.3})


def test_a_treatment_is_chosen_without_training_the_chosen_model_again(monkeypatch):
    cell = Cell.parse({"model": {"kind": "auto", "two_stage": "always"}, "reranker": "auto"})
    dataset = Dataset.of(skewed_log())
    arguments = dataset, validation_fold(dataset, Protocol()), 10, 0
    trained, _, weights = choice.choose_model(cell.trained, *arguments)
    expected = choice.choose_treatment(cell, trained, *arguments).cell
    monkeypatch.delattr(Cell, "learn")
    assert choice.choose_treatment(cell, trained, *arguments, weights).cell == expected


def test_settings_given_by_hand_are_kept():
    reranker = {"strength": 0.5, "beta": 0.9, "k": 7, "rounds": 5, "step": 0.2, "decay": 0.9}
    by_hand = {"model": {"l2": 33}, "recency": {"half_life": 7}}
    by_hand["reranker"] = {"candidates": 12, "of": {"kind": "exposure"} | reranker}
    cell = chosen(skewed_log(), **by_hand)[1].cell
    assert (cell.model.kind, cell.model.l2, cell.recency.half_life) == ("ease", 33, 7)
    assert cell.reranker.model_dump(include=set(reranker)) == reranker
    assert cell.reranker.candidates == 12

    fallback = {"max_items": 5, "fallback": {"epochs": 1}}
    cell = chosen(skewed_log(), model=fallback, recency=None, reranker="xquad")[1].cell
    assert (cell.model.kind, cell.model.epochs, cell.recency) == ("pairwise", 1, None)
    assert cell.reranker.kind == "xquad"


def test_a_log_too_small_to_validate_gets_a_safe_cell():
    cell = chosen(log_of({1: "ab", 2: "bc"}))[1].cell
    assert (cell.model.kind, cell.reranker.strength) == ("counts", 0)


def test_a_large_log_chooses_on_a_sample_of_whole_histories(monkeypatch):
    monkeypatch.setattr(folds, "MAX_ROWS", 1000)
    dataset = validation_fold(Dataset.of(skewed_log()), Protocol()).dataset
    assert 30 < dataset.n_users < 70
    assert set(np.diff(dataset.starts)) == {16}


def test_shrink_is_scaled_between_the_sample_and_the_log(monkeypatch):
    monkeypatch.setattr(folds, "MAX_ROWS", 3000)
    given = {"of": {"kind": "power", "power": 0.3}, "max_ndcg_loss": 0.5}
    _, (cell, trials) = chosen(skewed_log(600, 400), reranker=given)
    tried = json.loads(trials.query("chosen")["cell"].item())["reranker"]["shrink"]
    assert cell.reranker.shrink == pytest.approx(4 * tried, rel=0.15)


def test_a_split_that_fails_is_told_by_its_cause(said):
    protocol = Protocol(split=SplitSettings(by="global"))
    rule = protocol.split.model_copy(update={"score_on": "nothing"})
    parts = hold_out(skewed_log().assign(timestamp=5), rule)
    assert validation_fold(protocol.dataset_of(parts), protocol) is None
    assert "all have one time" in said.text and "too small" not in said.text


def test_a_trial_that_diverges_is_named_and_never_chosen(fold, said):
    ranges = {"model": {"learning_rate": {"choice": [0.1, 1e30]}, "factors": 4}}
    search = {"trials": 4, "max_epochs": 1, "ranges": ranges}
    cell = Cell.parse({"model": "pairwise", "search": search})
    found = choice.choose_model(cell, fold.dataset, fold, 10, 0)
    assert found.trials.query("diverged")["ndcg"].isna().tolist()[0] and "diverged" in said.text
    assert found.cell.model.learning_rate == 0.1


def test_a_run_says_what_it_chose_and_never_sees_a_test_row(tmp_path):
    train, test = hold_out(skewed_log(), SplitSettings())[:2]
    train.to_csv(tmp_path / "train.csv", index=False)
    options = "--set", "pipelines.sam_reg=[untreated, recommended]", "--out", tmp_path
    found = []
    for rows in (test, test.assign(item_id=test["item_id"].to_numpy()[::-1])):
        rows.to_csv(tmp_path / "test.csv", index=False)
        popbias("run", tmp_path / "train.csv", "--test", tmp_path / "test.csv", *options)
        run = open_run(tmp_path)
        found.append(pd.concat(run.catalog.load(f"{cell}.recommendations") for cell in run.cells))
    assert found[0].equals(found[1])

    cell = run.catalog.load("recommended.chosen_cell")
    assert f"Its strength is {cell.reranker.strength:.3g}" in run.catalog.load("report").decode()
    params = mlflow_runs(tmp_path)[1][-1].data.params
    assert (params["chosen"], params["model.kind"]) == (
        f"recommended: {cell.label}",
        cell.model.kind,
    )
    served = run.recommender("recommended").recommend(k=20).drop(columns="fallback")
    assert served.equals(run.catalog.load("recommended.recommendations"))


def test_recency_with_no_order_is_warned_of(log_file, tmp_path):
    options = "--set", "pipelines.sam_reg=[untreated]", "--set", "cells.untreated.recency.floor=0"
    options += "--set", "data.order=random", "--set", "split.score_on=nothing"
    assert "may halve NDCG" in popbias("run", log_file, *options, "--out", tmp_path).stderr


def test_of_trials_whose_ieo_cannot_be_told_apart_the_lowest_gini_wins(fold):
    cell = Cell.parse({"model": "counts", "reranker": "exposure"})
    lists = top_lists(cell, fold.dataset, 10)
    trials = Trials(Goal("ieo", 0.99), fold, 10)
    trials.reference = trials.scored(cell, lists)
    highest = trials.add(cell, lists, opportunity_gini=0.02)
    highest.figures["ieo"] += 1e-6
    trials.add(cell, lists, opportunity_gini=0.01)
    trials.add(cell, lists.first(1), opportunity_gini=0.0)  # fairer still, at a far lower IEO
    assert trials.best() == 1


@pytest.mark.parametrize(
    ("gain", "noise", "pays"), [(0.03, 0.01, True), (0.003, 0.001, False), (0.03, 0.5, False)]
)
def test_two_stages_must_gain_clearly_and_by_enough(gain, noise, pays):
    simple = Trial(None, {}, {"ndcg": np.full(100, 0.5)}, None)
    better = Trial(None, {}, {"ndcg": 0.5 + gain + np.resize([noise, -noise], 100)}, None)
    assert choice._pays(better, simple) == pays
