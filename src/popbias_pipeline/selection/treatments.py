"""The search along a re-ranker's dial: from weak to strong, until the budget is spent.

It stops at the first strength that may pass a budget, so no choice among many flatters the winner
(learn-then-test; Angelopoulos et al., 2021).
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import in_threads
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.budgets import as_settings
from popbias_pipeline.evaluation.opportunity import gini_by_chance
from popbias_pipeline.models import External
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.rerankers.auto import Dial
from popbias_pipeline.rerankers.base import USERS_PER_BLOCK
from popbias_pipeline.selection.goal import GROUP_DISTANCE, Goal
from popbias_pipeline.selection.trials import Choice, Trial, Trials

SHARES = 0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1  # of a dial's full strength
HALVINGS = 4
PRECISION = 0.08  # of a strength; the figures that choose it are noisier than that
PEAK_POINTS = 17


class Searched(NamedTuple):
    """The chosen cell, which holds its budgets, with all trials; and the original's figures."""

    choice: Choice
    original: dict[str, float]


def search_treatments(
    cell: Cell,
    candidates: Lists,
    fold: Fold,
    k: int,
    original: Lists | None = None,
) -> Searched:
    """Choose the strength of the cell's `auto` re-ranker.

    The budget is counted against the `original` lists, or else the candidates' own order.
    """
    auto = cell.reranker
    assert isinstance(auto, AutoReranker)
    goal = _goal_of(auto, fold)
    if not isinstance(cell.model, External):  # a repair is chosen and judged within one period
        goal = goal.for_next_period(fold)
    of_chances = cell.model.gives_chances
    dial = auto.dial(of_chances)
    calibrated = dial.strongest.calibrated(candidates, fold, of_chances)
    dial = dial._replace(strongest=calibrated)

    trials = Trials(goal, fold, k)
    search = _Search(cell, candidates.trimmed(), original, trials)
    original = calibrated.eligible(original or candidates, search.dataset)
    reference = trials.reference = trials.scored(cell.trained, original)
    search.along(dial)
    if goal.metric == "ndcg":  # its peak lies between the steps, and may be at a small shrink
        for power, share in product(auto.powers(), np.linspace(0, 1, PEAK_POINTS)):
            search.trial(power.at(float(share)))
    chosen = trials.chosen()
    if isinstance(cell.model, External):  # its report draws the whole curve, also past the budget
        for share in SHARES:
            search.trial(dial.at(share))
    treated, table = trials.choice(chosen)
    budgeted = treated.model_copy(update=as_settings(goal.budgets))
    return Searched(Choice(budgeted, table), reference.figures)


def _goal_of(auto: AutoReranker, fold: Fold) -> Goal:
    # On a balanced test, fairer is more accurate.
    metric = auto.metric or ("ndcg" if fold.dataset.cut.rule.balanced else "opportunity_gini")
    if auto.given.get("by") == "group":
        metric = GROUP_DISTANCE
    goal = Goal(metric, auto.max_ndcg_loss, auto.max_revenue_loss, auto.max_discovery_loss)
    return goal.guarding_discoveries(fold)


class _Search:
    def __init__(
        self, cell: Cell, candidates: Lists, original: Lists | None, trials: Trials
    ) -> None:
        self.cell = cell
        self.candidates = candidates
        self.original = original or candidates
        self.trials = trials
        self.dataset = cell.own(trials.fold.dataset)
        # Prices are learnt from all users. Only the groups' distance needs all of their lists.
        self.listed = np.arange(len(candidates.users))
        if trials.goal.metric != GROUP_DISTANCE:
            self.listed = np.flatnonzero(trials.fold.per_user[candidates.users])
        self.tried: dict[Reranker, Trial] = {}

    def along(self, dial: Dial) -> None:
        """Go up in steps until one goes too far, and then halve that step a few times."""
        if not self.has_room(dial.at(0)):
            return
        for low, high in pairwise(SHARES):
            if self.has_room(dial.at(high)):
                continue
            for _ in range(HALVINGS):
                if high - low < PRECISION * high:
                    break
                middle = (low + high) / 2
                if self.has_room(dial.at(middle)):
                    low = middle
                else:
                    high = middle
            return

    def has_room(self, reranker: Reranker) -> bool:
        """Whether it keeps the budget, and leaves more bias than chance alone would show."""
        trial = self.trial(reranker)
        floor = gini_by_chance(len(trial.hits.users))
        is_treated = trial.figures["opportunity_gini"] <= floor
        is_done = is_treated and self.trials.goal.metric == "opportunity_gini"
        return self.trials.is_affordable(trial) and not is_done

    def trial(self, reranker: Reranker) -> Trial:
        if reranker not in self.tried:
            fitted = reranker.for_length(self.trials.k)
            cell = self.cell.model_copy(update={"reranker": fitted})
            self.tried[reranker] = self.trials.add(cell, self.lists(fitted))
        return self.tried[reranker]

    def lists(self, reranker: Reranker) -> Lists:
        """On all cores: only our own re-rankers are searched, and those share no state."""
        prices = reranker.fit(self.candidates, self.dataset, self.original)

        def rerank(block: slice) -> Lists:
            rows = self.listed[block]
            candidates = self.candidates.block(rows)
            original = self.original.block(rows)
            return reranker.rerank(candidates, self.dataset, prices, self.trials.k, original)

        return Lists.joined(in_threads(rerank, len(self.listed), USERS_PER_BLOCK, "block of users"))
