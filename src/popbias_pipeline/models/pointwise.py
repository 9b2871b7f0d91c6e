"""The point-wise model: a neural factorization machine (He and Chua, 2017)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining import Miner, Recency
from popbias_pipeline.models.base import Scorer, Weights
from popbias_pipeline.models.sampled import SampledModel
from popbias_pipeline.objectives import Deconfounding, Objective

NEGLIGIBLE = 1e-9


class Pointwise(SampledModel):
    """`output . relu(x hidden + hidden_bias)`, where x is the embeddings' element-wise product.

    `biases` adds a global, a user and an item term; `direct` adds the sum of x, the path that
    NeuMF has. The loss is cross-entropy. The observed pair weighs `observed_weight`: unless that
    is set, t under sam or reg (the paper's replication) and 1 otherwise. Shared weights have
    their own penalty, `hidden_l2`: under sam a free hidden layer overfits.
    """

    kind: str = "pointwise"
    hidden: int = Field(4, ge=1, le=1024)
    hidden_l2: float = Field(0.3, ge=0)
    direct: bool = True
    biases: bool = True
    observed_weight: float | None = Field(None, gt=0)

    ranges: ClassVar = SampledModel.ranges | {"hidden_l2": {"log": [0.05, 2]}}

    def refusal(self, miner: Miner, objective: Objective) -> str | None:
        """It cannot fit scores that are all positive, and has no dot product."""
        if isinstance(objective, Deconfounding):
            return "pd makes every score positive, which cross-entropy cannot fit; use pairwise"
        if objective.needs_dot_product:
            return f"{objective.kind} works on the embeddings' angle, not this score; use pairwise"
        return None

    def initial_weights(self, n_users: int, n_items: int, rng: np.random.Generator) -> Weights:
        """The embeddings, a small random hidden layer, and biases of 0."""
        weights = super().initial_weights(n_users, n_items, rng) | {
            "hidden": rng.normal(0, 0.1 * self.factors**-0.5, (self.factors, self.hidden)),
            "hidden_bias": np.zeros((1, self.hidden)),
            "output": rng.normal(0, 0.1 * self.hidden**-0.5, (1, self.hidden)),
        }
        if self.biases:
            sizes = {"user_bias": n_users, "item_bias": n_items, "global_bias": 1}
            weights |= {name: np.zeros((size, 1)) for name, size in sizes.items()}
        return {name: value.astype(np.float32) for name, value in weights.items()}

    def l2_of(self, weight: str) -> float:
        """`l2` for a user's or an item's weights, and `hidden_l2` for the shared ones."""
        return self.l2 if weight.startswith(("user", "item")) else self.hidden_l2

    def forward(self, weights: dict[str, Tensor]) -> Tensor:
        """The network's output for each pair."""
        product = tf.reshape(weights["user"] * weights["item"], [-1, self.factors])
        # The direct path rides along as one more column, so a single product serves both.
        direct = tf.fill([self.factors, 1], float(self.direct))
        both = product @ tf.concat([weights["hidden"], direct], 1)
        layer, total = tf.split(both, [self.hidden, 1], 1)
        layer = tf.nn.relu(layer + weights["hidden_bias"])
        scores = tf.reduce_sum(layer * weights["output"], 1, keepdims=True) + total
        scores = tf.reshape(scores, weights["item"].shape[:2])
        if self.biases:
            scores += tf.squeeze(weights["user_bias"] + weights["item_bias"], 2)
            scores += weights["global_bias"]
        return scores

    def pair_loss(self, observed: Tensor, unobserved: Tensor, replicated: bool) -> Tensor:
        """Cross-entropy, with the observed pair's weight spread over its t pairs."""
        t = unobserved.shape[1]
        weight = self.observed_weight or (t if replicated else 1)
        return weight / t * tf.nn.softplus(-observed) + tf.nn.softplus(unobserved)

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The same network in NumPy, over all items."""
        items = weights["item"].T
        hidden = weights["hidden"]
        biases = weights["hidden_bias"][0]
        output = weights["output"][0]
        # L2 leaves unused units near 0: too small to move a score, and slow to multiply.
        largest = np.abs(weights["user"]).max(axis=0) * np.abs(items).max(axis=1)
        live = largest @ np.abs(hidden) * np.abs(output) > NEGLIGIBLE
        units = list(zip(hidden.T[live], biases[live], output[live], strict=True))
        constant = np.where(live, biases, np.maximum(biases, 0)) @ output

        def score(users: np.ndarray) -> np.ndarray:
            rows = weights["user"][users]
            scores = rows @ items if self.direct else np.zeros((len(users), items.shape[1]), "f4")
            unit = np.empty_like(scores)
            # A unit at a time: each is one matrix product, and the products x are never formed.
            for incoming, bias, outgoing in units:
                np.maximum(np.matmul(rows * incoming, items, out=unit), -bias, out=unit)
                unit *= outgoing
                scores += unit
            scores += constant
            if self.biases:
                scores += weights["user_bias"][users] + weights["global_bias"]
                scores += weights["item_bias"].T
            return scores

        return score
