import io
import os
import signal
import socket

import pandas as pd
import pytest
import requests

from popbias_pipeline import open_run
from support import BIN, mlflow_runs, popbias, start, wait_for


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


def test_mlflow_serves_the_same_lists(out):
    client, runs = mlflow_runs(out)
    (model,) = client.search_logged_models([runs[0].info.experiment_id])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {
        "MLFLOW_TRACKING_URI": client.tracking_uri,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    options = "--env-manager", "local", "--host", "127.0.0.1", "--port", port
    server = start("mlflow", "models", "serve", "-m", model.model_uri, *options, env=env, cwd=out)

    def answer():
        query = {"dataframe_records": [{"user_id": "u5"}, {"user_id": "007"}], "params": {"k": 4}}
        try:
            return requests.post(
                f"http://127.0.0.1:{port}/invocations", json=query, timeout=60
            ).json()
        except requests.ConnectionError:
            return None

    try:
        served = pd.DataFrame(wait_for(answer, server)["predictions"])
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()
    columns = ["user_id", "item_id", "rank", "fallback"]
    assert served[columns].equals(recommend(out, "-k", 4, "u5", "007")[columns])
