"""The named pipelines of `conf/base/cells.yml`."""

from kedro.pipeline import Pipeline

from popbias_pipeline.config import load_settings
from popbias_pipeline.pipelines import build_pipelines


def register_pipelines() -> dict[str, Pipeline]:
    return build_pipelines(load_settings({}))
