"""The interface of a model."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from popbias_pipeline.core.spec import Part
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining import Miner, Recency
from popbias_pipeline.objectives import Objective, Terms
from popbias_pipeline.objectives.base import Scorer

Weights = dict[str, Any]  # float32 matrices: NumPy's, or SciPy's sparse CSR arrays


class Shortlister(Protocol):
    """A scorer that can also find its best items without scoring the catalog."""

    def best(self, users: np.ndarray, edges: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Items and scores, a row a user: in any order, the best k between each two `edges`.

        It leaves out the user's items in `history.excluded`. Minus infinity fills any gap.
        """


class Task(NamedTuple):
    """What a model learns from."""

    history: Dataset
    examples: Sequence[np.ndarray]
    miner: Miner
    objective: Objective
    seed: int


class Fit(NamedTuple):
    """What training gives: matrices by name, and the loss terms of each epoch."""

    weights: Weights
    losses: pd.DataFrame


def loss_table(epochs: Sequence[Sequence[float]]) -> pd.DataFrame:
    """A row an epoch, from each epoch's terms. A model with no epochs gives none."""
    table = pd.DataFrame(epochs, columns=Terms._fields, dtype=float)
    return table.assign(epoch=np.arange(1, len(table) + 1))[["epoch", *Terms._fields]]


class Model(Part):
    """A source of scores: how it is trained, and how it scores items afterwards."""

    # Which of "mining", "objective" and "recency" it uses. A cell that gives another is refused.
    takes: ClassVar[Collection[str] | None] = None
    # Whether its scorer needs only a user's items, and so can serve one whom training never saw.
    serves_baskets: ClassVar[bool] = False

    @property
    def scores_new_items(self) -> bool:
        """Whether it scores items with no interaction too, and so gets a catalog that has them."""
        return self.gives_chances

    @property
    def gives_chances(self) -> bool:
        """Whether a score is the chance of a hit."""
        return False

    @property
    def needs_order(self) -> bool:
        """Whether it learns from the order of a history."""
        return False

    def with_repeat(self, repeat: float) -> "Model":
        """This model, aimed so strongly at re-orders, if it can be and is not already."""
        return self

    def for_catalog(self, n_items: int) -> "Model":
        """The model to use on this many items. It raises where there is none."""
        return self

    def refusal(self, miner: Miner, objective: Objective) -> str | None:
        """Why it does not combine with this miner or objective, though it takes others."""
        return None

    @abstractmethod
    def fit(self, task: Task) -> Fit:
        """Learn the weights."""

    @abstractmethod
    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The function that ranks. It needs no TensorFlow."""
