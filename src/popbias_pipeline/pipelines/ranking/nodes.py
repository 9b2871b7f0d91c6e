"""The node that ranks items with a trained model."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.models import Weights
from popbias_pipeline.pipelines.dataset import on_dataset


@on_dataset
def rank_items(
    dataset: Dataset,
    rated: pd.DataFrame,
    weights: Weights,
    cell: Cell,
    evaluation: EvaluationSettings,
) -> pd.DataFrame | Lists:
    """The final lists or, where the cell has a re-ranker, the candidates for it."""
    dataset = cell.own(dataset.with_pool(rated))
    lists = cell.rank(dataset, weights, max(evaluation.cutoffs))
    return lists if cell.reranker else lists.frame(dataset.user_ids, dataset.item_ids)
