"""What every miner shares: rounds of rows `(user, observed, unobserved 1..t)`."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.spec import Part
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining.recency import Recency

log = logging.getLogger(__name__)

Sampler = Callable[[np.ndarray, np.random.Generator], np.ndarray]
ROWS_PER_BLOCK = 4096  # keeps a block's arrays in the processor's cache


class Miner(Part):
    """A way to draw `negatives` unobserved items for each observed pair, in each of `rounds`.

    A round has each observed pair once or, with `users: uniform`, as many pairs of users who are
    drawn with equal chances, however long their histories are.
    """

    users: Literal["by_rows", "uniform"] = "by_rows"
    negatives: int = Field(4, ge=1, le=256)
    rounds: int = Field(8, ge=1, le=1000)
    replicates: ClassVar[bool] = False  # whether a point-wise model weights the observed pair t

    @abstractmethod
    def sampler(self, history: Dataset) -> Sampler:
        """A function from positions in `history` to `negatives` unobserved items for each."""


class Examples(Sequence[np.ndarray]):
    """Shuffled rounds of int32 rows. Each is mined when asked for, so one is in memory at once."""

    def __init__(self, history: Dataset, miner: Miner, recency: Recency | None, seed: int) -> None:
        self._history = history
        self._miner = miner
        self._recency = recency
        self._seed = seed
        has_unobserved = np.diff(history.starts) < history.n_items
        self._rows = np.flatnonzero(has_unobserved[history.users])
        if not len(self._rows):
            raise UserError("Every user has every item, so there is nothing to recommend.")
        if not has_unobserved.all():
            log.info("%d users have every item and give no examples", (~has_unobserved).sum())
        self._weights = recency.weights(history)[self._rows].astype(float) if recency else None
        if miner.users == "uniform":
            users = history.users[self._rows]
            weights = np.ones(len(users)) if self._weights is None else self._weights
            self._weights = weights / np.bincount(users, weights)[users]
        with miner.blamed():
            self._sample = miner.sampler(history)

    def __reduce__(self) -> Any:
        return Examples, (self._history, self._miner, self._recency, self._seed)

    def __len__(self) -> int:
        return self._miner.rounds

    def __getitem__(self, index: Any) -> Any:
        rng = np.random.default_rng([self._seed, range(len(self))[index]])
        rows = self._rows
        if self._weights is not None:
            rows = rows.repeat(rng.multinomial(len(rows), self._weights / self._weights.sum()))
        examples = np.empty((len(rows), 2 + self._miner.negatives), np.int32)
        examples[:, 0] = self._history.users[rows]
        examples[:, 1] = self._history.items[rows]
        with self._miner.blamed():
            for block in blocks(len(rows), ROWS_PER_BLOCK):
                examples[block, 2:] = self._sample(rows[block], rng)
            if examples.min() < 0 or examples[:, 2:].max() >= self._history.n_items:
                raise ValueError("its sampler must give items from 0 to history.n_items - 1")
        return examples.take(rng.permutation(len(rows)), axis=0)
