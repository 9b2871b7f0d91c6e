"""The mining stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.mining.nodes import mine_examples
from popbias_pipeline.pipelines.popularity.pipeline import DATASET


def create_pipeline() -> Pipeline:
    """From the data set to `examples`."""
    inputs = [*DATASET, "trained", "params:seed"]
    return Pipeline([Node(mine_examples, inputs, "examples", name="mine_examples")])
