"""The pair-wise model."""

from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Scorer, Weights
from popbias_pipeline.models.sampled import SampledModel


class Pairwise(SampledModel):
    """The dot product of a user's and an item's embedding, trained with the BPR loss."""

    kind: str = "pairwise"

    def forward(self, weights: dict[str, Tensor]) -> Tensor:
        """The dot products."""
        return tf.linalg.matvec(weights["item"], tf.squeeze(weights["user"], 1))

    def pair_loss(self, observed: Tensor, unobserved: Tensor, replicated: bool) -> Tensor:
        """`-log(sigmoid(observed - unobserved))`, in a form that cannot overflow."""
        return tf.nn.softplus(unobserved - observed)

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The users' embeddings times all items'."""
        return lambda users: weights["user"][users] @ weights["item"].T
