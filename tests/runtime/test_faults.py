"""No fault loses or mixes a result, and no partial result passes as whole."""

import errno
import json
import logging
import multiprocessing
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from popbias_pipeline import open_run
from popbias_pipeline.core.workers import executor
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.models.lapack import invert_in_place
from popbias_pipeline.store.manifest import Manifest
from popbias_pipeline.workflows import audit
from support import EASE, cells_file, finish, mlflow_runs, popbias, skewed_log, start, wait_for


@pytest.fixture(scope="module")
def plain_lists(tmp_path_factory, log_file):
    out = tmp_path_factory.mktemp("plain")
    popbias("run", log_file, "--cells", cells_file(out, {"cell": {"model": EASE}}), "--out", out)
    return open_run(out).catalog.load("cell.recommendations")


def staged(out, log_file, kind, *more):
    cells = {"cell": {"model": EASE | {"kind": f"parts.{kind}", "flag": str(out / "flag")}}}
    return start("popbias", "run", log_file, "--cells", cells_file(out, cells), "--out", out, *more)


def statuses(out):
    return [run.status for run in Manifest.all(out)], [r.info.status for r in mlflow_runs(out)[1]]


@pytest.mark.slow
def test_kill_during_a_save_then_resume(tmp_path, log_file, plain_lists):
    finish(staged(tmp_path, log_file, "DiesWhileSaving", "--set", "workers=1"), fails=True)
    (left,) = tmp_path.glob("data/*/cell/weights.parquet/*")
    assert left.suffix == ".partial"
    assert "no finished run" in popbias("recommend", "--out", tmp_path, fails=True).stderr

    popbias("run", "--resume", "latest", "--out", tmp_path)
    run = open_run(tmp_path)
    assert "cell.train_model" in run.manifest.stages
    assert not {"ingest", "temporal_split", "cell.mine_examples"} & set(run.manifest.stages)
    assert run.catalog.load("cell.recommendations").equals(plain_lists)
    assert statuses(tmp_path) == (["interrupted", "finished"], ["KILLED", "FINISHED"])


def test_ctrl_c_spares_a_worker_that_is_still_starting():
    others = set(multiprocessing.active_children())
    with executor(2) as pool:
        result = pool.submit(abs, -1)
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, signal.SIGINT)
        assert result.result() == 1


@pytest.mark.slow
def test_ctrl_c_marks_the_run_and_stops_its_workers(tmp_path, log_file):
    process = staged(tmp_path, log_file, "Waits", "--set", "workers=2")
    wait_for((tmp_path / "flag").exists, process)
    worker = psutil.Process(int((tmp_path / "flag").read_text()))
    os.killpg(process.pid, signal.SIGINT)
    assert "from_run" in finish(process, fails=True)
    assert not worker.is_running()
    assert statuses(tmp_path) == (["interrupted"], ["KILLED"])


def test_a_failure_marks_only_its_own_cell_as_failed(tmp_path, log_file):
    cells = {"good": {"model": EASE}, "bad": {"model": "parts.Fails"}}
    result = popbias(
        "run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path, fails=True
    )
    assert "A staged failure" in result.stderr
    assert statuses(tmp_path) == (["failed"], ["KILLED", "FAILED"])


def test_a_full_disk_spares_the_earlier_run(tmp_path, log_file, plain_lists, monkeypatch):
    def fill_up(path, _):
        path.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command = "run", log_file, "--cells", cells_file(tmp_path, {"cell": {"model": EASE}})
    popbias(*command, "--out", tmp_path)
    monkeypatch.setattr(arrays, "write_matrices", fill_up)
    assert "No space left" in popbias(*command, "--out", tmp_path, fails=True).stderr
    assert len(list(tmp_path.glob("data/*/cell/weights.parquet/*"))) == 1
    assert statuses(tmp_path) == (["finished", "failed"], ["FINISHED", "FAILED"])
    assert open_run(tmp_path).catalog.load("cell.recommendations").equals(plain_lists)


@pytest.mark.slow
def test_a_run_overtaken_by_another_keeps_its_own_data(tmp_path, log_file, plain_lists):
    slow = staged(tmp_path, log_file, "Waits", "--set", "workers=1")
    wait_for((tmp_path / "flag").exists, slow)
    skewed_log(seed=1).to_csv(tmp_path / "other.csv", index=False)
    cells = cells_file(tmp_path, {"cell": {"model": EASE}})
    popbias("run", tmp_path / "other.csv", "--cells", cells, "--out", tmp_path)
    popbias("prune", "--keep", 1, "--yes", "--out", tmp_path)
    (tmp_path / "flag").unlink()
    finish(slow)
    first, second = (open_run(tmp_path, run.run_id).catalog for run in Manifest.all(tmp_path))
    assert first.load("cell.recommendations").equals(plain_lists)
    assert not second.load("cell.recommendations").equals(plain_lists)
    assert statuses(tmp_path) == (["finished"] * 2, ["FINISHED"] * 2)


def test_an_unreachable_tracking_server_stops_the_run_before_training(
    tmp_path, log_file, monkeypatch
):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = popbias("run", log_file, "--out", tmp_path, fails=True)
    assert "MLFLOW_TRACKING_URI" in result.stderr
    assert not list(tmp_path.rglob("*.parquet"))


@contextmanager
def dask_cluster(folder, workers):
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    file = folder / "scheduler.json"
    cluster = [start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file)]
    try:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"), cluster[0])
        address = json.loads(file.read_text())["address"]
        options = *local, "--nthreads", 1, "--no-nanny"
        cluster += [start("dask", "worker", address, *options) for _ in range(workers)]
        yield address, cluster
    finally:
        for process in cluster:
            process.kill()
            process.communicate()


@pytest.mark.slow
def test_a_dask_worker_killed_in_a_cell_changes_no_list(tmp_path, log_file, plain_lists):
    with dask_cluster(tmp_path, workers=2) as (address, cluster):
        run = staged(tmp_path, log_file, "Waits", "--dask", address)
        wait_for((tmp_path / "flag").exists, run)
        victim = int((tmp_path / "flag").read_text())
        assert victim in [worker.pid for worker in cluster]
        os.kill(victim, signal.SIGKILL)
        finish(run)
    assert open_run(tmp_path).catalog.load("cell.recommendations").equals(plain_lists)


@pytest.mark.slow
def test_a_local_dask_cluster_is_quiet_and_on_loopback_only(tmp_path, log_file, plain_lists):
    run = staged(tmp_path, log_file, "Waits", "--dask", "local")
    wait_for((tmp_path / "flag").exists, run)
    family = [parent := psutil.Process(run.pid), *parent.children(recursive=True)]
    sockets = [found for process in family for found in process.net_connections()]
    (tmp_path / "flag").unlink()
    assert finish(run).count("tcp://") == 1  # our own line, which names the cluster
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    assert open_run(tmp_path).catalog.load("cell.recommendations").equals(plain_lists)


@pytest.mark.slow
def test_sigterm_ends_a_run_as_ctrl_c_does(tmp_path, log_file):
    process = staged(tmp_path, log_file, "Waits", "--set", "workers=1")
    wait_for((tmp_path / "flag").exists, process)
    process.terminate()
    assert "from_run" in finish(process, fails=True)
    assert statuses(tmp_path) == (["interrupted"], ["KILLED"])


@pytest.mark.slow
def test_a_lost_dask_scheduler_is_named(tmp_path, log_file):
    with dask_cluster(tmp_path, workers=1) as (address, (scheduler, _)):
        run = staged(tmp_path, log_file, "Waits", "--dask", address)
        wait_for((tmp_path / "flag").exists, run)
        scheduler.kill()
        assert "was lost" in finish(run, fails=True)


@pytest.mark.slow
def test_closing_a_client_that_still_looks_for_its_scheduler_logs_no_error(
    tmp_path, caplog, monkeypatch
):
    def lose(pool, scheduler):
        future = pool.submit(time.sleep, 100)
        scheduler.kill()
        wait([future])
        time.sleep(0.3)  # by now it tries to connect again
        future.result()

    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with (
        dask_cluster(tmp_path, workers=1) as (address, (scheduler, _)),
        pytest.raises(UserError, match="was lost"),
        executor(1, address) as pool,
    ):
        lose(pool, scheduler)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_inverting_ease_leaves_other_threads_free():
    matrix, beats = np.eye(3000, dtype="f4"), 0
    invert_in_place(matrix[:1, :1].copy())  # its imports
    with ThreadPoolExecutor(1) as pool:
        inverting = pool.submit(invert_in_place, matrix)
        while not inverting.done():
            beats += 1
            time.sleep(0.001)
    assert beats > 10


def test_a_damaged_artifact_is_named_and_made_again(tmp_path, log_file, plain_lists):
    out = "--out", tmp_path
    popbias("run", log_file, "--cells", cells_file(tmp_path, {"cell": {"model": EASE}}), *out)
    weights = tmp_path / open_run(tmp_path).manifest.artifacts["cell.weights"].path
    weights.write_bytes(weights.read_bytes()[:-20])
    (old := tmp_path / "data/runs/2000/manifest.json").parent.mkdir()
    old.touch()
    assert "weights.parquet is damaged" in popbias("recommend", *out, fails=True).stderr
    popbias("run", "--resume", "latest", *out)
    assert "cell.train_model" in open_run(tmp_path).manifest.stages
    assert "manifest.json is damaged" in popbias("prune", "--keep", 1, "--yes", *out).stderr
    assert (
        open_run(tmp_path)
        .recommender()
        .recommend(k=20)
        .drop(columns="fallback")
        .equals(plain_lists)
    )


def test_odd_folders_workers_and_a_lack_of_memory_give_no_traceback(
    tmp_path, log_file, monkeypatch
):
    assert "braces" in popbias("run", "--out", tmp_path / "{x}", fails=True).stderr
    with executor(10**12) as pool:
        assert pool.submit(abs, -1).result() == 1
    monkeypatch.setattr(audit, "prepare_files", lambda *_, **__: np.empty(2**58))
    files = "--train", log_file, "--recommendations", log_file, "--out", tmp_path
    assert "Out of memory" in popbias("audit", *files, fails=True).stderr
    early = "rerank", "--train=absent", "--test=absent", "--candidates=absent", "-k", 5000
    assert "k must be" in popbias(*early, "--out", tmp_path, fails=True).stderr
