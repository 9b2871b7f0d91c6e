import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.data.split import SplitSettings
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.studies import choice


def choose_model(
    train: pd.DataFrame,
    again: pd.DataFrame,
    repeats: str,
    split: SplitSettings,
    groups: GroupSettings,
    evaluation: EvaluationSettings,
    seed: int,
    cell: Cell,
    order: str,
) -> choice.Choice:
    truth, n_items = (
        choice.validation_of(pd.concat([train, again]), split, groups, repeats),
        train["item_id"].nunique(),
    )
    ordered = order != "random"
    return choice.choose_model(
        cell, truth, n_items=n_items, ordered=ordered, k=evaluation.k, seed=seed
    )


def choose_treatment(
    train: pd.DataFrame,
    again: pd.DataFrame,
    repeats: str,
    split: SplitSettings,
    groups: GroupSettings,
    evaluation: EvaluationSettings,
    seed: int,
    cell: Cell,
    trained: Cell,
    item_groups: pd.DataFrame,
) -> choice.Choice:
    truth = choice.validation_of(pd.concat([train, again]), split, groups, repeats, item_groups)
    trained = trained.for_catalog(train["item_id"].nunique())
    return choice.choose_treatment(cell, trained, truth, evaluation.k, seed)
