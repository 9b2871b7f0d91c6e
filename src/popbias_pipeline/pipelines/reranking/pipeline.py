from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.reranking.nodes import rerank_items


def create_pipeline() -> Pipeline:
    inputs = ["train", "popularity", "item_groups", "candidates", "cell", "params:evaluation"]
    return Pipeline(
        [Node(rerank_items, inputs, ["recommendations", "prices"], name="rerank_items")]
    )
