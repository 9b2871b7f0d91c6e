"""Calibrated popularity (Abdollahpouri et al., 2021)."""

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.measures import jensen_shannon
from popbias_pipeline.rerankers.base import Reranker, greedy


class CalibratedPopularity(Reranker):
    """Greedy on `(1 - weight) * sum(scores) - weight * JS(history, list)` over the three groups."""

    kind: str = "calibrated"
    weight: float = Field(0.9, ge=0, le=1)

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """A group's bonus is how near one more of it brings the list to the user."""
        taste = history.group_shares[candidates.users, None]

        def bonus(counts: np.ndarray) -> np.ndarray:
            with_one_more = counts[:, None] + np.eye(counts.shape[1])
            return -jensen_shannon(taste, with_one_more / with_one_more.sum(2, keepdims=True))

        return greedy(candidates, history, k, self.weight, bonus)
