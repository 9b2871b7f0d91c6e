"""What EASE and the sparse models share: a user's scores are `history @ B`."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models.base import Model, Weights


class ItemToItem(Model):
    """B, `item_item`, leads from an item in a history to the next.

    Its diagonal is `repeat` times an item's usual strongest weight, and so aims at re-orders.
    """

    repeat: float = Field(0, ge=0)
    takes: ClassVar[Collection[str]] = ("recency",)
    serves_baskets: ClassVar[bool] = True

    def with_repeat(self, repeat: float) -> Model:
        """This model with that `repeat`, unless it has one of its own."""
        return self.model_copy(update={"repeat": self.repeat or repeat})

    def weights_of(self, matrix: Any, history: Dataset) -> Weights:
        """From a B with an empty diagonal. A dense one is changed in place."""
        if not self.repeat:
            return {"item_item": matrix}
        strongest = matrix.max(axis=1)
        strongest = strongest.toarray().ravel() if sparse.issparse(matrix) else strongest
        own = np.float32(self.repeat * (np.average(strongest, weights=history.popularity) or 1))
        if sparse.issparse(matrix):
            return {"item_item": matrix + own * sparse.eye_array(history.n_items, dtype="f4")}
        np.fill_diagonal(matrix, own)
        return {"item_item": matrix}
