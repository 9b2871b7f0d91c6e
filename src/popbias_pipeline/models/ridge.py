"""A sparse ridge regression of each item on the items near it in histories.

Like Steck's sparse Markov random field (2019) it solves a small system for each item, and like
TALE (2025) it weights pairs by their order.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import in_threads
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Scorer, Task, Weights, loss_table
from popbias_pipeline.models.low_rank import SmoothedScorer, singular_vectors
from popbias_pipeline.models.sparse import (
    ITEMS_PER_BLOCK,
    SparseModel,
    pair_counts,
    rows_of,
    sparse_kernels,
    user_weights,
)

UNORDERED_USER_POWER = 0.3
UNORDERED_DIAGONAL = 2
UNORDERED_SOURCE_POWER = -0.1


class Ridge(SparseModel):
    """For each item j and its strongest `sources` N, solve `(G[N, N] + diag(d[N])) b = C[N, j]`.

    G counts pairs within `lags` places, weighted `decay ** lag`, and d is popularity plus `l2`.
    `reach` says what C counts: `far`, for long histories, the items well before j; `near`, those
    just before and, by half, just after; `any`, for logs with no order, all of them alike.
    """

    kind: str = "ridge"
    reach: Literal["far", "near", "any"] = "near"
    decay: float = Field(0.7, gt=0, lt=1)
    lags: int = Field(20, ge=1, le=1000)
    l2: float = Field(100, gt=0)
    sources: int = Field(200, ge=1, le=2000)
    keep: int = Field(500, ge=1)  # weights of one source, which bounds the cost of scoring
    low_rank: float = Field(0, ge=0)  # the weight of a smoother similarity
    rank: int = Field(512, ge=1, le=1024)
    ranges: ClassVar = {"decay": [0.5, 0.95], "l2": {"log": [10, 500]}}

    @property
    def needs_order(self) -> bool:
        """It does, unless `reach` is `any`."""
        return self.reach != "any"

    def system(self, history: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """G and C as weights by lag, and d."""
        lag = np.arange(1, self.lags + 1)
        fading = self.decay ** (lag - 1.0)
        none = 0 * lag
        if self.reach == "any":
            alike = np.array([none, none, none + 1])
            own = history.seen.T @ user_weights(history, UNORDERED_USER_POWER)
            return alike, alike, UNORDERED_DIAGONAL * own + self.l2
        targets = [lag * fading, none] if self.reach == "far" else [fading, fading / 2]
        gram = np.array([self.decay * fading, self.decay * fading, none])
        return gram, np.array([*targets, none]), history.popularity + self.l2

    def fit(self, task: Task) -> Fit:
        """Solve each item's system, and keep each source's strongest weights."""
        history = task.history
        gram, targets, diagonal = self.system(history)
        matrix = pair_counts(history, targets, UNORDERED_USER_POWER, self.sources, diagonal**-0.5)
        system = (
            rows_of(matrix),
            rows_of(pair_counts(history, gram, UNORDERED_USER_POWER)),
            diagonal.astype(np.float32),
        )

        def solve(block: slice) -> None:
            sparse_kernels.solve_ridge(block.start, block.stop, *system)

        in_threads(solve, history.n_items, ITEMS_PER_BLOCK, "block of items")
        if self.reach == "any":
            matrix.data *= (history.popularity**UNORDERED_SOURCE_POWER)[matrix.indices]
        by_source = matrix.T.tocsr()
        sparse_kernels.strongest(rows_of(by_source), self.keep)
        by_source.eliminate_zeros()
        weights = self.weights_of(by_source, history)
        if self.low_rank:
            weights["item"] = singular_vectors(history, self.rank, task.seed)
        return Fit(weights, loss_table([]))

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The sparse scorer, with the low-rank term if it has one."""
        plain = self.sparse_scorer(weights, history, recency)
        return SmoothedScorer(plain, weights["item"], self.low_rank) if self.low_rank else plain
