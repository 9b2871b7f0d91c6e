"""Another system, as a source of candidates."""

from typing import ClassVar, Literal

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights, loss_table


class External(Model):
    """The model of a repair. It learns nothing: its scored candidates come with each request."""

    kind: str = "external"
    best: Literal["highest", "lowest"] = "highest"  # of the scores

    takes: ClassVar = ()

    def fit(self, task: Task) -> Fit:
        """There are no weights."""
        return Fit({}, loss_table([]))

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """Only the other system can score its items."""
        raise UserError("A repair has no model of its own. Give it candidates, as `apply` takes.")
