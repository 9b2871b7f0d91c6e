"""What a search improves, and what it may spend."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.budgets import ROUNDING, USUAL_LIMITS, limits_of, tolerated_loss
from popbias_pipeline.evaluation.estimate import Estimate

CONFIDENCE = 0.9  # that the budget holds on other rows
# Between successive validation splits of five logs, a treatment's cost grew by about a tenth.
DRIFT = 0.1
# Between successive fortnights of a grocer, with promotions and holidays, it grew by up to half.
DRIFT_OVER_TIME = 0.5
BULK_SHARE = 0.01
GROUP_DISTANCE = "group_distance"
CLEAR_REVENUE_LOSS = "revenue_loss_if_clear"


class Goal(NamedTuple):
    """The best `metric` that costs at most these shares of a reference's figures."""

    metric: str = "ndcg"
    max_ndcg_loss: float | None = None
    max_revenue_loss: float | None = None
    max_discovery_loss: float | None = None
    drift: float = DRIFT  # the share by which a loss may grow on the rows to come

    @property
    def budgets(self) -> dict[str, float]:
        """The limits that are set, by the metric that each is on."""
        return limits_of(self)

    def guarding_discoveries(self, fold: Fold) -> "Goal":
        """Where customers buy again, discoveries get their usual budget unless they have one."""
        if not fold.dataset.repeatable or self.max_discovery_loss is not None:
            return self
        return self._replace(max_discovery_loss=USUAL_LIMITS["discovery_hit_rate"])

    def for_next_period(self, fold: Fold) -> "Goal":
        """After a cut at a date, the choice is for the period that follows the fold's."""
        return self if fold.dataset.cut.date is None else self._replace(drift=DRIFT_OVER_TIME)

    def affords(self, costs: Any) -> Any:
        """Whether the losses of a trial, or of each row of a table, are within every budget.

        Revenue is too noisy for a budget that nobody asked for, so then only a clear loss counts.
        """
        is_within = True
        for metric, limit in self.budgets.items():
            is_within &= costs[f"{metric}_loss_at_most"] <= limit + ROUNDING
        if self.budgets and self.max_revenue_loss is None and CLEAR_REVENUE_LOSS in costs:
            is_within &= costs[CLEAR_REVENUE_LOSS] <= tolerated_loss("revenue", self.budgets)
        return is_within


def without_bulk_orders(spent: sparse.csr_array) -> sparse.csr_array:
    """What later rows were worth, with the hundredth that most exceed their item's usual drawn in.

    A few wholesale orders would otherwise decide a budget of revenue. A dear item keeps its worth.
    """
    usual = pd.Series(spent.data).groupby(spent.indices).transform("median").to_numpy()
    is_priced = usual > 0
    if not is_priced.any():
        return spent
    most = np.quantile(spent.data[is_priced] / usual[is_priced], 1 - BULK_SHARE)
    values = np.where(is_priced, np.minimum(spent.data, most * usual), spent.data)
    return sparse.csr_array((values, spent.indices, spent.indptr), spent.shape)


def assured_mean(treated: np.ndarray, reference: np.ndarray, drift: float = DRIFT) -> float:
    """The treated NDCG, revenue or discoveries, less an allowance for luck and for drift.

    Both arrays have one value a user. The error is the paired one of a ratio of means, times
    sqrt(2), since the rows to come have as much luck as these.
    """
    kept = treated.mean() / (reference.mean() or 1)
    error = np.std(treated - kept * reference) / np.sqrt(len(treated))
    luck = Estimate(treated.mean(), np.sqrt(2) * error).margin(CONFIDENCE)
    growth = drift * max(reference.mean() - treated.mean(), 0)
    return float(treated.mean() - growth - luck)
