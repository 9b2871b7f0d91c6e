from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.mining.nodes import mine_examples


def create_pipeline() -> Pipeline:
    inputs = ["train", "popularity", "trained", "params:seed"]
    return Pipeline([Node(mine_examples, inputs, "examples", name="mine_examples")])
