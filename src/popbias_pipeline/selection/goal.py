"""What a search improves, and what it may spend."""

from typing import Any, NamedTuple

import numpy as np

from popbias_pipeline.evaluation.estimate import Estimate

CONFIDENCE = 0.9  # that the budget holds on other rows
# Between successive validation splits of five logs, a treatment's cost grew by about a tenth.
DRIFT = 0.1
ROUNDING = 1e-9
GROUP_DISTANCE = "group_distance"
BALANCE = "ieo_less_gap"  # IEO less the size of the gap, so that neither is won at the other's cost
CLOSED_GAP = 0.02  # nearer to 0 than this, a gap is closed


class Goal(NamedTuple):
    """The best `metric` that costs at most these shares of a reference's NDCG and revenue."""

    metric: str = "ndcg"
    max_ndcg_loss: float | None = None
    max_revenue_loss: float | None = None

    @property
    def budgets(self) -> dict[str, float]:
        """The limits that are set, by the metric that each is on."""
        limits = {"ndcg": self.max_ndcg_loss, "revenue": self.max_revenue_loss}
        return {metric: limit for metric, limit in limits.items() if limit is not None}

    def affords(self, costs: Any) -> Any:
        """Whether the losses of a trial, or of each row of a table, are within every budget."""
        is_within = True
        for metric, limit in self.budgets.items():
            is_within &= costs[f"{metric}_loss_at_most"] <= limit + ROUNDING
        return is_within


def assured_mean(treated: np.ndarray, reference: np.ndarray) -> float:
    """The treated NDCG or revenue, less an allowance for luck and for drift.

    Both arrays have one value a user. The error is the paired one of a ratio of means, times
    sqrt(2), since the rows to come have as much luck as these.
    """
    kept = treated.mean() / (reference.mean() or 1)
    error = np.std(treated - kept * reference) / np.sqrt(len(treated))
    luck = Estimate(treated.mean(), np.sqrt(2) * error).margin(CONFIDENCE)
    drift = DRIFT * max(reference.mean() - treated.mean(), 0)
    return float(treated.mean() - drift - luck)
