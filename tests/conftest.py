import gc
import logging
import os
import shutil
import signal
from types import SimpleNamespace

import duckdb
import hypothesis
import pytest

from popbias_pipeline.io.formats import text
from popbias_pipeline.report import charts, frontier
from popbias_pipeline.tracking import mlflow_store
from support import QUICK_CELLS, cells_file, fold_of, skewed_log

os.environ.pop("MLFLOW_TRACKING_URI", None)  # tests never write to the user's own store
os.environ["KEDRO_ENV"] = "base"  # nor read their conf/local
# A shell's background job ignores Ctrl-C, and would hand that down to the runs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
# With TensorFlow and MLflow loaded, frequent collections are a tenth of the tests' time.
gc.set_threshold(100_000)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kedro_logging():
    """Kedro closes all log handlers as it sets up. Under CliRunner, that shuts pytest's stderr."""
    from kedro.framework.project import configure_project

    configure_project("popbias_pipeline")


@pytest.fixture(scope="session")
def fold():
    return fold_of(skewed_log())


@pytest.fixture(scope="session")
def history(fold):
    return fold.dataset


@pytest.fixture
def said(caplog, monkeypatch):
    """What the package logs. Its logger does not pass records on to the root's."""
    logger = logging.getLogger("popbias_pipeline")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    return caplog


@pytest.fixture(scope="session")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "log.csv"
    skewed_log().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def quick_cells(tmp_path_factory):
    return cells_file(tmp_path_factory.mktemp("cells"), QUICK_CELLS)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    mlflow_store._create(file := tmp_path_factory.mktemp("store") / "mlflow.db")
    return file


@pytest.fixture(scope="session")
def started_duckdb():
    with duckdb.connect() as database:
        yield database


@pytest.fixture(autouse=True)
def quick_reads(monkeypatch, started_duckdb):
    """Starting DuckDB is most of the time that a small file takes, so readers share one."""
    monkeypatch.setattr(text, "duckdb", SimpleNamespace(**vars(duckdb)))
    monkeypatch.setattr(text.duckdb, "connect", started_duckdb.cursor)


@pytest.fixture(autouse=True)
def quick_runs(request, monkeypatch):
    """Pictures and a new store are most of a small run's time. Runs in fixtures make both."""

    def copy_store(file):
        with monkeypatch.context() as real:
            real.setattr(mlflow_store, "_create", create)
            store = request.getfixturevalue("empty_store")
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(store, file)

    create = mlflow_store._create
    if not request.node.get_closest_marker("slow"):
        for module in charts, frontier:
            monkeypatch.setattr(module, "png", lambda *chart: b"")
        monkeypatch.setattr(mlflow_store, "_create", copy_store)
