"""The training stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.training.nodes import train_model


def create_pipeline(two_stage: bool = False) -> Pipeline:
    """From `examples` to `weights`."""
    inputs = [*DATASET, "examples", "trained", "params:seed"]
    if two_stage:
        inputs.append("labelled_candidates")
    return Pipeline(
        [Node(train_model, inputs, ["weights", "losses", "timing"], name="train_model")]
    )
