"""Nodes that choose a cell's open parts on a validation fold."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models import Weights
from popbias_pipeline.pipelines.dataset import on_dataset
from popbias_pipeline.selection import choice
from popbias_pipeline.selection.folds import Protocol, validation_fold
from popbias_pipeline.selection.trials import Choice


@on_dataset
def choose_model(
    dataset: Dataset,
    set_aside: pd.DataFrame,
    given_validation: pd.DataFrame,
    protocol: Protocol,
    seed: int,
    cell: Cell,
) -> choice.ModelChoice:
    """The most accurate model, the table of those that were tried, and its weights on the fold."""
    fold = validation_fold(dataset, protocol, set_aside, given_validation)
    return choice.choose_model(cell, dataset, fold, protocol.evaluation.k, seed)


@on_dataset
def train_on_fold(
    dataset: Dataset,
    set_aside: pd.DataFrame,
    given_validation: pd.DataFrame,
    protocol: Protocol,
    seed: int,
    trained: Cell,
) -> Weights:
    """The model's weights on the validation fold. There are none where no fold can be cut."""
    fold = validation_fold(dataset, protocol, set_aside, given_validation)
    return {} if fold is None else trained.for_catalog(dataset.n_items).learn(fold.dataset, seed)


@on_dataset
def choose_treatment(
    dataset: Dataset,
    set_aside: pd.DataFrame,
    given_validation: pd.DataFrame,
    protocol: Protocol,
    seed: int,
    cell: Cell,
    trained: Cell,
    validation_weights: Weights | None = None,
) -> Choice:
    """The whole cell with its fairest treatment, and the table of those that were tried."""
    fold = validation_fold(dataset, protocol, set_aside, given_validation)
    k = protocol.evaluation.k
    return choice.choose_treatment(cell, trained, dataset, fold, k, seed, validation_weights)
