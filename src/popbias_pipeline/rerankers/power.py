"""A popularity power."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import Reranker, best_by


class PopularityPower(Reranker):
    """Scores times `(popularity + shrink) ** -power`.

    Where a user has negative scores, all are first raised so that the lowest is 0.
    """

    kind: str = "power"
    power: float = Field(0.3, ge=0, le=4)
    shrink: float = Field(5, gt=0)
    uses_history: ClassVar[bool] = False

    def scores(self, candidates: Lists, history: Dataset) -> np.ndarray:
        """The candidates' scores under the power."""
        scores = candidates.scores
        if not self.power:
            return scores
        if np.count_nonzero(scores < 0):
            scores = scores - scores.min(axis=1, where=scores > -np.inf, initial=0, keepdims=True)
        items = candidates.items
        popularity = history.popularity
        if len(popularity) < items.size:  # powers are slow, so take whichever are fewer
            return scores * ((popularity + self.shrink) ** -self.power)[items]
        return scores * (popularity[items] + self.shrink) ** -self.power

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """The best k by those scores."""
        return best_by(candidates, self.scores(candidates, history), k)
