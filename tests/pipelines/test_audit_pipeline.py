"""What a team with its own Kedro project uses: the audit's nodes, and a recommender's dataset."""

import pandas as pd
import pytest

from popbias_pipeline import audit, fit, fit_repair, open_run, split
from popbias_pipeline.runtime.datasets import RecommenderDataset
from support import mlflow_runs, popbias, skewed_log

TRAIN, TEST = split(skewed_log())
COUNTS = fit(TRAIN, {"model": "counts"})


def test_the_audit_pipeline_scores_the_catalogs_entries_as_the_command_does(tmp_path):
    lists = COUNTS.recommend(k=20)
    (raw := tmp_path / "data/01_raw").mkdir(parents=True)
    for name, table in {"train": TRAIN, "test": TEST, "lists": lists}.items():
        table.to_parquet(raw / f"{name}.parquet")
    popbias("run", "--pipeline=audit", "--out", tmp_path)
    run = open_run(tmp_path)
    expected = audit(TRAIN, TEST, lists).metrics.query("cell == 'lists'")
    both = run.catalog.load("lists.metrics").merge(expected, on=["metric", "k"])
    assert len(both) == len(expected)
    assert both["value_x"].tolist() == pytest.approx(both["value_y"].tolist(), nan_ok=True)
    assert b"the rows of audit_test" in run.catalog.load("report")
    (logged,) = mlflow_runs(tmp_path)[1]
    assert logged.data.metrics["ndcg_at_10"] > 0


def test_a_catalog_holds_a_recommender_or_a_repair(tmp_path):
    candidates = COUNTS.recommend(k=30)
    repair = fit_repair(TRAIN, candidates)
    for name, fitted in {"model": COUNTS, "repair": repair}.items():
        dataset = RecommenderDataset(str(tmp_path / name))
        assert not dataset.exists()
        dataset.save(fitted)
        assert dataset.exists() and dataset.load().cell == fitted.cell
    pd.testing.assert_frame_equal(
        dataset.load().apply_to_all(candidates), repair.apply_to_all(candidates)
    )
