"""The stage that counts popularity, once for a run."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.popularity.nodes import count_popularity


def create_pipeline() -> Pipeline:
    """From `train` to `popularity`."""
    inputs = ["train", "cut", "params:groups", "params:data.repeats"]
    inputs.append("params:evaluation.half_life_days")
    return Pipeline([Node(count_popularity, inputs, "popularity", name="popularity_stats")])
