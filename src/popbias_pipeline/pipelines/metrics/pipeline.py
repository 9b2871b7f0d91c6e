"""The metrics stage of a cell, and of the references."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.metrics import nodes

FOLD = [*DATASET, "test", "params:evaluation"]
MODEL = ["weights", "trained"]


def create_pipeline(*, pairs: bool = False, scores: bool = False) -> Pipeline:
    """`pairs` and `scores` look inside the model, at the cost of scoring items again."""
    results = ["metrics", "per_user", "per_item", "draws", "by_group", "by_popularity"]
    found = [Node(nodes.score_lists, [*FOLD, "recommendations"], results, name="score_lists")]
    if pairs:
        found.append(Node(nodes.score_pairs, [*FOLD, *MODEL], "pair_accuracy", name="score_pairs"))
    if scores:
        inputs = [*DATASET, *MODEL]
        found.append(Node(nodes.average_scores, inputs, "item_scores", name="average_scores"))
    return Pipeline(found)


def references() -> Pipeline:
    """The node that scores the lists that need no model."""
    inputs = [*FOLD, "rated"]
    return Pipeline([Node(nodes.score_references, inputs, "references", name="score_references")])
