"""The stages that an audit has in place of ingest, and of a cell's own lists."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.audit.nodes import read_split, take_lists
from popbias_pipeline.pipelines.dataset import DATASET
from popbias_pipeline.pipelines.ingest.pipeline import OUTPUTS

SPLIT = ["audit_train", "audit_test"]


def of_split() -> Pipeline:
    """From the catalog's `audit_train` and `audit_test` to the clean rows."""
    return Pipeline([Node(read_split, [*SPLIT, "params:data"], OUTPUTS, name="read_split")])


def of_lists(cell: str) -> Pipeline:
    """From the catalog's `audit_CELL` to the cell's `recommendations`."""
    inputs = [*DATASET, f"audit_{cell}", "params:lists"]
    return Pipeline([Node(take_lists, inputs, "recommendations", name="take_lists")])
