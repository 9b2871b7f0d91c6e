"""The node that fits and applies a cell's re-ranker."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.pipelines.dataset import on_dataset


@on_dataset
def rerank_items(
    dataset: Dataset,
    rated: pd.DataFrame,
    candidates: Lists,
    cell: Cell,
    evaluation: EvaluationSettings,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The final lists, and the items' prices, with which one user can be served alone."""
    dataset = cell.own(dataset.with_pool(rated))
    prices = cell.prices(candidates, dataset, evaluation.k)
    lists = cell.rerank(candidates, dataset, prices, max(evaluation.cutoffs))
    return (
        lists.frame(dataset.user_ids, dataset.item_ids),
        pd.DataFrame({"item_id": dataset.item_ids, "price": prices}),
    )
