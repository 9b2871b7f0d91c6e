import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.history import History
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.pairs import item_scores, pair_accuracy
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.evaluation.truth import Truth
from popbias_pipeline.models import Weights


def score_lists(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    recommendations: pd.DataFrame,
    item_groups: pd.DataFrame,
) -> tuple[pd.DataFrame, ...]:
    truth = Truth(History.of(train, popularity), test)
    draws = metric_draws(truth, recommendations, evaluation.k, evaluation.resamples)
    found = evaluate(truth, recommendations, evaluation.cutoffs)
    return *found, draws, by_group(found.per_item, item_groups)


def score_references(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    rated: pd.DataFrame,
) -> pd.DataFrame:
    history = History.of(train, popularity).with_pool(rated)
    return reference_metrics(Truth(history, test), evaluation.cutoffs)


def score_pairs(
    train: pd.DataFrame,
    popularity: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    weights: Weights,
    cell: Cell,
) -> pd.DataFrame:
    history = History.of(train, popularity)
    return pair_accuracy(cell.scorer(history, weights), Truth(history, test), evaluation.resamples)


def average_scores(
    train: pd.DataFrame, popularity: pd.DataFrame, weights: Weights, cell: Cell
) -> pd.DataFrame:
    history = History.of(train, popularity)
    return item_scores(cell.scorer(history, weights), history)
