"""Model-agnostic counterfactual reasoning, MACR (Wei et al., 2021)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Scorer, Terms

GATES_MET = 16  # rows of a batch, which is in random order


class Macr(Objective):
    """Train on `s * sigmoid(i) * sigmoid(u)`, and rank by `(s - c) * sigmoid(i) * sigmoid(u)`.

    i and u are linear in the item's and the user's embedding, and each also predicts the label
    alone, with the weights `alpha` and `beta`. All three losses are cross-entropy.

    In the paper a score meets its `own` row's gates. In the authors' code it meets those of every
    row of the `batch`, of which we take a sample, since the mean of the loss is the same.
    """

    kind: str = "macr"
    alpha: float = Field(1e-3, ge=0)
    beta: float = Field(1e-3, ge=0)
    c: float = 1
    gates: Literal["own", "batch"] = "own"
    ranges: ClassVar = {"alpha": {"log": [1e-4, 1]}, "c": [0.0, 40.0]}

    def initial_parameters(
        self, n_users: int, n_items: int, factors: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """The vectors that give u and i from the embeddings."""
        return {
            f"macr_{side}": rng.normal(0, factors**-0.5, (1, factors)) for side in ("user", "item")
        }

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The loss of the gated score, and those of the two gates alone."""
        user = tf.reduce_sum(batch.user_embeddings * batch.parameters["macr_user"], 2)
        item = tf.reduce_sum(batch.item_embeddings * batch.parameters["macr_item"], 2)
        scores = tf.concat([batch.observed, batch.unobserved], 1)
        item_gates = tf.sigmoid(item)
        user_gates = tf.sigmoid(user)
        if self.gates == "batch":
            rows = scores.shape[0]
            others = (np.arange(rows)[:, None] + np.arange(min(GATES_MET, rows))) % rows
            gates = tf.gather(item_gates * user_gates, others)
            fused = tf.reshape(scores[:, None] * gates, [-1, scores.shape[1]])
        else:
            fused = scores * item_gates * user_gates
        accuracy = _cross_entropy(fused)
        branches = self.alpha * _cross_entropy(item) + self.beta * _cross_entropy(
            tf.tile(user, [1, 2])
        )
        return Terms(accuracy + branches, accuracy, branches)

    def scorer(self, scorer: Scorer, weights: dict[str, np.ndarray]) -> Scorer:
        """The gated score, less what the gates alone would give."""
        user = expit(weights["user"] @ weights["macr_user"].T)
        item = expit(weights["item"] @ weights["macr_item"].T)
        return lambda users: (scorer(users) - self.c) * item.T * user[users]


def _cross_entropy(logits: Tensor) -> Tensor:
    """Of an observed and an unobserved item. The first column is the observed one."""
    return tf.reduce_mean(tf.nn.softplus(-logits[:, :1]) + tf.nn.softplus(logits[:, 1:]))
