"""A saved repair gives the batch's lists: to one request, to new files, in SQL and in MLflow."""

import json
import subprocess
import sys

import duckdb
import mlflow
import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, fit_repair, open_repair, rerank, split
from popbias_pipeline.cells.cell import Cell
from support import EASE, RERANKERS, ROOT, popbias, skewed_log, top_lists

TRAIN, TEST = split(skewed_log())


@pytest.fixture(scope="module")
def candidates(history):
    """With a new user, new items, ties, repeats, masks, outliers and short lists, in no order."""
    rows = top_lists(Cell.parse({"model": EASE}), history, 40).frame(
        history.user_ids, history.item_ids
    )
    rows = rows.drop(columns="rank").astype({"score": float}).round({"score": 3})
    rows["user_id"] = rows["user_id"].replace("u3", "stranger")
    rng = np.random.default_rng(0)
    rows = rows[rng.random(len(rows)) < np.where(rows["user_id"].str.endswith("7"), 0.08, 1)]
    odd = rows.sample(400, random_state=0).assign(
        item_id=rng.choice(["new", "newer", "-1", "000"], 400),
        score=rng.choice([0.3, -np.inf, np.nan, -1e9, -9999, 1e6], 400),
    )
    return pd.concat([rows, odd]).sample(frac=1, random_state=0).reset_index(drop=True)


def by_user(lists):
    return lists.groupby("user_id")["item_id"].agg(list).to_dict()


@pytest.mark.parametrize("kind", [*RERANKERS, {"kind": "exposure", "power": 0.3, "shrink": 20}])
def test_one_request_gets_the_batchs_list(kind, candidates, tmp_path):
    fit_repair(TRAIN, candidates, kind).save(tmp_path)
    repair, histories = open_repair(tmp_path), by_user(TRAIN)
    batch = by_user(rerank(TRAIN, candidates, kind))
    for user, own in candidates.groupby("user_id"):
        assert repair.apply(own["item_id"], own["score"], histories.get(user, ())) == batch.get(
            user, []
        )

    about = json.loads((tmp_path / "repair.json").read_text())
    if "power" in about["reranker"]:
        with duckdb.connect() as db:
            db.register("candidates", candidates.reset_index(names="position"))
            db.register("items", pd.read_parquet(tmp_path / "items.parquet"))
            values = {key: about["reranker"][key] for key in ("power", "shrink")} | {"k": 10}
            assert by_user(db.execute((ROOT / "docs/repair.sql").read_text(), values).df()) == batch


def test_new_items_number_ids_and_distances(candidates):
    numbered = candidates[candidates["item_id"].str.isdecimal()].astype({"item_id": int})
    train = TRAIN.astype({"item_id": int})
    near = fit_repair(train, numbered.assign(distance=-numbered["score"]).drop(columns="score"))
    repair, scores = fit_repair(train, numbered), np.array([0.9, 0.8, 0.7, 0.1])
    shown = repair.apply(np.array([0, 70, 999, 998]), scores, k=4)
    assert sorted(shown) == [0, 70, 998, 999] and shown.index(999) < shown.index(998)
    assert (
        shown
        == near.apply([0, 70, 999, 998], -scores)
        == repair.apply([0.0, 70.0, 999.0, 998.0], scores)
    )
    with pytest.raises(UserError, match="one score for each"):
        repair.apply([1, 2], [0.5])


def test_the_command_saves_applies_and_logs_a_repair(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one = candidates[candidates["user_id"] == "u5"]
    for name, rows in {"train": TRAIN, "test": TEST, "all": candidates, "one": one}.items():
        rows.to_parquet(f"{name}.parquet")
    fit = "rerank", "--train", "train.parquet", "--out", "fitted", "--candidates"
    assert "saved repair" in popbias(*fit, "one.parquet", "--test", "test.parquet").stderr
    done = popbias(*fit, "all.parquet", "--mlflow")
    assert "too few" not in done.stderr
    assert not (tmp_path / "fitted/reranked").exists()  # of the earlier audit
    batch = by_user(pd.read_parquet("fitted/recommendations.parquet"))["u5"]

    popbias("rerank", "--repair", "fitted/repair", "--candidates", "one.parquet", "--out", "new")
    assert by_user(pd.read_parquet("new/recommendations.parquet")) == {"u5": batch}
    (folder,) = tmp_path.glob("fitted/mlruns/models/*/artifacts")
    request = pd.DataFrame(
        {"items": [list(one["item_id"])], "scores": [list(one["score"].fillna(-1e9))]}
    )
    model = mlflow.pyfunc.load_model(folder)
    assert model.predict(request)["items"][0] == batch
    assert batch[0] not in model.predict(request, params={"exclude": batch[:1]})["items"][0]
    assert model.predict(request.assign(shown=[batch[:1] * 9]))["items"][0][0] != batch[0]

    whole = pd.DataFrame({"items": [[70, 998, 999]], "scores": [[1, 3, 2]]})
    assert mlflow.pyfunc.load_model(folder).predict(whole)["items"][0] == [998, 999, 70]
    code = "import sys, popbias_pipeline as p; p.open_repair('fitted').apply(['000'], [1])"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "kedro", "mlflow", "numba", "matplotlib"} & set(loaded)
    TRAIN.to_parquet("fitted/repair/items.parquet")
    with pytest.raises(UserError, match="damaged"):
        open_repair("fitted")


def test_a_budget_is_chosen_on_validation_alone(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = TEST.groupby("user_id").cumcount() < 2
    others = TEST[~first].assign(item_id=TEST["item_id"][~first].to_numpy()[::-1])
    files = {"train": TRAIN, "all": candidates, "validation": TEST[first], "a": TEST, "b": others}
    for name, rows in files.items():
        rows.to_parquet(f"{name}.parquet")
    given = "--train", "train.parquet", "--candidates", "all.parquet", "--max-ndcg-loss", "15%"
    given += "--reranker", "power"
    for name in "ab":
        popbias(
            "rerank",
            *given,
            "--validation=validation.parquet",
            f"--test={name}.parquet",
            "--out",
            name,
        )
    assert open_repair("a").reranker == open_repair("b").reranker
    assert open_repair("a").reranker.power > 0
    assert pd.read_parquet("a/original/per_user.parquet")["test_items"].sum() == (~first).sum()
    assert "rows to choose on" in popbias("rerank", *given, "--out", "c", fails=True).stderr


def test_a_repair_over_its_budget_says_so(history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scored = top_lists(Cell.parse({"model": EASE}), history, 40)
    scored = scored.frame(history.user_ids, history.item_ids)
    files = {"train": TRAIN, "candidates": scored, "validation": TEST}
    later = scored.query("rank <= 10").merge(TEST, how="left_anti")
    files["test"] = later[["user_id", "item_id"]]  # so that any change is a loss
    for name, rows in files.items():
        rows.to_parquet(f"{name}.parquet")
    flags = [f"--{name}={name}.parquet" for name in files]
    done = popbias("rerank", *flags, "--max-ndcg-loss=10%", "--out=out", fails=True)
    assert "over its budget of 10%" in done.stdout
    assert "over its budget of 10%" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("beta", [1, 0])
def test_an_item_that_train_lacks_has_no_price_and_keeps_its_places(beta, history):
    scored = top_lists(Cell.parse({"model": EASE}), history, 40)
    scored = scored.frame(history.user_ids, history.item_ids)
    scored.loc[scored["rank"] == 1, "item_id"] = "new"
    repair = fit_repair(TRAIN, scored, {"kind": "exposure", "beta": beta})
    assert "new" not in set(repair.items["item_id"])
    assert (
        rerank(TRAIN, scored, {"kind": "exposure", "beta": beta})["item_id"] == "new"
    ).sum() > 0.9 * history.n_users


def test_a_request_as_numpy_gives_it(candidates):
    repair = fit_repair(TRAIN, candidates, "calibrated")
    items, scores = np.array(["000", "040", "070"]), np.array([0.9, 0.5, 0.1])
    expected = repair.apply(items, scores, ["001"], 2)
    assert repair.apply(items[None], scores[None], np.array([["001"]]), 2.0) == expected
    masked = np.ma.masked_array(scores, [True, False, False])
    assert repair.apply(items, masked, ["001"]) == repair.apply(items[1:], scores[1:], ["001"])
    assert "000" not in repair.apply(np.ma.masked_array(items, masked.mask), scores, ["001"])
    assert repair.apply(items, scores, None) == repair.apply(items, scores, [])
    for bad in ({"k": 2.5}, {"k": "2"}, {"history": np.array([["0"], ["1"]])}):
        with pytest.raises(UserError):
            repair.apply(items, scores, **{"history": []} | bad)
