import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.pairs import item_scores, pair_accuracy
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.models import Weights


def score_lists(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    recommendations: pd.DataFrame,
    item_groups: pd.DataFrame,
) -> tuple[pd.DataFrame, ...]:
    fold = Fold(Dataset.of(train, popularity), test)
    draws = metric_draws(fold, recommendations, evaluation.k, evaluation.resamples)
    found = evaluate(fold, recommendations, evaluation.cutoffs)
    return *found, draws, by_group(found.per_item, item_groups)


def score_references(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    rated: pd.DataFrame,
) -> pd.DataFrame:
    history = Dataset.of(train, popularity).with_pool(rated)
    return reference_metrics(Fold(history, test), evaluation.cutoffs)


def score_pairs(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    weights: Weights,
    cell: Cell,
) -> pd.DataFrame:
    history = Dataset.of(train, popularity)
    return pair_accuracy(cell.scorer(history, weights), Fold(history, test), evaluation.resamples)


def average_scores(
    train: pd.DataFrame, popularity: pd.DataFrame, weights: Weights, cell: Cell
) -> pd.DataFrame:
    history = Dataset.of(train, popularity)
    return item_scores(cell.scorer(history, weights), history)
