"""The first stage of a run."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.ingest.nodes import read_interactions

OUTPUTS = [
    "interactions",
    "given_validation",
    "dropped",
    "reading",
    "items",
    "titles",
    "item_groups",
]


def create_pipeline() -> Pipeline:
    """The node that reads the log and the file of items."""
    inputs = ["raw_log", "params:data", "params:cell_plan.ranked", "params:split.at"]
    inputs.append("params:split.task")
    return Pipeline([Node(read_interactions, inputs, OUTPUTS, name="ingest")])
