import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from popbias_pipeline import audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.commands import main
from popbias_pipeline.evaluation.metrics import METRICS, NEED_TEST
from support import EASE, popbias, skewed_log, top_lists

WEEK, MONDAY = 7 * 86400, int(pd.Timestamp("2024-01-01").timestamp())


@pytest.fixture
def files(history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = dict(zip(("train", "test"), split(skewed_log()), strict=True))
    for name, model in {"live": EASE, "again": EASE | {"l2": 25}, "top": "most_popular"}.items():
        lists = top_lists(Cell.parse({"model": model}), history, 10)
        tables[name] = lists.frame(history.user_ids, history.item_ids)
    for name, rows in tables.items():
        rows.to_parquet(f"{name}.parquet")
    return tables


def gate(lists, *conditions, test=("--test", "test.parquet")):
    flags = [f"--recommendations={name}.parquet" for name in lists.split()]
    flags += [f"--fail-if={condition}" for condition in conditions]
    args = ["audit", "--train", "train.parquet", *test, *flags, "--json", "--out", "out"]
    return CliRunner().invoke(main, args, catch_exceptions=False)


def test_the_gate_stops_a_biased_model_and_passes_an_equal_one(files, tmp_path):
    stopped = gate("live top", "ieo<-10%", "coverage<0.1")
    assert (stopped.exit_code, [v["met"] for v in json.loads(stopped.stdout)["gate"]]) == (
        3,
        [True, False],
    )
    assert "top has ieo<-10%" in stopped.stderr

    passed = gate("live again", "ieo<-0.1%")
    (verdict,) = json.loads(passed.stdout)["gate"]
    assert passed.exit_code == 0 and verdict["value"] < -0.001 < verdict["high"]
    assert not (tmp_path / "out/top").exists()  # of the audit before
    for conditions, words in (("ieo<-10%", "two or more"), ("fair<1", "not a condition")):
        refused = gate("live", conditions)
        assert refused.exit_code == 1 and words in refused.stderr


def test_without_a_test_the_metrics_that_need_none_are_given(files, tmp_path):
    gate("top")
    done = gate("live top", "coverage<0.5", test=())
    assert done.exit_code == 3
    found = pd.DataFrame(json.loads(done.stdout)["metrics"]).set_index(["cell", "metric", "k"])[
        "value"
    ]
    assert set(found["top"].index.get_level_values(0)) == set(METRICS) - set(NEED_TEST)
    scored = audit(files["train"], files["test"], files["top"]).metrics
    assert found["top", "arp", 10] == pytest.approx(
        scored.query("metric == 'arp' and k == 10")["value"].iloc[0]
    )
    report = (tmp_path / "out/report.html").read_text()
    assert "No later choices" in report and "n/a" not in report.partition("<figure")[0]
    assert not (tmp_path / "out/metrics.parquet").exists()
    assert "needs --test" in gate("top", "ndcg<0.1", test=()).stderr


def test_each_week_is_an_audit_against_what_came_next(files, tmp_path):
    log = skewed_log()
    log["timestamp"] = MONDAY + np.random.default_rng(0).integers(int(4.5 * WEEK), size=len(log))
    log.to_parquet("log.parquet")
    weeks = {1: files["live"], 2: files["live"][:1000], 3: files["top"], 4: files["top"]}
    served = [rows.assign(served_at=MONDAY + week * WEEK) for week, rows in weeks.items()]
    later_that_week = files["top"].assign(served_at=MONDAY + WEEK + 60)
    pd.concat([later_that_week, *served]).to_csv("served.csv", index=False)
    options = "--log", "log.parquet", "--recommendations", "served.csv", "--out", "out"
    assert "lists.where.served_at" in popbias("audit", *options, fails=True).stderr
    assert (
        "the opportunity gap rose" in popbias("audit", *options, "--by", "week", "--mlflow").stdout
    )

    trend = pd.read_parquet("out/trend.parquet")
    assert trend.groupby("period")["whole"].first().tolist() == [True, True, True, False]
    week = (log["timestamp"] - MONDAY) // WEEK
    for n in (1, 2):
        next_rows = log[(week == n) & log["user_id"].isin(weeks[n]["user_id"])]
        expected = audit(log[week < n], next_rows, {"x": weeks[n]}).metrics.query(
            "cell == 'x' and k == 10"
        )
        own = trend[trend["period"] == pd.Timestamp(MONDAY + n * WEEK, unit="s")]
        assert own["value"].tolist() == pytest.approx(expected["value"].tolist())
    assert (trend["low"] <= trend["high"]).all()
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("popbias").experiment_id])
    assert len(client.get_metric_history(run.info.run_id, "opportunity_gap_at_10")) == 4
