"""EASE (Steck, 2019): a linear item-to-item model with a closed form."""

from typing import ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights, loss_table
from popbias_pipeline.models.item_to_item import ItemToItem
from popbias_pipeline.models.lapack import invert_in_place


class Ease(ItemToItem):
    """`B = I - P / diag(P)` with `P = inverse(X'X + l2 I)`; a user's scores are `history @ B`.

    B is dense: above `max_items` the `fallback` model takes over, or the run is refused.
    """

    kind: str = "ease"
    l2: float = Field(500, gt=0)
    max_items: int = Field(25_000, ge=1)
    fallback: SerializeAsAny[Model] | None = None
    ranges: ClassVar = {"l2": {"log": [10, 3000]}}
    BLOCK: ClassVar[int] = 512

    def for_catalog(self, n_items: int) -> Model:
        """Itself up to `max_items`, and past that its fallback, which inherits `repeat`."""
        if n_items <= self.max_items:
            return self
        if self.fallback:
            return self.fallback.with_repeat(self.repeat).for_catalog(n_items)
        raise UserError(
            f"EASE takes at most {self.max_items:,} items, and this data has {n_items:,}, which "
            f"would need {4e-9 * n_items**2:.1f} GB. Use ridge, counts or pairwise, "
            "name one as the model's fallback, or raise the model's max_items."
        )

    def fit(self, task: Task) -> Fit:
        """Invert the Gram matrix."""
        rows = task.history.seen
        n = task.history.n_items
        columns = rows.T.tocsr()
        # One items x items array serves as the Gram matrix, its inverse and the weights.
        matrix = np.empty((n, n), np.float32)
        for block in blocks(n, self.BLOCK):
            matrix[block] = (columns[block] @ rows).toarray()
        matrix[np.diag_indices(n)] += self.l2
        if not invert_in_place(matrix):
            raise UserError(f"EASE cannot invert its matrix with l2 {self.l2:g}. Raise l2.")
        for block in blocks(n, self.BLOCK):  # LAPACK fills the lower triangle only
            matrix[: block.start, block] = matrix[block, : block.start].T
            matrix[block, block] = (
                np.tril(matrix[block, block]) + np.tril(matrix[block, block], -1).T
            )
        matrix /= -matrix.diagonal().copy()
        np.fill_diagonal(matrix, 0)
        return Fit(self.weights_of(matrix, task.history), loss_table([]))

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The weighted history times B."""
        past = history.matrix(recency.weights(history)) if recency else history.seen
        return lambda users: past[users] @ weights["item_item"]
