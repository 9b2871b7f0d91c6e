"""The MLflow store survives interruptions, moves and outages."""

import shutil
import sqlite3

import pytest

from popbias_pipeline import open_run
from popbias_pipeline.runtime.mlflow_store import Store
from support import EASE, cells_file, mlflow_runs, popbias


@pytest.fixture
def run(log_file, tmp_path):
    cells = cells_file(tmp_path, {"cell": {"model": EASE}})
    return lambda out, **how: popbias(
        "run", log_file, "--cells", cells, "--set=mlflow.log_models=cell", "--out", out, **how
    )


@pytest.mark.slow
def test_a_store_that_was_cut_short_leaves_nothing_behind(run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("alembic.command.upgrade", interrupt)  # after the first tables are made
        run(tmp_path, fails=True)
    assert not (tmp_path / "mlflow.db").exists()
    run(tmp_path)


def test_an_older_store_gets_the_command_that_upgrades_it(run, tmp_path, empty_store):
    shutil.copy(empty_store, tmp_path)
    with sqlite3.connect(tmp_path / "mlflow.db") as db:
        db.execute("UPDATE alembic_version SET version_num = 'older'")
    said = run(tmp_path, fails=True).stderr
    assert "mlflow db upgrade" in said and "MLFLOW_TRACKING_URI" not in said


def test_a_copied_folder_keeps_to_itself(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("uv.lock", "pyproject.toml"):
        (tmp_path / name).write_text("# another project's")
    run(tmp_path / "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    before = set((tmp_path / "old").rglob("*"))
    run(tmp_path / "new")
    assert set((tmp_path / "old").rglob("*")) == before
    _, runs = mlflow_runs(tmp_path / "new")
    assert [found.info.run_name for found in runs] == ["cell", "cell (2)"]
    assert all("/new/mlruns/" in found.info.artifact_uri for found in runs)
    assert not list(tmp_path.glob("*/mlruns/**/uv.lock"))


def test_an_outage_stops_no_work_and_is_logged_later(run, tmp_path, monkeypatch):
    def go_down(store, *args, start=Store.start):
        started, log = start(store, *args), Store.log
        patch.setattr(Store, "log", lambda *a: (log(*a), patch.setattr(store, "_client", None)))
        return started

    with monkeypatch.context() as patch:
        patch.setattr(Store, "start", go_down)
        assert "The work goes on" in run(tmp_path).stderr
    assert open_run(tmp_path).manifest.status == "finished"
    assert mlflow_runs(tmp_path)[1][0].info.status == "RUNNING"

    popbias("run", "--resume", "latest", "--set=mlflow.log_models=[]", "--out", tmp_path)
    client, (late, *_) = mlflow_runs(tmp_path)
    assert late.info.status == "FINISHED" and late.data.metrics["ndcg_at_10"] > 0
    assert [file.path for file in client.list_artifacts(late.info.run_id)] == ["report.html"]
    assert len(client.search_logged_models([late.info.experiment_id])) == 1
    assert not list(tmp_path.rglob("unlogged.json"))
