import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.settings import EvaluationSettings


def rerank_items(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    item_groups: pd.DataFrame,
    candidates: Lists,
    cell: Cell,
    evaluation: EvaluationSettings,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The final lists, and the items' prices, with which one user can be served alone."""
    history = Dataset.of(train, popularity, item_groups)
    prices = cell.prices(candidates, history, evaluation.k)
    lists = cell.rerank(candidates, history, prices, max(evaluation.cutoffs))
    return (
        lists.frame(history.user_ids, history.item_ids),
        pd.DataFrame({"item_id": history.item_ids, "price": prices}),
    )
