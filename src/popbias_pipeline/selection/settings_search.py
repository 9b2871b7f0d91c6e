"""A cell's own settings, searched on validation with early stopping."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from popbias_pipeline.cells.cell import Cell, Search
from popbias_pipeline.core.ranges import check_ranges, suggested
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.metrics import objective
from popbias_pipeline.models import SampledModel, Task, Weights
from popbias_pipeline.models.sampled import DivergedError
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.optimiser import optimise
from popbias_pipeline.selection.trials import Trials
from popbias_pipeline.selection.tuning.space import STAGES

log = logging.getLogger(__name__)

EPOCHS_BETWEEN_CHECKS = 4
MOST_CHECKS = 12
PATIENCE = 2  # checks with no better NDCG
MOST_USERS = 2500
RANDOM_TRIALS = 4


def search_settings(cell: Cell, search: Search, fold: Fold, k: int, seed: int) -> Trials:
    """Try settings that Optuna suggests, and score each every few epochs until it stops gaining.

    An untreated cell aims at NDCG. A treated one aims at IEO, within a budget against its own most
    accurate trial, since NDCG alone would switch the treatment off. On a balanced split it would
    not, so there all aim at NDCG.
    """
    is_treated = bool(cell.training_treatments.keys() - {"recency"})
    aims_at_ieo = is_treated and not fold.dataset.cut.rule.balanced
    goal = Goal("ieo", search.max_ndcg_loss) if aims_at_ieo else Goal()
    trials = Trials(goal, fold.sampled(MOST_USERS), k)
    space = {stage: (part := getattr(cell, stage)).model_dump() | part.ranges for stage in STAGES}
    for stage in search.ranges.keys() & space.keys():
        space[stage] |= search.ranges[stage]

    def suggest(asked: Any) -> Cell:
        parts = {stage: suggested(asked, stage, STAGES[stage], own) for stage, own in space.items()}
        return Cell.parse(dict(cell) | parts)

    mined: dict[str, list[np.ndarray]] = {}  # the latest trial's examples

    def rewards(cells: list[Cell], number: int) -> list[float]:
        (tried,) = cells
        miner = repr(tried.mining)
        if miner not in mined:
            mined.clear()
            mined[miner] = list(tried.examples(fold.dataset, seed))
        checkpoints = _checkpoints(tried, fold, mined[miner], search.max_epochs, seed)
        ndcg = _until_no_gain(tried, checkpoints, trials, number)
        log.info("Trial %d of %d: NDCG %.3f", number + 1, search.trials, ndcg)
        return [ndcg]

    optimise(suggest, rewards, search.trials, seed, random_trials=RANDOM_TRIALS)
    return trials


def search_reranker(
    cell: Cell,
    ranges: dict[str, Any],
    search: Search,
    weights: Weights,
    fold: Fold,
    k: int,
    seed: int,
) -> Trials:
    """Try a re-ranker's ranges on one trained model, for the fairest within the search's budget."""
    assert cell.reranker
    dataset = fold.dataset
    metric = "ndcg" if dataset.cut.rule.balanced else "opportunity_gini"
    trials = Trials(Goal(metric, search.max_ndcg_loss).for_next_period(fold), fold, k)
    trials.reference = trials.scored(cell.trained, cell.trained.rank(dataset, weights, k))
    space = cell.reranker.model_dump() | ranges
    budgeted = cell.model_copy(update={"max_ndcg_loss": search.max_ndcg_loss})

    def suggest(asked: Any) -> Cell:
        reranker = suggested(asked, "reranker", Reranker, space).for_length(k)
        return budgeted.model_copy(update={"reranker": reranker})

    def rewards(cells: list[Cell], number: int) -> list[float]:
        (tried,) = cells
        assert tried.reranker
        candidates = tried.rank(dataset, weights, k)
        reranker = tried.reranker.calibrated(candidates, fold, cell.model.gives_chances)
        tried = tried.model_copy(update={"reranker": reranker})
        lists = tried.rerank(candidates, dataset, tried.prices(candidates, dataset, k), k)
        trial = trials.add(tried, lists, number=number)
        if trials.is_affordable(trial):
            return [np.nan_to_num(objective(metric, trial.figures[metric]), nan=-1)]
        return [-1 - np.nan_to_num(trials.costs(trial)["ndcg_loss"], nan=1)]  # under all of those

    lowest = check_ranges(Reranker, space)  # most often the weakest, which keeps any budget
    first = [{f"reranker.{key}": getattr(lowest, key) for key in ranges}]
    optimise(suggest, rewards, search.trials, seed, random_trials=RANDOM_TRIALS, first=first)
    return trials


def _until_no_gain(
    cell: Cell, checkpoints: Iterator[tuple[Cell, Weights]], trials: Trials, number: int
) -> float:
    """Record a trial's checkpoints, and return the best NDCG among them."""
    fold = trials.fold
    ndcg: list[float] = []
    try:
        for checked, weights in checkpoints:
            lists = checked.rank(fold.dataset, weights, trials.k, fold.known_test_users)
            ndcg.append(np.nan_to_num(trials.add(checked, lists, number=number).figures["ndcg"]))
            if len(ndcg) - np.argmax(ndcg) > PATIENCE:
                break
    except DivergedError:
        trials.add(cell, None, number=number)
    return max(ndcg, default=0)


def _checkpoints(
    cell: Cell, fold: Fold, examples: Sequence[np.ndarray], max_epochs: int, seed: int
) -> Iterator[tuple[Cell, Weights]]:
    if not isinstance(model := cell.model, SampledModel):
        yield cell, cell.fit(fold.dataset, examples, seed).weights
        return
    task = Task(fold.dataset, examples, cell.mining, cell.objective, seed)
    with model.blamed():
        for epoch, fit in enumerate(
            model.model_copy(update={"epochs": max_epochs}).training(task), 1
        ):
            if (
                epoch % max(max_epochs // MOST_CHECKS, EPOCHS_BETWEEN_CHECKS) == 0
                or epoch == max_epochs
            ):
                stopped = model.model_copy(update={"epochs": epoch})
                yield cell.model_copy(update={"model": stopped}), fit().weights
