"""Popularity-bias deconfounding, PD (Zhang et al., 2021)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.core.lazy import tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Terms


class Deconfounding(Objective):
    """Train on `(ELU(s) + 1) * (popularity / max) ** gamma`, and rank by `s` alone."""

    kind: str = "pd"
    gamma: float = Field(0.1, ge=0, le=2)
    ranges: ClassVar = {"gamma": [0.02, 0.3]}

    def item_values(self, popularity: np.ndarray) -> np.ndarray:
        """The factor that popularity gives a score in training."""
        return (popularity / popularity.max()) ** self.gamma

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The model's own loss, of the scores times that factor."""
        observed = (tf.nn.elu(batch.observed) + 1) * batch.observed_value
        unobserved = (tf.nn.elu(batch.unobserved) + 1) * batch.unobserved_value
        accuracy = tf.reduce_mean(pair_loss(observed, unobserved))
        return Terms(accuracy, accuracy)
