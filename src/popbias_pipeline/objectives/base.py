"""The interface of an objective, and the untreated one."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.core.spec import Part

# A model's loss of each (observed, unobserved) pair, from the two scores.
PairLoss = Callable[[Tensor, Tensor], Tensor]


class Batch(NamedTuple):
    """Scores, and the `item_values` of the same items. Shapes are (rows, 1) and (rows, t)."""

    observed: Tensor
    unobserved: Tensor
    observed_value: Tensor
    unobserved_value: Tensor


class Terms(NamedTuple):
    """`total` is minimised; the other two are for the loss curves."""

    total: Tensor
    accuracy: Tensor
    bias: Tensor = 0.0


class Objective(Part):
    replicates: ClassVar[bool] = False  # whether a point-wise model weights the observed pair t

    def item_values(self, popularity: np.ndarray) -> np.ndarray:
        """The one number for each item that `terms` needs, computed before training."""
        return popularity

    @abstractmethod
    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The loss of a batch: a pure function, compiled into the training loop."""


def mix(accuracy: Tensor, bias: Tensor, weight: float) -> Terms:
    return Terms((1 - weight) * accuracy + weight * bias, accuracy, bias)


class Plain(Objective):
    """The mean of the model's own loss."""

    kind: str = "plain"

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        accuracy = tf.reduce_mean(pair_loss(batch.observed, batch.unobserved))
        return Terms(accuracy, accuracy)
