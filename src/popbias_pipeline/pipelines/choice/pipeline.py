from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.choice import nodes

VALIDATION = [
    "train",
    "repeats",
    "params:data.repeats",
    "params:split",
    "params:groups",
    "params:evaluation",
    "params:seed",
]


def of_model() -> Pipeline:
    inputs = [*VALIDATION, "params:open_training", "params:data.order"]
    outputs = ["chosen_model", "model_trials"]
    return Pipeline([Node(nodes.choose_model, inputs, outputs, name="choose_model")])


def of_treatment() -> Pipeline:
    inputs = [*VALIDATION, "params:open_cell", "trained", "item_groups"]
    outputs = ["chosen_cell", "treatment_trials"]
    return Pipeline([Node(nodes.choose_treatment, inputs, outputs, name="choose_treatment")])
