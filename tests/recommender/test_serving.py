import io
import os

import pandas as pd
import pytest
import requests

from popbias_pipeline import UserError, open_run, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.recommender import Recommender
from support import BIN, EASE, mlflow_runs, popbias, served, skewed_log


@pytest.fixture(scope="module")
def out(tmp_path_factory, log_file, quick_cells):
    out = tmp_path_factory.mktemp("for use")
    options = "--set", "split.score_on=nothing", "--set", "mlflow.log_models=fair"
    popbias("run", log_file, "--cells", quick_cells, "--out", out, *options)
    return out


def recommend(out, *args):
    text = popbias("recommend", "--out", out, *args).stdout
    return pd.read_csv(io.StringIO(text), dtype={"item_id": "str"})


def test_training_on_all_the_data_scores_nothing(out):
    run = open_run(out)
    assert len(run.catalog.load("train")) == 4000
    assert "fair.metrics" not in run.manifest.artifacts


def test_everyone_gets_the_runs_reranked_lists(out):
    stored = open_run(out).catalog.load("fair.recommendations")
    assert recommend(out, "-k", 20)["item_id"].equals(stored["item_id"])
    assert not recommend(out, "-k", 20, "--cell", "untreated")["item_id"].equals(stored["item_id"])


@pytest.mark.parametrize("users", [["stranger", "u5"], ["stranger"]])
def test_an_unknown_user_gets_a_marked_fallback(out, users):
    lists = recommend(out, "-k", 3, *users)
    assert lists["user_id"].unique().tolist() == users
    assert lists["fallback"].equals(lists["user_id"] == "stranger")
    assert lists["item_id"][:3].equals(open_run(out).catalog.load("popularity")["item_id"][:3])


@pytest.mark.slow
def test_mlflow_serves_the_same_lists(out):
    client, runs = mlflow_runs(out)
    (model,) = client.search_logged_models([runs[0].info.experiment_id])
    env = {
        "MLFLOW_TRACKING_URI": client.tracking_uri,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    command = "models", "serve", "-m", model.model_uri, "--env-manager", "local"
    train = open_run(out).catalog.load("train")
    basket = {"items": [*train["item_id"][train["user_id"] == "u5"], "zzz"]}

    def answer(url, *records):
        query = {"dataframe_records": records, "params": {"k": 4}}
        response = requests.post(f"{url}/invocations", json=query, timeout=60)
        return pd.DataFrame(response.json()["predictions"])

    with served("mlflow", *command, env=env, cwd=out) as url:
        found = answer(url, {"user_id": "u5"}, {"user_id": "007"})
        fresh = answer(url, basket)
        mixed = answer(url, basket, {"user_id": "u5", "items": []})
    columns = ["user_id", "item_id", "rank", "fallback"]
    assert found[columns].equals(recommend(out, "-k", 4, "u5", "007")[columns])
    assert fresh["item_id"].equals(found["item_id"][:4]) and set(fresh["unknown_items"]) == {1}
    assert mixed["item_id"].tolist() == 2 * fresh["item_id"].tolist()


@pytest.mark.parametrize("model", [EASE, {"kind": "ridge", "low_rank": 1, "rank": 8}, "counts"])
@pytest.mark.parametrize("reranker", [None, "exposure", "calibrated"])
def test_a_known_history_as_a_basket_gets_that_users_list(model, reranker, history):
    train = split(skewed_log())[0]
    cell = Cell.parse({"model": model, "recency": {"half_life": 2}, "reranker": reranker})
    recommender = Recommender.fit(cell, history)
    stored = recommender.recommend(k=40).drop(columns="fallback").set_index("user_id")
    for user in ("u0", "u77", "u199"):
        own = train["item_id"][train["user_id"] == user].tolist()
        found = recommender.recommend_for(["unheard of", *own, own[0]], k=40)
        expected = stored.loc[user].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
        assert found.attrs["unknown_items"] == 1
        found.columns.name, found.loc[0, "rank"] = "the caller's own", 9


def test_baskets_on_the_command_line(out):
    done = popbias("recommend", "--items", "004,zzz", "--items", "008", "-k", 3, "--out", out)
    assert "Skipped 1 of 3" in done.stderr
    assert done.stdout == open_run(out).recommender().recommend_for(["004", "008"], 3).to_csv(
        index=False
    )
    assert recommend(out, "--items", "zzz")["score"].isna().all()


def test_a_model_of_users_says_that_it_cannot_serve_a_basket(history):
    with pytest.raises(UserError, match="pairwise model knows only"):
        Recommender(
            Cell.parse({"model": "pairwise"}), history, {}, history.popularity
        ).recommend_for(["000"])
