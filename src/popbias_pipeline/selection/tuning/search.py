"""Optuna's search. It is seeded and its trials are stored, so to resume is to run it again."""

import logging
from concurrent.futures import Executor
from typing import Any

import numpy as np

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import objective
from popbias_pipeline.selection.optimiser import optimise
from popbias_pipeline.selection.trials import Trial, Trials
from popbias_pipeline.selection.tuning.space import Space
from popbias_pipeline.selection.tuning.steps import Steps

log = logging.getLogger(__name__)

TRIALS_AT_ONCE = 4  # fixed, so that the number of workers changes no result
UNAFFORDABLE = -1e12  # below the value of any metric


def search(
    untreated: Cell, space: Space, count: int, trials: Trials, steps: Steps, pool: Executor
) -> None:
    """Add to `trials` the untreated cell, as their reference, and `count` treatments of it."""
    (lists,) = steps.lists([untreated], pool)
    trials.reference = trials.add(untreated, lists)
    if not trials.reference.figures["ndcg"] > 0:
        raise UserError("The untreated model has no hit on the validation split. Use more data.")
    trainable = space.trainable(untreated)

    def suggest(asked: Any) -> Cell:
        return space.suggest(asked, untreated, trainable, trials.k)

    def rewards(cells: list[Cell], number: int) -> list[float]:
        tried = list(map(trials.add, cells, steps.lists(cells, pool)))
        best = max(trials.tried, key=lambda trial: _reward(trials, trial)).figures
        metric = trials.goal.metric
        words = "%d of %d trials; the best has %s %.3f and ndcg %.3f"
        log.info(words, number + len(cells), count, metric, best[metric], best["ndcg"])
        return [_reward(trials, trial) for trial in tried]

    each_once = [{"training": 0, "reranker": choice} for choice in range(len(space.rerankers))]
    optimise(suggest, rewards, count, steps.seed, at_once=TRIALS_AT_ONCE, first=each_once)


def _reward(trials: Trials, trial: Trial) -> float:
    """What Optuna maximises. Past the budget it rises toward it, to lead the search back."""
    value = objective(trials.goal.metric, trial.figures.get(trials.goal.metric, np.nan))
    if trials.is_affordable(trial) and not np.isnan(value):
        return value
    costs = trials.costs(trial)
    kept = [
        (1 - np.nan_to_num(costs[f"{metric}_loss_at_most"], nan=1)) / (1 - limit)
        for metric, limit in trials.goal.budgets.items()
    ]
    return UNAFFORDABLE * (2 - min(1, *kept))


def treatments(cell: Cell) -> str:
    """The kinds of a cell's treatments, joined by a plus."""
    kinds = [part.kind for part in (cell.mining, cell.objective, cell.reranker) if part]
    return " + ".join(kind for kind in kinds if kind not in ("uniform", "plain")) or "untreated"
