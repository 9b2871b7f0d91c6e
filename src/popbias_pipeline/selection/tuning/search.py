"""Optuna's search. It is seeded and its trials are stored, so to resume is to run it again."""

import logging
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import optuna
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation import metrics
from popbias_pipeline.evaluation.budget import assured_ndcg
from popbias_pipeline.selection.tuning.space import Space
from popbias_pipeline.selection.tuning.trials import Scores, Trials

log = logging.getLogger(__name__)

TRIALS_AT_ONCE = 4  # fixed, so that the number of workers changes no result
UNAFFORDABLE = -1e12  # below the value of any metric


class Goal(NamedTuple):
    metric: str
    max_ndcg_loss: float
    trials: int


class Outcome(NamedTuple):
    """Row 0 of `table` is the untreated cell. `best` is a row that beats it, if any does."""

    cells: list[Cell]
    table: pd.DataFrame
    least_ndcg: float
    best: int | None


def search(untreated: Cell, space: Space, goal: Goal, trials: Trials, pool: Executor) -> Outcome:
    (first,) = trials.scores([untreated], pool)

    def judged(found: Scores) -> dict[str, float]:
        assured = assured_ndcg(np.array(found.user_ndcg), np.array(first.user_ndcg))
        return found.metrics | {"ndcg_assured": assured}

    cells, results = [untreated], [judged(first)]
    if not results[0]["ndcg"] > 0:
        raise UserError("The untreated model has no hit on the validation split. Use more data.")
    least_ndcg = (1 - goal.max_ndcg_loss) * results[0]["ndcg"]

    def objective(scores: dict[str, float]) -> float:
        value = metrics.objective(goal.metric, scores[goal.metric])
        if scores["ndcg_assured"] >= least_ndcg and not np.isnan(value):
            return value
        return UNAFFORDABLE * (2 - min(scores["ndcg_assured"] / least_ndcg, 1))

    sampler = optuna.samplers.TPESampler(seed=trials.seed)
    study, trainable = (
        optuna.create_study(direction="maximize", sampler=sampler),
        space.trainable(untreated),
    )
    for choice in range(len(space.rerankers)):
        study.enqueue_trial({"training": 0, "reranker": choice})
    for batch in blocks(goal.trials, TRIALS_AT_ONCE):
        asked = [study.ask() for _ in range(batch.start, batch.stop)]
        cells += [space.suggest(trial, untreated, trainable) for trial in asked]
        for trial, found in zip(asked, trials.scores(cells[-len(asked) :], pool), strict=True):
            results.append(judged(found))
            study.tell(trial, objective(results[-1]))
        top = max(results, key=objective)
        words = "%d of %d trials; the best has %s %.3f and ndcg %.3f"
        log.info(words, batch.stop, goal.trials, goal.metric, top[goal.metric], top["ndcg"])
    table = pd.DataFrame(results).reset_index(names="trial")
    table.insert(1, "treatments", [treatments(cell) for cell in cells])
    table["cell"] = [cell.model_dump_json() for cell in cells]
    return Outcome(
        cells, table, least_ndcg, int(np.argmax([objective(s) for s in results])) or None
    )


def treatments(cell: Cell) -> str:
    kinds = [part.kind for part in (cell.mining, cell.objective, cell.reranker) if part]
    return " + ".join(kind for kind in kinds if kind not in ("uniform", "plain")) or "untreated"
