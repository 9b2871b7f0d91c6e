"""Inverse propensity scoring."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.core.lazy import tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Terms


class Ips(Objective):
    """Weight each loss by `(max popularity / popularity) ** eta` of its observed item.

    Weights are capped, then scaled to a mean of 1 over the training interactions.
    """

    kind: str = "ips"
    eta: float = Field(0.5, ge=0, le=4)
    cap: float = Field(30, ge=1)
    ranges: ClassVar = {"eta": [0.1, 1.0]}

    def item_values(self, popularity: np.ndarray) -> np.ndarray:
        """Each item's weight."""
        weights = np.minimum((popularity.max() / popularity) ** self.eta, self.cap)
        return weights / np.average(weights, weights=popularity)

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The weighted mean of the model's own loss."""
        accuracy = tf.reduce_mean(
            batch.observed_value * pair_loss(batch.observed, batch.unobserved)
        )
        return Terms(accuracy, accuracy)
