"""The correlation-regularised loss (Boratto, Fenu and Marras, 2021)."""

from typing import ClassVar, Literal

from pydantic import Field

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.objectives.base import Batch, Objective, PairLoss, Terms, mix


class Reg(Objective):
    """`(1 - weight) * accuracy + weight * penalty(Pearson(x, popularity of the observed item))`.

    `weight` is the paper's lambda. Published readings differ on x: the observed item's `score`,
    its `margin` over the unobserved item, or the pair's `loss`.
    """

    kind: str = "reg"
    weight: float = Field(0.2, ge=0, lt=1)
    reading: Literal["score", "margin", "loss"] = "score"
    penalty: Literal["abs", "square"] = "abs"
    ranges: ClassVar = {
        "weight": {"log": [0.02, 0.6]},
        "reading": {"choice": ["score", "margin", "loss"]},
        "penalty": {"choice": ["abs", "square"]},
    }
    replicates: ClassVar[bool] = True

    def terms(self, batch: Batch, pair_loss: PairLoss) -> Terms:
        """The model's own loss, mixed with the penalty on this batch's correlation."""
        losses = pair_loss(batch.observed, batch.unobserved)
        margins = batch.observed - batch.unobserved
        x = {"score": batch.observed, "margin": margins, "loss": losses}[self.reading]
        r = pearson(x, batch.observed_value)
        return mix(
            tf.reduce_mean(losses), tf.abs(r) if self.penalty == "abs" else r * r, self.weight
        )


def pearson(x: Tensor, y: Tensor) -> Tensor:
    """Correlation over all entries, `y` broadcast to `x`. It is 0 where either is constant."""
    x = _centred(x)
    y = _centred(y)
    variances = tf.reduce_mean(x * x) * tf.reduce_mean(y * y)
    varies = variances > 1e-20
    return tf.where(
        varies, tf.reduce_mean(x * y) * tf.math.rsqrt(tf.where(varies, variances, 1.0)), 0.0
    )


def _centred(values: Tensor) -> Tensor:
    # Less one of its entries, a constant input is exactly 0, however its mean would round.
    shifted = values - tf.stop_gradient(values[0, 0])
    return shifted - tf.reduce_mean(shifted)
