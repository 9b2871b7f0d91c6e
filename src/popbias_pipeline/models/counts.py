"""Scaled counts of pairs, with no solve."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.models.base import Fit, Task, loss_table
from popbias_pipeline.models.sparse import SparseModel, pair_counts

USER_POWER = 0.5


class Counts(SparseModel):
    """How often j shares a history with i, plus `order` times how closely it follows i.

    A pair `lag` places apart follows by `decay ** (lag - 1)`, or by half of that if j is first.
    The sum is divided by `(popularity + shrink) ** power` of j, and `** (1 - power)` of i.
    """

    kind: str = "counts"
    order: float = Field(2, ge=0)
    decay: float = Field(0.8, gt=0, lt=1)
    lags: int = Field(50, ge=1, le=1000)
    power: float = Field(0.2, ge=0, le=1)
    shrink: float = Field(20, ge=0)
    keep: int = Field(300, ge=1)
    ranges: ClassVar = {"decay": [0.5, 0.95], "power": [0.0, 0.5]}

    @property
    def needs_order(self) -> bool:
        """It does, unless `order` is 0."""
        return self.order > 0

    def fit(self, task: Task) -> Fit:
        """Count the pairs, and scale them."""
        follows = self.order * self.decay ** np.arange(self.lags)
        by_lag = np.array([follows / 2, follows, np.ones(self.lags)])
        shrunk = (task.history.popularity + self.shrink).astype(np.float32)
        of_target = shrunk**-self.power
        of_source = shrunk ** (self.power - 1)
        matrix = pair_counts(task.history, by_lag, USER_POWER, self.keep, of_target)
        matrix.data *= of_source.repeat(np.diff(matrix.indptr)) * of_target[matrix.indices]
        return Fit(self.weights_of(matrix, task.history), loss_table([]))
