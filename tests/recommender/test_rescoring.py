"""A repair that re-scores another system's candidates, on a made-up shop."""

import sys

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import fit, fit_repair, open_repair, split
from support import finish, popbias, seasonal_shop, start

ORDERS, ITEMS = seasonal_shop()
SETTINGS = {"data.repeats": "keep", "split.at": "2024-04-10", "evaluation.users": "known"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    train, test = split(ORDERS, settings=SETTINGS)
    theirs = fit(train, {"model": {"kind": "counts", "order": 0}}, settings=SETTINGS)
    tables = {"train": train, "test": test, "items": ITEMS}
    tables["candidates"] = theirs.recommend(k=60)[["user_id", "item_id", "score"]]
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    return folder


def repaired(shop, out, *flags):
    files = [f"--{name}={shop / name}.parquet" for name in ("train", "test", "candidates")]
    return popbias("rerank", *files, "--set=data.repeats=keep", *flags, "--out", out).output


@pytest.mark.parametrize("adds", [False, True])
def test_it_is_fairer_at_no_loss_and_serves_the_batchs_lists(shop, adds, tmp_path):
    flags = ["--add-candidates", f"--set=data.items={shop}/items.parquet"] if adds else []
    output = repaired(shop, tmp_path, "--rescore", "--max-ndcg-loss=0%", *flags)
    changes = pd.read_parquet(tmp_path / "differences.parquet")
    changes = changes.set_index(["cell", "against", "metric"])
    assert changes.loc["reranked", "original", "ndcg"]["change"] > 0
    gini = changes.loc["reranked", "original", "opportunity_gini"]
    assert gini["after"] < gini["before"] * (0.5 if adds else 0.65)
    assert ("too few rare items" in output) != adds
    assert ("reranked", "rescored", "ndcg") in changes.index
    assert "Re-scoring alone" in output
    labels = pd.read_parquet(tmp_path / "trials.parquet")["trial"]
    assert labels.str.contains(f"candidates{' and ours' * adds}, re-scored by two_stage").all()

    lists = pd.read_parquet(tmp_path / "recommendations.parquet")
    candidates = pd.read_parquet(shop / "candidates.parquet")
    is_theirs = len(lists.merge(candidates, on=["user_id", "item_id"])) == len(lists)
    assert is_theirs != adds
    repair = open_repair(tmp_path)
    train = pd.read_parquet(shop / "train.parquet")
    for user, own in list(candidates.groupby("user_id"))[:20]:
        served = repair.apply(own["item_id"], own["score"], train[train["user_id"] == user])
        assert served == lists["item_id"][lists["user_id"] == user].tolist()

    code = (
        "import sys; from popbias_pipeline import open_repair; "
        f"assert open_repair({str(tmp_path)!r}).apply(['1', '2'], [2, 1], ['3']); "
        "assert not {'tensorflow', 'kedro', 'mlflow', 'xgboost'} & set(sys.modules)"
    )
    finish(start(sys.executable, "-c", code))


def test_without_the_flag_the_terminal_mentions_it(shop, tmp_path):
    assert "--rescore" in repaired(shop, tmp_path)
    assert not open_repair(tmp_path).model.rescore


def test_a_revenue_budget_stops_a_repair_that_ndcg_would_allow(shop):
    train, test, candidates = (
        pd.read_parquet(shop / f"{name}.parquet") for name in ("train", "test", "candidates")
    )
    buyers = train["item_id"].value_counts()
    test = test.assign(value=test["item_id"].map(buyers).fillna(0) ** 2)  # bestsellers are dear

    def kept(**budgets):
        settings = {"data.repeats": "keep", "evaluation.half_life_days": "none"}
        repair = fit_repair(train, candidates, validation=test, settings=settings, **budgets)
        lists = [
            (user, item)
            for user, own in candidates.groupby("user_id")
            for item in repair.apply(own["item_id"], own["score"], ["1"])
        ]
        return pd.DataFrame(lists, columns=["user_id", "item_id"]).merge(test)["value"].sum()

    before = candidates.groupby("user_id").head(10).merge(test)["value"].sum()
    free, guarded = (kept(max_ndcg_loss=0.2, max_revenue_loss=limit) for limit in (0.99, 0.1))
    assert free < 0.9 * before < guarded


def test_excluded_items_are_in_no_list_and_lists_stay_full(shop, tmp_path):
    candidates = pd.read_parquet(shop / "candidates.parquet")
    gone = candidates["item_id"].value_counts().index[:15]
    pd.DataFrame({"sku": gone}).to_csv(tmp_path / "gone.csv", index=False)
    flags = "--rescore", "--add-candidates", "--exclude", tmp_path / "gone.csv"
    repaired(shop, tmp_path, *flags)
    lists = pd.read_parquet(tmp_path / "recommendations.parquet")
    assert not lists["item_id"].isin(gone).any()
    assert (lists.groupby("user_id").size() == 10).all()
    served = open_repair(tmp_path).apply(gone[:12], -np.arange(12), gone[:3], exclude=gone[1:])
    assert len(served) == 10 and not set(served) & set(gone[1:])
