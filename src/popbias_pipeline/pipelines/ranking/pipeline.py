from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.ranking.nodes import rank_items


def create_pipeline(output: str = "recommendations") -> Pipeline:
    inputs = ["train", "popularity", "rated", "weights", "cell", "params:evaluation"]
    return Pipeline([Node(rank_items, inputs, output, name="rank_items")])
