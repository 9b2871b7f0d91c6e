"""The interface of a model."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.spec import Part
from popbias_pipeline.data.history import History
from popbias_pipeline.mining import Miner, Recency
from popbias_pipeline.objectives import Objective, Terms

Weights = dict[str, np.ndarray]  # float32 matrices
Scorer = Callable[[np.ndarray], np.ndarray]  # a block of users -> their scores of every item


class Task(NamedTuple):
    """What a model learns from."""

    history: History
    examples: Sequence[np.ndarray]
    miner: Miner
    objective: Objective
    seed: int


class Fit(NamedTuple):
    weights: Weights
    losses: pd.DataFrame


def loss_table(epochs: Sequence[Sequence[float]]) -> pd.DataFrame:
    table = pd.DataFrame(epochs, columns=Terms._fields, dtype=float)
    return table.assign(epoch=np.arange(1, len(table) + 1))[["epoch", *Terms._fields]]


class Model(Part):
    # Which of "mining", "objective" and "recency" it uses. A cell that gives another is refused.
    takes: ClassVar[Collection[str] | None] = None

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
    def scorer(self, weights: Weights, history: History, recency: Recency | None) -> Scorer:
        """The function that ranks. It needs no TensorFlow."""
