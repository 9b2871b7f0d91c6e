"""Most-popular as a model, for logs whose histories tell nothing more."""

from typing import ClassVar

from scipy import sparse

from popbias_pipeline.models.base import Fit, Task, loss_table
from popbias_pipeline.models.sparse import SparseModel


class Popular(SparseModel):
    kind: str = "most_popular"
    takes: ClassVar = ()
    prior: ClassVar[float] = 1

    def fit(self, task: Task) -> Fit:
        n = task.history.n_items
        return Fit({"item_item": sparse.csr_array((n, n), dtype="f4")}, loss_table([]))
