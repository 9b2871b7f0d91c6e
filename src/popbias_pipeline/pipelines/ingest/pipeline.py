from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.ingest.nodes import read_interactions


def create_pipeline() -> Pipeline:
    outputs = ["interactions", "given_validation", "dropped", "reading", "titles", "item_groups"]
    return Pipeline(
        [
            Node(
                read_interactions,
                ["raw_log", "params:data", "params:evaluation.candidates"],
                outputs,
                name="ingest",
            )
        ]
    )
