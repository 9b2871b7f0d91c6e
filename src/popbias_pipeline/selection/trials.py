"""The record of a search: every cell that was tried, its figures, and which of them is best."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.fold import Fold, Shown
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.budgets import ROUNDING
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.groups import distance
from popbias_pipeline.evaluation.metrics import (
    METRICS,
    metric_values,
    objective,
    user_discoveries,
    user_ndcg,
    user_spending,
)
from popbias_pipeline.selection.goal import (
    CLEAR_REVENUE_LOSS,
    GROUP_DISTANCE,
    Goal,
    assured_mean,
    without_bulk_orders,
)

log = logging.getLogger(__name__)

RESAMPLES = 60


class Choice(NamedTuple):
    """The chosen cell, and a table with the settings and validation figures of each trial."""

    cell: Cell
    trials: pd.DataFrame

    @classmethod
    def untried(cls, cell: Cell) -> "Choice":
        """The choice of a cell that had no rival, or no fold to be scored on."""
        row = {"trial": cell.label, "chosen": True, "ndcg": np.nan, "cell": cell.model_dump_json()}
        return cls(cell, pd.DataFrame([row]))


class Trial(NamedTuple):
    """A cell's figures on a fold, each judged user's part in those with a budget, and its hits."""

    cell: Cell
    figures: dict[str, Any]
    by_user: dict[str, np.ndarray]
    hits: Shown


class Trials:
    """Cells scored on one fold toward one goal. Every strategy of search fills one of these.

    Losses are counted against `reference`, or else against the most accurate trial.
    """

    def __init__(self, goal: Goal, fold: Fold, k: int) -> None:
        if "revenue" in goal.budgets and fold.spent is None:
            raise UserError(
                "A budget of revenue needs prices. Set data.columns.price, for the log or for "
                "data.items."
            )
        if "discovery_hit_rate" in goal.budgets and not fold.dataset.repeatable:
            raise UserError(
                "A budget of discoveries is for customers who buy again: set data.repeats=keep. "
                "Without that every hit is a discovery, and the budget of NDCG guards them."
            )
        self.goal = goal
        self.fold = fold
        self.k = k
        self._spent = None if fold.spent is None else without_bulk_orders(fold.spent)
        self.tried: list[Trial] = []
        self.reference: Trial | None = None

    def scored(self, cell: Cell, lists: Lists) -> Trial:
        """Score a cell's lists on the users of theirs who have a test row, without recording it."""
        fold = self.fold
        lists = lists.first(self.k)
        judged = lists.block(fold.per_user[lists.users] > 0)
        top = fold.match_indices(judged)
        figures = metric_values(fold, top, self.k)
        if self.goal.metric == GROUP_DISTANCE:
            members = fold.dataset.catalog.membership.shares
            exposure = np.bincount(lists.shown, minlength=fold.dataset.n_items) @ members
            figures[GROUP_DISTANCE] = distance(fold.dataset.popularity @ members, exposure)
        by_user = {"ndcg": user_ndcg(fold, top, self.k)[judged.users]}
        if self._spent is not None:
            by_user["revenue"] = user_spending(self._spent, top)[judged.users]
        if fold.dataset.repeatable:
            by_user["discovery_hit_rate"] = user_discoveries(fold, top)[judged.users]
        return Trial(cell, figures, by_user, top.where(top.hit))

    def add(self, cell: Cell, lists: Lists | None, **notes: Any) -> Trial:
        """Record a cell. One whose training diverged has no lists, and can never be chosen."""
        if lists is None or not np.isfinite(lists.scores).any():
            log.warning("%s diverged, and is left out. Lower its learning_rate.", cell.label)
            figures = dict.fromkeys(METRICS, np.nan) | {"diverged": True}
            trial = Trial(cell, figures, {"ndcg": np.zeros(0)}, Shown(*np.zeros((5, 0), int)))
        else:
            trial = self.scored(cell, lists)
            trial.figures["diverged"] = False
        trial.figures.update(notes)
        self.tried.append(trial)
        return trial

    def costs(self, trial: Trial) -> dict[str, float]:
        """A trial's losses: as measured, and with the allowance that a budget counts."""
        costs: dict[str, float] = {}
        for metric, before in self._reference.by_user.items():
            after = trial.by_user.get(metric, before[:0])
            loss = at_most = np.nan
            if len(after) and before.sum() > 0:
                loss = 1 - after.mean() / before.mean()
                at_most = 1 - assured_mean(after, before, self.goal.drift) / before.mean()
            elif len(after) and metric != "ndcg":  # the reference has none to lose
                loss = at_most = 0.0
            costs |= {f"{metric}_loss": loss, f"{metric}_loss_at_most": at_most}
            if metric == "revenue":
                is_clear = len(after) and Estimate.of_sample(after - before).is_clear
                costs[CLEAR_REVENUE_LOSS] = loss if is_clear else 0.0
        assured = (1 - costs["ndcg_loss_at_most"]) * self._reference.figures["ndcg"]
        return costs | {"ndcg_assured": assured}

    def is_affordable(self, trial: Trial) -> bool:
        """Whether a trial keeps the budget."""
        return self.goal.affords(self.costs(trial))

    def best(self) -> int | None:
        """The number of the trial that meets the goal best. None if no trial keeps the budget."""
        table = self._figures()
        metric = self.goal.metric
        if metric == "ndcg":
            return int(table["ndcg"].idxmax()) if table["ndcg"].notna().any() else None
        is_eligible = self.goal.affords(table) & table[metric].notna()
        is_eligible &= ~self._is_more_biased(table)
        if not is_eligible.any():
            return None
        eligible = table[is_eligible]
        best = objective(metric, eligible[metric]).idxmax()
        return self._fairest_among_equals(best, eligible) if metric == "ieo" else best

    def table(self, chosen: int | None) -> pd.DataFrame:
        """A row for each trial: its label, whether it was chosen, its figures and its settings."""
        table = self._figures()
        table.insert(0, "trial", [trial.cell.label for trial in self.tried])
        table.insert(1, "chosen", table.index == chosen)
        return table.assign(cell=[trial.cell.model_dump_json() for trial in self.tried])

    def chosen(self) -> int:
        """The number of the best trial or, where none keeps the budget, of the most accurate."""
        if (best := self.best()) is not None:
            return best
        figures = self._figures()
        accuracy = figures["ndcg"] - self._is_more_biased(figures).astype(float)  # those last
        if accuracy.isna().all():
            raise UserError("The loss turned NaN in every trial. Search lower learning rates.")
        log.warning("No treatment is known to keep the budget, so the cheapest is taken")
        return int(accuracy.idxmax())

    def choice(self, chosen: int | None = None) -> Choice:
        """That trial, or else the `chosen` one."""
        chosen = self.chosen() if chosen is None else chosen
        table = self.table(chosen)
        row = table.loc[chosen]
        words = f"validation NDCG {row['ndcg']:.3f}"
        if (metric := self.goal.metric) != "ndcg":
            words += f", a loss of {row['ndcg_loss']:.1%}, and {metric} {row[metric]:.3f}"
        log.info("Chose %s, of %d: %s", row["trial"], len(table), words)
        return Choice(self.tried[chosen].cell, table)

    @property
    def _reference(self) -> Trial:
        return self.reference or max(self.tried, key=lambda trial: trial.by_user["ndcg"].sum())

    def _figures(self) -> pd.DataFrame:
        return pd.DataFrame([self.costs(trial) | trial.figures for trial in self.tried])

    def _is_more_biased(self, table: pd.DataFrame) -> pd.Series:
        """Whatever else a treatment gains, it may not raise the Gini, or the groups' distance."""
        measure = GROUP_DISTANCE if self.goal.metric == GROUP_DISTANCE else "opportunity_gini"
        return table[measure] > self._reference.figures[measure] + ROUNDING

    def _fairest_among_equals(self, best: int, eligible: pd.DataFrame) -> int:
        """On sparse data IEO hardly moves, and its highest value is luck."""

        def draws(number: int) -> np.ndarray:
            hits = self.tried[number].hits
            return metric_draws(self.fold, hits, self.k, RESAMPLES)["ieo"].to_numpy()

        highest = draws(best)
        # The error of a difference is at most twice that of either side, so the rest need no draws.
        is_near = eligible["ieo"] >= eligible["ieo"][best] - 4 * np.nanstd(highest, ddof=1)
        by_gini = eligible["opportunity_gini"][is_near].sort_values(kind="stable").index
        return next(n for n in by_gini if not Estimate.of_draws(draws(n) - highest).is_clear)
