"""The named pipelines of `conf/base/cells.yml`, and those of `kedro pipeline create`."""

from kedro.pipeline import Pipeline

from popbias_pipeline.pipelines import own_pipelines
from popbias_pipeline.runtime.dag import DEFAULT, select
from popbias_pipeline.runtime.loader import load_settings


def register_pipelines() -> dict[str, Pipeline]:
    """Our pipelines and the user's, by name. The default is our first with theirs."""
    settings = load_settings({})
    own = own_pipelines()
    ours = {name: select([name], settings, {}) for name in settings.pipelines}
    return {DEFAULT: Pipeline([next(iter(ours.values())), *own.values()])} | ours | own
