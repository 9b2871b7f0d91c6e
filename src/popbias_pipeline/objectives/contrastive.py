"""The bias-aware contrastive loss, BC (Zhang et al., 2022)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Scorer, Terms, mix

LEVELS = 64
BIAS_FACTORS = 8
EDGE = 1 - 1e-6  # the arc cosine has no gradient at 1


class BiasContrastive(Objective):
    """A softmax over cosines, in which the observed item's angle is widened by a margin.

    A second softmax learns embeddings of the user's and the item's popularity alone. The margin is
    `1 - sigmoid` of their product, so a pair that popularity does not explain must lie closer.
    It embeds levels of popularity, where the authors' code embeds each count. That code learns the
    second softmax alone for some `bias_epochs`, then holds it fixed, and ranks by `dot` product.
    """

    kind: str = "bc"
    temperature: float = Field(0.3, gt=0)
    bias_temperature: float = Field(0.1, gt=0)
    weight: float = Field(0.5, gt=0, lt=1)
    bias_epochs: int = Field(0, ge=0)  # with 0, both parts learn at once
    ranking: Literal["cosine", "dot"] = "cosine"
    needs_dot_product: ClassVar[bool] = True
    ranges: ClassVar = {"temperature": {"log": [0.1, 1]}}

    def item_values(self, popularity: np.ndarray) -> np.ndarray:
        """The level of popularity: three to a doubling."""
        return np.minimum(np.floor(3 * np.log2(np.maximum(popularity, 1))), LEVELS - 1)

    def user_values(self, activity: np.ndarray) -> np.ndarray:
        """The level of activity, on the same scale."""
        return self.item_values(activity)

    def initial_parameters(
        self, n_users: int, n_items: int, factors: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """An embedding of each level, for users and for items."""
        return {
            f"bc_{side}": rng.normal(0, 0.3, (LEVELS, BIAS_FACTORS)) for side in ("user", "item")
        }

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The softmax with the margin, and the one of popularity alone."""
        item_levels = tf.concat([batch.observed_value, batch.unobserved_value], 1)
        user = _embedded(batch.user_value, batch.parameters["bc_user"])
        item = _embedded(item_levels, batch.parameters["bc_item"])
        margin = tf.stop_gradient(1 - tf.sigmoid(tf.reduce_sum(user * item[:, :1], 2)))
        cosines = _cosines(batch.user_embeddings, batch.item_embeddings)
        angles = tf.acos(tf.clip_by_value(cosines[:, :1], -EDGE, EDGE))
        widened = tf.cos(tf.minimum(angles + margin, np.pi))  # past that, wider would score higher
        accuracy = _softmax_loss(tf.concat([widened, cosines[:, 1:]], 1) / self.temperature)
        bias = _softmax_loss(_cosines(user, item) / self.bias_temperature)
        return mix(accuracy, tf.stop_gradient(bias) if self.bias_epochs else bias, self.weight)

    def warm_up(self) -> tuple[Objective, int] | None:
        """The softmax of popularity alone."""
        alone = self.model_copy(update={"weight": 1.0, "bias_epochs": 0})
        return (alone, self.bias_epochs) if self.bias_epochs else None

    def scorer(self, scorer: Scorer, weights: dict[str, np.ndarray]) -> Scorer:
        """Dot products, which for cosines are divided by the embeddings' lengths."""
        if self.ranking == "dot":
            return scorer
        user = np.linalg.norm(weights["user"], axis=1) + 1e-12
        item = np.linalg.norm(weights["item"], axis=1) + 1e-12
        return lambda users: scorer(users) / item / user[users, None]


def _cosines(users: Tensor, items: Tensor) -> Tensor:
    return tf.reduce_sum(tf.nn.l2_normalize(users, 2) * tf.nn.l2_normalize(items, 2), 2)


def _softmax_loss(logits: Tensor) -> Tensor:
    return tf.reduce_mean(tf.reduce_logsumexp(logits, 1) - logits[:, 0])


def _embedded(levels: Tensor, embeddings: Tensor) -> Tensor:
    return tf.one_hot(tf.cast(levels, tf.int32), LEVELS) @ embeddings
