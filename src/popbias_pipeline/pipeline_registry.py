"""The named pipelines of `conf/base/cells.yml`, and those of `kedro pipeline create`."""

from pathlib import Path

from kedro.pipeline import Pipeline
from kedro.utils import find_kedro_project

from popbias_pipeline.pipelines import own_pipelines
from popbias_pipeline.runtime.dag import DEFAULT, dag_of, select
from popbias_pipeline.runtime.loader import load_settings
from popbias_pipeline.runtime.viz import run_in_view


def register_pipelines() -> dict[str, Pipeline]:
    """Our pipelines and the user's, by name. The default is our first with theirs.

    kedro-viz draws the latest run on the default, so there it is that run's own DAG.
    """
    viewed = run_in_view(find_kedro_project(Path.cwd()) or Path.cwd())
    settings = viewed[1] if viewed else load_settings({})
    own = own_pipelines()
    ours = {name: select([name], settings, {}) for name in settings.pipelines}
    first = dag_of(*viewed) if viewed else next(iter(ours.values()))
    return {DEFAULT: Pipeline([first, *own.values()])} | ours | own
