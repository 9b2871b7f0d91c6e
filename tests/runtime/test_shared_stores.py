"""What MLflow is told by commands on plain files, and what is never shown."""

import shutil

import mlflow
import pytest

from popbias_pipeline.tracking.mlflow_store import Store, StoreError
from support import lists_of, popbias


@pytest.fixture
def audit(log_file, tmp_path):
    lists_of({"u0": ["001"]}).to_csv(lists := tmp_path / "als (1).csv", index=False)
    files = "--train", log_file, "--recommendations", lists, "--mlflow"
    return lambda out, **how: popbias("audit", *files, "--out", tmp_path / out, **how)


@pytest.fixture
def runs(tmp_path, empty_store, monkeypatch):
    (tmp_path / "team").mkdir()
    shutil.copy(empty_store, tmp_path / "team/mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/team/mlflow.db")
    return lambda: mlflow.MlflowClient(uri).search_runs(["1"])


def test_any_file_name_is_logged_and_artifacts_lie_beside_a_shared_store(audit, runs, tmp_path):
    audit("first")
    audit("second")
    assert [run.info.status for run in runs()] == ["FINISHED"] * 2
    assert len(list(tmp_path.glob("team/mlruns/*/artifacts/report.html"))) == 2
    assert not (tmp_path / "first/mlruns").exists()


def test_a_run_that_cannot_be_logged_is_not_left_running(audit, runs, monkeypatch):
    monkeypatch.setattr(mlflow.MlflowClient, "log_artifact", lambda *args: 1 / 0)
    audit("first", fails=True)
    assert [run.info.status for run in runs()] == ["FAILED"]


def test_a_password_among_the_options_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nosuchstore://host/db?password=s3cret")
    with pytest.raises(StoreError) as refusal:
        Store(tmp_path, "popbias")
    assert "s3cret" not in refusal.value.message and "host/db" in refusal.value.message
