"""The training stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.popularity.pipeline import DATASET
from popbias_pipeline.pipelines.training.nodes import train_model


def create_pipeline() -> Pipeline:
    """From `examples` to `weights`."""
    inputs = [*DATASET, "examples", "trained", "params:seed"]
    return Pipeline(
        [Node(train_model, inputs, ["weights", "losses", "timing"], name="train_model")]
    )
