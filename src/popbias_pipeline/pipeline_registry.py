"""The named pipelines of `conf/base/cells.yml`, and those of `kedro pipeline create`."""

from contextlib import suppress
from pathlib import Path

from kedro.pipeline import Pipeline
from kedro.utils import find_kedro_project

from popbias_pipeline.config.run import Settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import own_pipelines
from popbias_pipeline.runtime.dag import DEFAULT, dag_of, select
from popbias_pipeline.runtime.loader import load_settings
from popbias_pipeline.store.manifest import Manifest

LATEST = "latest"


def register_pipelines() -> dict[str, Pipeline]:
    """Our pipelines and the user's, by name. The default is our first with theirs."""
    settings = load_settings({})
    own = own_pipelines()
    ours = {name: select([name], settings, {}) for name in settings.pipelines}
    first = next(iter(ours.values()))
    latest = _of_latest_run()
    default = Pipeline([first, *own.values()])
    return {DEFAULT: default} | ours | own | {LATEST: first if latest is None else latest}


def _of_latest_run() -> Pipeline | None:
    """The DAG of the project's latest run, which is the one that kedro-viz can draw that run on."""
    folder = find_kedro_project(Path.cwd()) or Path.cwd()
    runs = Manifest.all(folder) if (folder / ".viz").is_dir() else []
    if runs and runs[-1].cells:
        with suppress(UserError):  # it may need a plug-in that is not on the path
            return dag_of(runs[-1].cells, Settings.parse(runs[-1].settings))
    return None
