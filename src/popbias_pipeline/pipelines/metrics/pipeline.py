from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.metrics import nodes

TRUTH = ["train", "popularity", "test", "params:evaluation"]
MODEL = ["weights", "trained"]


def create_pipeline(*, pairs: bool = False, scores: bool = False) -> Pipeline:
    """`pairs` and `scores` look inside the model, at the cost of scoring items again."""
    results = ["metrics", "per_user", "per_item", "draws", "by_group"]
    of_lists = Node(
        nodes.score_lists, [*TRUTH, "recommendations", "item_groups"], results, name="score_lists"
    )
    of_pairs = Node(nodes.score_pairs, [*TRUTH, *MODEL], "pair_accuracy", name="score_pairs")
    of_items = Node(
        nodes.average_scores, [*TRUTH[:2], *MODEL], "item_scores", name="average_scores"
    )
    return Pipeline([of_lists] + [of_pairs] * pairs + [of_items] * scores)


def references() -> Pipeline:
    return Pipeline(
        [Node(nodes.score_references, [*TRUTH, "rated"], "references", name="score_references")]
    )
