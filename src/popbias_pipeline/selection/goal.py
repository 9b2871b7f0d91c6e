"""What a search improves, and what it may spend."""

from typing import Any, NamedTuple

import numpy as np

from popbias_pipeline.evaluation.estimate import Estimate

CONFIDENCE = 0.9  # that the budget holds on other rows
# Between successive validation splits of five logs, a treatment's cost grew by about a tenth.
DRIFT = 0.1
ROUNDING = 1e-9
GROUP_DISTANCE = "group_distance"


class Goal(NamedTuple):
    """The best `metric` that costs at most `max_ndcg_loss` of a reference's NDCG."""

    metric: str = "ndcg"
    max_ndcg_loss: float = 1.0

    def affords(self, loss_at_most: Any) -> Any:
        """Whether a loss of NDCG, with its allowance, is within the budget."""
        return loss_at_most <= self.max_ndcg_loss + ROUNDING


def assured_ndcg(treated: np.ndarray, reference: np.ndarray) -> float:
    """The treated NDCG, less an allowance for luck and for drift.

    Both arrays have one NDCG a user. The error is the paired one of a ratio of means, times
    sqrt(2), since the rows to come have as much luck as these.
    """
    kept = treated.mean() / (reference.mean() or 1)
    error = np.std(treated - kept * reference) / np.sqrt(len(treated))
    luck = Estimate(treated.mean(), np.sqrt(2) * error).margin(CONFIDENCE)
    drift = DRIFT * max(reference.mean() - treated.mean(), 0)
    return float(treated.mean() - drift - luck)
