from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.choice import nodes

VALIDATION = {name: name for name in ("train", "set_aside")} | {"given": "given_validation"}
VALIDATION |= {name: f"params:{name}" for name in ("split", "groups", "evaluation", "seed")}
VALIDATION |= {"repeats": "params:data.repeats"}


def of_model() -> Pipeline:
    inputs, outputs = (
        VALIDATION | {"cell": "params:open_training"},
        ["chosen_model", "model_trials"],
    )
    return Pipeline([Node(nodes.choose_model, inputs, outputs, name="choose_model")])


def of_treatment() -> Pipeline:
    inputs = VALIDATION | {
        "cell": "params:open_cell",
        "trained": "trained",
        "item_groups": "item_groups",
    }
    outputs = ["chosen_cell", "treatment_trials"]
    return Pipeline([Node(nodes.choose_treatment, inputs, outputs, name="choose_treatment")])
