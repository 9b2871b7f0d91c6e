"""The zero-sum regulariser (Rhee et al., 2022)."""

import math
from typing import ClassVar

from pydantic import Field

from popbias_pipeline.core.lazy import tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Terms, mix


class ZeroSum(Objective):
    """Mix in `softplus(2 * |s_i + s_j|) - log 2`, which is 0 when a pair's scores cancel."""

    kind: str = "zero_sum"
    weight: float = Field(0.1, ge=0, lt=1)
    ranges: ClassVar = {"weight": {"log": [0.02, 0.6]}}

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The model's own loss, mixed with the mean imbalance of the pairs."""
        accuracy = tf.reduce_mean(pair_loss(batch.observed, batch.unobserved))
        imbalance = tf.nn.softplus(2 * tf.abs(batch.observed + batch.unobserved)) - math.log(2)
        return mix(accuracy, tf.reduce_mean(imbalance), self.weight)
