"""Most-popular as a model, for logs whose histories tell nothing more."""

from typing import ClassVar

from scipy import sparse

from popbias_pipeline.models.base import Fit, Task, loss_table
from popbias_pipeline.models.sparse import SparseModel


class Popular(SparseModel):
    """A sparse model with no weights, so that its prior of popularity alone ranks."""

    kind: str = "most_popular"
    takes: ClassVar = ()
    prior: ClassVar[float] = 1

    def fit(self, task: Task) -> Fit:
        """An empty matrix, but for the diagonal that `repeat` asks for."""
        empty = sparse.csr_array((task.history.n_items,) * 2, dtype="f4")
        return Fit(self.weights_of(empty, task.history), loss_table([]))
