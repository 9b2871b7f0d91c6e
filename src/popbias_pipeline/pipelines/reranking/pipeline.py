"""The re-ranking stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.reranking.nodes import rerank_items


def create_pipeline() -> Pipeline:
    """From `candidates` to `recommendations` and `prices`."""
    inputs = [*DATASET, "rated", "candidates", "cell", "params:evaluation"]
    return Pipeline(
        [Node(rerank_items, inputs, ["recommendations", "prices"], name="rerank_items")]
    )
