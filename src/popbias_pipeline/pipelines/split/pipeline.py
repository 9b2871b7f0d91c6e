from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.split.nodes import temporal_split


def create_pipeline() -> Pipeline:
    inputs = ["interactions", "params:split"]
    return Pipeline([Node(temporal_split, inputs, ["train", "test"], name="temporal_split")])
