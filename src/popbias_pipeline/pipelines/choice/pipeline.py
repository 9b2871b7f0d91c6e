"""The choice stage of a cell."""

from kedro.pipeline import Node, Pipeline

from popbias_pipeline.pipelines.choice import nodes
from popbias_pipeline.pipelines.dataset import DATASET

FOLD = [*DATASET, "set_aside", "given_validation", "params:cell_plan.protocol", "params:seed"]


def of_model() -> Pipeline:
    """The node that chooses the model, which cells with other re-rankers share."""
    inputs = [*FOLD, "params:open_training"]
    outputs = ["chosen_model", "model_trials", "validation_weights"]
    return Pipeline([Node(nodes.choose_model, inputs, outputs, name="choose_model")])


def of_validation_weights() -> Pipeline:
    """The node that trains on the validation fold once, for all of a model's re-rankers."""
    node = Node(nodes.train_on_fold, [*FOLD, "trained"], "validation_weights", name="train_on_fold")
    return Pipeline([node])


def of_treatment(has_weights: bool) -> Pipeline:
    """The node that chooses the re-ranker, with any weights that were learnt on the fold."""
    inputs = [*FOLD, "params:open_cell", "trained"]
    inputs += ["validation_weights"] if has_weights else []
    outputs = ["chosen_cell", "treatment_trials"]
    return Pipeline([Node(nodes.choose_treatment, inputs, outputs, name="choose_treatment")])
