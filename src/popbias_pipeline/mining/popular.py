"""Popularity negatives."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining.base import Miner, Sampler
from popbias_pipeline.mining.uniform import whole_line_sampler
from popbias_pipeline.mining.unobserved import Unobserved


class PopularNegatives(Miner):
    """Draw unobserved items in proportion to `popularity ** alpha`."""

    kind: str = "popular"
    alpha: float = Field(0.5, ge=0, le=4)
    ranges: ClassVar = {"alpha": [0.1, 1.0]}

    def sampler(self, history: Dataset) -> Sampler:
        """Each item is as wide on the line as it is likely to be drawn."""
        weights = history.popularity**self.alpha
        # Whole numbers, so that rounding can never land a draw on an observed item.
        places = np.ceil(weights / weights.sum() * 2**34).astype(np.int64)
        return whole_line_sampler(history, Unobserved(history, places), self.negatives)
