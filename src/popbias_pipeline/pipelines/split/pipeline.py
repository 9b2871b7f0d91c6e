"""The stage that splits the log, once for a run."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.split.nodes import temporal_split


def create_pipeline() -> Pipeline:
    """From `interactions` to `train` and `test`."""
    inputs = ["interactions", "given_validation", "params:split", "params:evaluation.users"]
    outputs = ["train", "test", "set_aside", "rated", "left_out", "cut", "requests"]
    return Pipeline([Node(temporal_split, inputs, outputs, name="temporal_split")])
