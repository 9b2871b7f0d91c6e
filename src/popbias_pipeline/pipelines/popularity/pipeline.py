"""The stage that counts popularity, once for a run."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.data.popularity import popularity_stats


def create_pipeline() -> Pipeline:
    """From `train` to `popularity`."""
    inputs = ["train", "params:groups", "params:data.repeats"]
    return Pipeline([Node(popularity_stats, inputs, "popularity", name="popularity_stats")])
