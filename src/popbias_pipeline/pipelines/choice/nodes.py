from typing import Any

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import has_order
from popbias_pipeline.data.split import rejoined
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.selection import choice


def choose_model(
    cell: Cell,
    seed: int,
    evaluation: EvaluationSettings,
    train: pd.DataFrame,
    set_aside: pd.DataFrame,
    **protocol: Any,
) -> choice.Choice:
    fold = choice.validation_of(rejoined(train, set_aside), **protocol)
    n_items, ordered = train["item_id"].nunique(), has_order(train)
    return choice.choose_model(
        cell, fold, n_items=n_items, ordered=ordered, k=evaluation.k, seed=seed
    )


def choose_treatment(
    cell: Cell,
    trained: Cell,
    seed: int,
    evaluation: EvaluationSettings,
    train: pd.DataFrame,
    set_aside: pd.DataFrame,
    **protocol: Any,
) -> choice.Choice:
    fold = choice.validation_of(rejoined(train, set_aside), **protocol)
    trained = trained.for_catalog(train["item_id"].nunique())
    return choice.choose_treatment(cell, trained, fold, evaluation.k, seed)
