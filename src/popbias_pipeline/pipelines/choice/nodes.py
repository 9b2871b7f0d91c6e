"""Nodes that choose a cell's open parts on a validation fold."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.selection import choice
from popbias_pipeline.selection.folds import Protocol, validation_fold
from popbias_pipeline.selection.trials import Choice


def choose_model(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    items: pd.DataFrame,
    set_aside: pd.DataFrame,
    given_validation: pd.DataFrame,
    protocol: Protocol,
    seed: int,
    cell: Cell,
) -> Choice:
    """The most accurate model, and the table of those that were tried."""
    dataset = Dataset.of(train, popularity, items)
    fold = validation_fold(dataset, protocol, set_aside, given_validation)
    return choice.choose_model(cell, dataset, fold, protocol.evaluation.k, seed)


def choose_treatment(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    items: pd.DataFrame,
    set_aside: pd.DataFrame,
    given_validation: pd.DataFrame,
    protocol: Protocol,
    seed: int,
    cell: Cell,
    trained: Cell,
) -> Choice:
    """The whole cell with its fairest treatment, and the table of those that were tried."""
    dataset = Dataset.of(train, popularity, items)
    fold = validation_fold(dataset, protocol, set_aside, given_validation)
    return choice.choose_treatment(cell, trained, dataset, fold, protocol.evaluation.k, seed)
