import os

import hypothesis
import pytest

from popbias_pipeline.report import plots
from support import QUICK_CELLS, cells_file, skewed_log, truth_of

os.environ.pop("MLFLOW_TRACKING_URI", None)  # tests never write to the user's own store
os.environ["KEDRO_ENV"] = "base"  # nor read their conf/local
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kedro_logging():
    """Kedro closes all log handlers as it sets up. Under CliRunner, that shuts pytest's stderr."""
    from kedro.framework.project import configure_project

    configure_project("popbias_pipeline")


@pytest.fixture(scope="session")
def truth():
    return truth_of(skewed_log())


@pytest.fixture(scope="session")
def history(truth):
    return truth.history


@pytest.fixture(scope="session")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "log.csv"
    skewed_log().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def quick_cells(tmp_path_factory):
    return cells_file(tmp_path_factory.mktemp("cells"), QUICK_CELLS)


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing is most of a small audit's time."""
    monkeypatch.setattr(plots, "png", lambda figure: b"")
