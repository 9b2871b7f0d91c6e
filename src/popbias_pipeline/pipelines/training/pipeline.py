from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.training.nodes import train_model


def create_pipeline() -> Pipeline:
    inputs = ["train", "popularity", "examples", "trained", "params:seed"]
    return Pipeline(
        [Node(train_model, inputs, ["weights", "losses", "timing"], name="train_model")]
    )
