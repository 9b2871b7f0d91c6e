"""xQuAD for popularity (Abdollahpouri et al., 2019)."""

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import Reranker, greedy


class XQuad(Reranker):
    """Greedy on `(1 - weight) * score + weight * P(group | user) * N`.

    N is 1 less the group's share of the list so far or, unless `smooth`, 1 until the list has
    the group and then 0.
    """

    kind: str = "xquad"
    weight: float = Field(0.5, ge=0, le=1)
    smooth: bool = True

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """A group's bonus is the user's taste for it, less what the list already has."""
        taste = history.group_shares[candidates.users]

        def bonus(counts: np.ndarray) -> np.ndarray:
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            return taste * (1 - shares if self.smooth else counts == 0)

        return greedy(candidates, history, k, self.weight, bonus)
