"""The interface of an objective, and the untreated one."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.core.spec import Part

# A model's loss of each (observed, unobserved) pair, from the two scores.
PairLoss = Callable[[Tensor, Tensor], Tensor]
Scorer = Callable[[np.ndarray], np.ndarray]  # a block of users -> their scores of every item


class _Scores(NamedTuple):
    observed: Tensor
    unobserved: Tensor
    observed_value: Tensor
    unobserved_value: Tensor


class Batch(_Scores):
    """Scores, and the `item_values` of the same items. Shapes are (rows, 1) and (rows, t).

    The rest are attributes, so that a batch still unpacks into four. In those of items, the
    observed one comes first.
    """

    users: Tensor  # (rows, 1)
    items: Tensor  # (rows, 1 + t)
    user_value: Tensor  # (rows, 1)
    user_embeddings: Tensor  # (rows, 1, factors)
    item_embeddings: Tensor  # (rows, 1 + t, factors)
    parameters: dict[str, Tensor]  # gathered in the same way, if their names start user_ or item_


class Terms(NamedTuple):
    """`total` is minimised; the other two are for the loss curves."""

    total: Tensor
    accuracy: Tensor
    bias: Tensor = 0.0


class Objective(Part):
    """What a sampled model minimises, given its own loss of a pair."""

    replicates: ClassVar[bool] = False  # whether a point-wise model weights the observed pair t
    needs_dot_product: ClassVar[bool] = False  # whether it takes a score to be that

    def item_values(self, popularity: np.ndarray) -> np.ndarray:
        """The one number for each item that `terms` needs, computed before training."""
        return popularity

    def user_values(self, activity: np.ndarray) -> np.ndarray:
        """The same for each user, from the length of their history."""
        return activity

    def initial_parameters(
        self, n_users: int, n_items: int, factors: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Matrices of its own to learn. One named `user_...` or `item_...` has a row for each."""
        return {}

    def warm_up(self) -> "tuple[Objective, int] | None":
        """Another objective that learns this one's parameters first, and for how many epochs."""
        return None

    def scorer(self, scorer: Scorer, weights: dict[str, np.ndarray]) -> Scorer:
        """What ranks after training, given the model's own scorer and all learnt weights."""
        return scorer

    @abstractmethod
    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The loss of a batch: a pure function, compiled into the training loop."""


def mix(accuracy: Tensor, bias: Tensor, weight: float) -> Terms:
    """The terms of `(1 - weight) * accuracy + weight * bias`."""
    return Terms((1 - weight) * accuracy + weight * bias, accuracy, bias)


class Plain(Objective):
    """The mean of the model's own loss."""

    kind: str = "plain"

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """It has no term for bias."""
        accuracy = tf.reduce_mean(pair_loss(batch.observed, batch.unobserved))
        return Terms(accuracy, accuracy)
