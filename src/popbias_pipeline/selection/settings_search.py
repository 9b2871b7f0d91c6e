"""A cell's own settings, searched on validation with early stopping."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import optuna
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ranges import suggested
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.models import SampledModel, Task, Weights
from popbias_pipeline.models.sampled import DivergedError
from popbias_pipeline.selection.tuning.space import STAGES

log = logging.getLogger(__name__)

EPOCHS_BETWEEN_CHECKS = 4
PATIENCE = 2  # checks with no better NDCG
MOST_USERS = 2500
RANDOM_TRIALS = 4


def search_settings(
    cell: Cell, fold: Fold, k: int, seed: int
) -> tuple[list[Cell], pd.DataFrame, int]:
    """Every checkpoint of every trial, its figures, and the best of them.

    An untreated cell's best is its most accurate. A treated cell's has the highest IEO near its own
    best NDCG, since NDCG alone would switch the treatment off.
    """
    search, cell = cell.search, cell.model_copy(update={"search": None})
    assert search
    users, fold = fold.sampled(MOST_USERS)
    space = {stage: (part := getattr(cell, stage)).model_dump() | part.ranges for stage in STAGES}
    for stage, ranges in search.ranges.items():
        space[stage] |= ranges
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    study, cells, rows = optuna.create_study(direction="maximize", sampler=sampler), [], []
    examples: Sequence[np.ndarray] = []
    mined_by = None
    for number in range(search.trials):
        trial = study.ask()
        parts = {stage: suggested(trial, stage, STAGES[stage], own) for stage, own in space.items()}
        tried, ndcg = Cell.parse(dict(cell) | parts), []
        if tried.mining != mined_by:
            examples, mined_by = list(tried.examples(fold.dataset, seed)), tried.mining
        for checked, weights in _checkpoints(tried, fold, examples, search.max_epochs, seed):
            lists = checked.rank(fold.dataset, weights, k, users)
            found = metric_values(fold, fold.match_indices(lists), k)
            cells.append(checked)
            rows.append(
                {"number": number} | {m: found[m] for m in ("ndcg", "ieo", "opportunity_gap")}
            )
            ndcg.append(found["ndcg"])
            if len(ndcg) - np.argmax(ndcg) > PATIENCE:
                break
        study.tell(trial, max(ndcg, default=0))
        log.info("Trial %d of %d: NDCG %.3f", number + 1, search.trials, max(ndcg, default=0))
    if not rows:
        raise UserError("The loss turned NaN in every trial. Search lower learning rates.")
    table = pd.DataFrame(rows)
    best = table["ndcg"].idxmax()
    if cell.training_treatments.keys() - {"recency"}:
        near = table["ndcg"] >= (1 - search.max_ndcg_loss) * table["ndcg"].max()
        best = table["ieo"][near].fillna(0).idxmax()
    log.info("Chose %s: validation NDCG %.3f", cells[best].label, table["ndcg"][best])
    return cells, table, best


def _checkpoints(
    cell: Cell, fold: Fold, examples: Sequence[np.ndarray], max_epochs: int, seed: int
) -> Iterator[tuple[Cell, Weights]]:
    if not isinstance(model := cell.model, SampledModel):
        yield cell, cell.fit(fold.dataset, examples, seed).weights
        return
    task = Task(fold.dataset, examples, cell.mining, cell.objective, seed)
    with suppress(DivergedError), model.blamed():
        for epoch, fit in enumerate(
            model.model_copy(update={"epochs": max_epochs}).training(task), 1
        ):
            if epoch % EPOCHS_BETWEEN_CHECKS == 0 or epoch == max_epochs:
                stopped = model.model_copy(update={"epochs": epoch})
                yield cell.model_copy(update={"model": stopped}), fit().weights
