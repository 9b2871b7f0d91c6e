"""Every command's result goes to MLflow in one way, with its report, budgets and inputs."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import fit, split
from support import mlflow_runs, popbias, skewed_log

FILES = "--train=train.parquet", "--test=test.parquet"
COMMANDS = {
    "audit": ([*FILES, "--recommendations=lists.parquet"], "input.lists.lists", "lists.parquet"),
    "rerank": (
        [*FILES, "--candidates=lists.parquet", "--max-ndcg-loss=20%"],
        "max_ndcg_loss",
        "0.2",
    ),
    "experiment": (["shown.parquet", "--max-click-loss=4%"], "budget.click_rate", "0.04"),
    "simulate": (
        ["train.parquet", "--cell=random", "--seeds=0", "--rounds=2"],
        "simulate.rounds",
        "2",
    ),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_its_run_holds_the_report_the_budget_and_the_inputs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("popbias_pipeline.tracking.mlflow_store.Store.log_model", lambda *_: "")
    train, test = split(skewed_log())
    lists = fit(train, {"model": "counts"}).recommend(k=30)
    arms = np.where(lists["user_id"].str[1:].astype(int) % 2, "control", "new")
    shown = lists[["user_id", "item_id"]].assign(arm=arms, click=lists["rank"] < 3)
    for name, table in {"train": train, "test": test, "lists": lists, "shown": shown}.items():
        pd.DataFrame(table).to_parquet(f"{name}.parquet")
    flags, key, value = COMMANDS[command]
    popbias(command, *flags, "--mlflow", "--out=out")
    client, runs = mlflow_runs(tmp_path / "out")
    assert len(runs) == (2 if command == "experiment" else 1)
    for run in runs:
        assert run.data.params[key] == value and run.data.metrics
        assert run.inputs.dataset_inputs
        assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["report.html"]
