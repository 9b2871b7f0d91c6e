"""Nodes that score lists and models on the test split."""

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.opportunity import by_popularity
from popbias_pipeline.evaluation.pairs import item_scores, pair_accuracy
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.models import Weights
from popbias_pipeline.pipelines.dataset import on_dataset


@on_dataset
def score_lists(
    dataset: Dataset,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    recommendations: pd.DataFrame,
) -> tuple[pd.DataFrame, ...]:
    """The metrics, and the results by user, by item, by resample, by group and by band."""
    fold = Fold(dataset, test)
    shown = fold.match(recommendations)
    draws = metric_draws(fold, shown.top(evaluation.k), evaluation.k, evaluation.resamples)
    found = evaluate(fold, shown, evaluation.cutoffs)
    return (
        *found,
        draws,
        by_group(found.per_item, item_groups_of(dataset.catalog.table)),
        by_popularity(found.per_item),
    )


@on_dataset
def score_references(
    dataset: Dataset,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    rated: pd.DataFrame,
) -> pd.DataFrame:
    """The metrics of the lists that need no model."""
    dataset = dataset.with_pool(rated)
    return reference_metrics(Fold(dataset, test), evaluation.cutoffs)


@on_dataset
def score_pairs(
    dataset: Dataset,
    test: pd.DataFrame,
    evaluation: EvaluationSettings,
    weights: Weights,
    cell: Cell,
) -> pd.DataFrame:
    """Draws of the pair-wise accuracy, for the paper's Table 2."""
    dataset = cell.own(dataset)
    return pair_accuracy(cell.scorer(dataset, weights), Fold(dataset, test), evaluation.resamples)


@on_dataset
def average_scores(dataset: Dataset, weights: Weights, cell: Cell) -> pd.DataFrame:
    """Each item's mean score, for the plot of scores against popularity."""
    dataset = cell.own(dataset)
    return item_scores(cell.scorer(dataset, weights), dataset)
