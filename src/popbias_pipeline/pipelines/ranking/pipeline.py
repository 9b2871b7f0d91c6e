"""The ranking stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.ranking.nodes import rank_items


def create_pipeline(output: str = "recommendations") -> Pipeline:
    """From `weights` to the final lists, or to a re-ranker's candidates."""
    inputs = [*DATASET, "rated", "weights", "cell", "params:evaluation"]
    return Pipeline([Node(rank_items, inputs, output, name="rank_items")])
