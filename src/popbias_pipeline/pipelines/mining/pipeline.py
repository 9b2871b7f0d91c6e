"""The mining stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.mining.nodes import label_candidates, mine_examples


def create_pipeline(two_stage: bool = False) -> Pipeline:
    """From the data set to `examples` and, for a two-stage model, `labelled_candidates`."""
    inputs = [*DATASET, "trained", "params:seed"]
    nodes = [Node(mine_examples, inputs, "examples", name="mine_examples")]
    if two_stage:
        nodes.append(Node(label_candidates, inputs, "labelled_candidates", name="label_candidates"))
    return Pipeline(nodes)
