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
    return (
        {DEFAULT: Pipeline([next(iter(ours.values())), *own.values()])} | ours | own | _latest(ours)
    )


def _latest(ours: dict[str, Pipeline]) -> dict[str, Pipeline]:
    """The DAG of the project's latest run, which is the one that kedro-viz can draw that run on."""
    runs = Manifest.all(find_kedro_project(Path.cwd()) or Path.cwd())
    with suppress(UserError):  # it may need a plug-in that is not on the path
        for run in runs[-1:]:
            if run.cells:
                return {LATEST: dag_of(run.cells, Settings.parse(run.settings))}
    return {LATEST: next(iter(ours.values()))}
