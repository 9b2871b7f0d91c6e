"""The search among re-rankers of given candidates: strengthen each until the budget is spent."""

import numpy as np

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.rerankers import AutoReranker, ExposureCalibration, Reranker
from popbias_pipeline.rerankers.auto import Sweep
from popbias_pipeline.selection.goal import GROUP_DISTANCE, Goal
from popbias_pipeline.selection.trials import Trial, Trials

STEP = 0.25  # of a re-ranker's full strength
HALVINGS = 5


def search_treatments(
    cell: Cell, candidates: Lists, fold: Fold, k: int, only: str | None = None
) -> Trials:
    """Try what the cell's `auto` re-ranker may become: every kind, or `only` one."""
    auto = cell.reranker
    assert isinstance(auto, AutoReranker)
    sweeps = [sweep for sweep in auto.sweeps() if only in (None, sweep.strongest.kind)]
    if not sweeps:
        raise UserError(f"{only} cannot be searched with these settings. Leave one of them out.")
    metric = GROUP_DISTANCE if auto.by == "group" else auto.metric
    search = _Search(cell, candidates, Trials(Goal(metric, auto.max_ndcg_loss), fold, k))
    for sweep in sweeps:
        search.along(sweep)
    return search.trials


class _Search:
    def __init__(self, cell: Cell, candidates: Lists, trials: Trials) -> None:
        self.cell = cell
        self.candidates = candidates
        self.trials = trials
        trials.reference = trials.scored(cell.trained, candidates)
        # Prices are learnt from all users. Only the groups' distance needs all of their lists.
        self.listed = candidates
        if trials.goal.metric != GROUP_DISTANCE:
            self.listed = candidates.block(trials.fold.per_user[candidates.users] > 0)
        self.tried: dict[Reranker, Trial] = {}
        self.full_prices: dict[Reranker, np.ndarray] = {}

    def along(self, sweep: Sweep) -> None:
        """Go up in steps until one is too dear, and then halve that step a few times."""
        for high in np.arange(0, 1 + STEP, STEP):
            if not self.is_affordable(sweep.at(float(high))):
                break
        else:
            return
        low = max(high - STEP, 0)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            if self.is_affordable(sweep.at(float(middle))):
                low = middle
            else:
                high = middle

    def is_affordable(self, reranker: Reranker) -> bool:
        if reranker not in self.tried:
            dataset = self.trials.fold.dataset
            lists = reranker.rerank(self.listed, dataset, self.prices(reranker), self.trials.k)
            treated = self.cell.model_copy(update={"reranker": reranker})
            self.tried[reranker] = self.trials.add(treated, lists)
        return self.trials.is_affordable(self.tried[reranker])

    def prices(self, reranker: Reranker) -> np.ndarray:
        strength = 1.0
        if isinstance(reranker, ExposureCalibration):  # one fit serves every strength
            strength = reranker.strength
            reranker = reranker.model_copy(update={"strength": 1.0})
        if reranker not in self.full_prices:
            fitted = reranker.for_length(self.trials.k)
            self.full_prices[reranker] = fitted.prices(self.candidates, self.trials.fold.dataset)
        return strength * self.full_prices[reranker]
