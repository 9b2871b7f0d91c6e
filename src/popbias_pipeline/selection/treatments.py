"""The search among re-rankers of given candidates: strengthen each until the budget is spent."""

from itertools import product

import numpy as np

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import in_threads
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import External, Model
from popbias_pipeline.rerankers import AutoReranker, ExposureCalibration, Reranker
from popbias_pipeline.rerankers.auto import Sweep
from popbias_pipeline.rerankers.base import USERS_PER_BLOCK
from popbias_pipeline.selection.goal import BALANCE, GROUP_DISTANCE, Goal
from popbias_pipeline.selection.trials import Trial, Trials

STEP = 0.25  # of a re-ranker's full strength
HALVINGS = 5
CURVE_POINTS = 11
PEAK_POINTS = 17


def search_treatments(
    cell: Cell,
    candidates: Lists,
    fold: Fold,
    k: int,
    only: str | None = None,
    reference: Lists | None = None,
) -> Trials:
    """Try what the cell's `auto` re-ranker may become: every kind, or `only` one.

    The budget is counted against the `reference` lists, or else the candidates' own order.
    """
    auto = cell.reranker
    assert isinstance(auto, AutoReranker)
    of_chances = cell.model.gives_chances
    sweeps = [s for s in auto.sweeps(of_chances) if only in (None, s.strongest.kind)]
    if not sweeps:
        raise UserError(f"{only} cannot be searched with these settings. Leave one of them out.")
    is_balanced = fold.dataset.rule.balanced  # there, fairer is more accurate
    metric = auto.metric or ("ndcg" if is_balanced else _usual_metric(cell.model))
    metric = GROUP_DISTANCE if auto.by == "group" else metric
    trials = Trials(Goal(metric, auto.max_ndcg_loss, auto.max_revenue_loss), fold, k)
    trials.reference = trials.scored(cell.trained, reference or candidates)
    search = _Search(cell, candidates.trimmed(), trials)
    for sweep in sweeps:
        search.along(sweep)
    if metric == "ndcg":  # its peak lies between the steps, and may be at a small shrink
        for sweep, share in product(auto.powers(), np.linspace(0, 1, PEAK_POINTS)):
            search.trial(sweep.at(float(share)))
    if reference is not None:  # a repair's report draws the whole curve, also past the budget
        for share in np.linspace(0, 1, CURVE_POINTS):
            search.trial(sweeps[0].at(float(share)))
    return trials


def _usual_metric(model: Model) -> str:
    if not model.gives_chances:
        return "ieo"
    return "opportunity_gap" if isinstance(model, External) else BALANCE


class _Search:
    def __init__(self, cell: Cell, candidates: Lists, trials: Trials) -> None:
        self.cell = cell
        self.candidates = candidates
        self.trials = trials
        self.dataset = cell.own(trials.fold.dataset)
        # Prices are learnt from all users. Only the groups' distance needs all of their lists.
        self.listed = candidates
        if trials.goal.metric != GROUP_DISTANCE:
            self.listed = candidates.block(trials.fold.per_user[candidates.users] > 0)
        self.tried: dict[Reranker, Trial] = {}
        self.full_prices: dict[Reranker, np.ndarray] = {}

    def along(self, sweep: Sweep) -> None:
        """Go up in steps until one goes too far, and then halve that step a few times."""
        for high in np.arange(0, 1 + STEP, STEP):
            if not self.has_room(sweep.at(float(high))):
                break
        else:
            return
        low = max(high - STEP, 0)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            if self.has_room(sweep.at(float(middle))):
                low = middle
            else:
                high = middle

    def has_room(self, reranker: Reranker) -> bool:
        """Whether it keeps the budget and, where the gap is the goal, has not overshot."""
        trial = self.trial(reranker)
        aims_at_gap = self.trials.goal.metric in ("opportunity_gap", BALANCE)
        has_overshot = aims_at_gap and trial.figures["opportunity_gap"] < 0
        return self.trials.is_affordable(trial) and not has_overshot

    def trial(self, reranker: Reranker) -> Trial:
        if reranker not in self.tried:
            k = self.trials.k
            fitted = reranker.for_length(k) if reranker.shapes_first_k else reranker
            cell = self.cell.model_copy(update={"reranker": fitted})
            self.tried[reranker] = self.trials.add(cell, self.lists(fitted))
        return self.tried[reranker]

    def lists(self, reranker: Reranker) -> Lists:
        """On all cores: only our own re-rankers are searched, and those share no state."""
        prices = self.prices(reranker)

        def rerank(block: slice) -> Lists:
            return reranker.rerank(self.listed.block(block), self.dataset, prices, self.trials.k)

        users = len(self.listed.users)
        return Lists.joined(in_threads(rerank, users, USERS_PER_BLOCK, "block of users"))

    def prices(self, reranker: Reranker) -> np.ndarray:
        full = reranker
        strength = 1.0
        if isinstance(reranker, ExposureCalibration):  # one fit serves every strength
            strength = reranker.strength
            full = reranker.model_copy(update={"strength": 1.0})
        if full not in self.full_prices:
            self.full_prices[full] = full.for_length(self.trials.k).prices(
                self.candidates, self.dataset
            )
        return reranker.with_new_item_prices(
            strength * self.full_prices[full], self.candidates, self.dataset
        )
