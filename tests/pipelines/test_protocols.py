"""The protocols that reviewers ask for, through split, run, tune and audit alike."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import audit, open_run, split
from support import log_of, popbias, skewed_log

AUTO = "--set=pipelines.sam_reg=[untreated]"


def test_the_last_rows_are_held_out_and_validation_follows():
    log = log_of({1: "abcd", 2: "ab", 3: "c"})
    for score_on, expected in {"test": ["d", "b"], "validation": ["c"]}.items():
        _, test = split(log, settings={"split.last": 1, "split.score_on": score_on})
        assert test["item_id"].tolist() == expected


def test_a_fixed_split_with_no_times_and_its_own_validation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rest, test = split(skewed_log())
    train, validation = split(rest)
    for name, rows in {"train": train, "validation": validation, "test": test}.items():
        rows.drop(columns="timestamp").to_csv(f"{name}.csv", index=False)
    given = "train.csv", "--test", "test.csv", "--set", "data.validation=validation.csv"
    popbias("run", *given, AUTO, "--set", "split.score_on=validation")
    load = open_run().catalog.load
    assert len(load("train")) == len(train) and len(
        load("test").merge(validation, on=["user_id", "item_id"])
    ) == len(validation)
    on_validation = load("untreated.metrics").query("metric == 'ndcg' and k == 10")["value"].item()

    popbias("run", *given, AUTO)
    trials = open_run().catalog.load("untreated.model_trials")
    assert not trials["trial"].str.contains("recency").any()
    chosen = trials.query("chosen")["ndcg"].item()
    popbias("tune", *given, "--trials", 4, "--max-ndcg-loss", "50%")
    assert pd.read_parquet("trials.parquet")["ndcg"][0] == pytest.approx(chosen)
    assert on_validation == pytest.approx(chosen, abs=0.03)  # it chose on rows cut from train


def test_only_rated_test_items_are_ranked(quick_cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = skewed_log(length=40)
    in_taste = log["user_id"].str[1:].astype(int) % 4 == log["item_id"].astype(int) % 4
    log.assign(rating=np.where(in_taste, 5, 2)).to_csv("log.csv", index=False)
    settings = {"data.min_rating": 4, "evaluation.candidates": "test", "evaluation.cutoffs": 5}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    popbias("run", "log.csv", *flags, "--cells", quick_cells)
    load, rated = open_run().catalog.load, split(log)[1][["user_id", "item_id"]]
    lists, summary = (
        load("untreated.recommendations"),
        load("summary").set_index(["cell", "metric"])["value"],
    )
    assert len(lists.merge(rated)) == len(lists) == 200 * 5
    assert len(load("test")) == len(log[in_taste].merge(rated))
    assert summary["untreated", "ndcg"] > 0.95
    assert summary["random", "precision"] == pytest.approx(len(load("test")) / len(rated), abs=0.04)

    popbias("split", "log.csv", *flags, "--out", "split")
    others = lists.assign(item_id=lists["item_id"].to_numpy()[::-1], rank=1).drop_duplicates(
        "user_id"
    )
    others = others.merge(rated, how="left_anti")
    padded = pd.concat([others, lists.assign(rank=lists["rank"] + 1)]).drop(columns="score")
    found = audit("split/train.parquet", "split/test.parquet", padded, settings=settings).metrics
    ndcg = found.query("metric == 'ndcg'").set_index("cell")["value"]
    for name, own in {"lists": "untreated", "most_popular": "most_popular"}.items():
        assert ndcg[name] == pytest.approx(summary[own, "ndcg"])

    popbias(
        "tune",
        "log.csv",
        *flags,
        "--cells",
        quick_cells,
        "--trials=5",
        "--max-ndcg-loss=50%",
        "--metric=arp",
    )
    assert pd.read_parquet("trials.parquet")["ndcg"][0] > 0.9
