"""The MLflow store survives interruptions, moves and outages."""

import shutil
import sqlite3

import pytest
from mlflow import MlflowClient

from popbias_pipeline import open_run
from popbias_pipeline.store.manifest import Manifest
from popbias_pipeline.tracking import mlflow_store
from popbias_pipeline.tracking.mlflow_store import Store
from support import EASE, cells_file, finish, mlflow_runs, popbias, served, start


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


def test_a_copied_folder_logs_its_runs_again_and_spares_other_experiments(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("uv.lock", "pyproject.toml"):
        (tmp_path / name).write_text("# another project's")
    run(tmp_path / "old")
    client, _ = mlflow_runs(tmp_path / "old")
    theirs = client.create_experiment("theirs", (tmp_path / "their/mlruns").as_uri())
    their_run = client.create_run(theirs).info.run_id
    client.log_text(their_run, "kept", "notes.txt")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    before = set((tmp_path / "old").rglob("*"))
    run(tmp_path / "new")
    assert set((tmp_path / "old").rglob("*")) == before
    client, runs = mlflow_runs(tmp_path / "new")
    assert [found.info.run_name for found in runs] == ["cell", "cell (2)"]
    for found in runs:
        assert "/new/mlruns/" in found.info.artifact_uri
        assert [file.path for file in client.list_artifacts(found.info.run_id)] == ["report.html"]
    assert len(client.search_logged_models([runs[0].info.experiment_id])) == 2
    assert [file.path for file in client.list_artifacts(their_run)] == ["notes.txt"]
    assert not list(tmp_path.glob("*/mlruns/**/uv.lock"))


def test_an_outage_stops_no_work_and_is_logged_later(run, tmp_path, monkeypatch):
    def go_down(store, *args, begin=Store.start):
        started, log = begin(store, *args), Store.log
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
    assert all(manifest.is_logged for manifest in Manifest.all(tmp_path))


@pytest.mark.slow
def test_a_run_logs_to_a_server_from_a_cp1252_console(log_file, tmp_path, empty_store, monkeypatch):
    shutil.copy(empty_store, tmp_path / "server.db")
    options = "--backend-store-uri=sqlite:///server.db", "--workers=1"
    alone = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    cells = cells_file(tmp_path, {"cell": {"model": EASE}})
    monkeypatch.delenv("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", raising=False)  # an earlier run's
    command = "popbias", "run", log_file, "--cells", cells, "--out", tmp_path / "out"
    with served("mlflow", "server", *options, env=alone, cwd=tmp_path) as url:
        env = {"MLFLOW_TRACKING_URI": url, "PYTHONIOENCODING": "cp1252"}
        said = finish(start(*command, env=env))
        client = MlflowClient(url)
        (logged,) = client.search_runs([client.get_experiment_by_name("popbias").experiment_id])
    assert logged.info.status == "FINISHED"
    assert "View run" not in said


def test_a_deleted_run_does_not_block_the_others(log_file, quick_cells, tmp_path, monkeypatch):
    command = "run", log_file, "--cells", quick_cells, "--out", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr("popbias_pipeline.runtime.run.Run._log", lambda *_: None)
        popbias(*command)
    client, (gone, kept) = mlflow_runs(tmp_path)
    client.delete_run(gone.info.run_id)
    popbias(*command)
    assert client.get_run(kept.info.run_id).info.status == "FINISHED"
    assert all(manifest.is_logged for manifest in Manifest.all(tmp_path))


def test_names_are_read_from_every_page(tmp_path, monkeypatch):
    monkeypatch.setattr(mlflow_store, "RUNS_PER_PAGE", 2)
    store = Store(tmp_path, "popbias")
    for name in "abcde":
        store.start(name, {})
    assert store.names() == set("abcde")
