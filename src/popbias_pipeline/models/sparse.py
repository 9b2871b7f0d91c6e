"""What the sparse item-to-item models share: counts of pairs, and scores `history @ B`."""

import functools
from typing import ClassVar

import numpy as np
from scipy import sparse

from popbias_pipeline.core.blocks import in_threads
from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Scorer, Weights
from popbias_pipeline.models.item_to_item import ItemToItem

# numba takes half a second to import
sparse_kernels = Lazy("popbias_pipeline.models.sparse_kernels")
ranking_kernels = Lazy("popbias_pipeline.models.ranking_kernels")

ITEMS_PER_BLOCK = 512
PRIOR = 1e-6  # of the most popular item: it orders the items that a history does not reach
FORGOTTEN = 1e-3  # of the latest interaction's weight


def rows_of(matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """In the one set of types that the kernels are compiled for."""
    arrays = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
    return tuple(np.require(array, kind, ["C", "W"]) for array, kind in arrays)


def band_columns(edges: np.ndarray, k: int) -> np.ndarray:
    """Where each band's best k begin and end, in a row of them all."""
    return _band_columns(tuple(edges.tolist()), k)


@functools.lru_cache  # every request asks for the same, three times
def _band_columns(edges: tuple[int, ...], k: int) -> np.ndarray:
    return np.cumsum([0, *np.minimum(np.diff(edges), k)])


def user_weights(history: Dataset, power: float) -> np.ndarray:
    """A pair in a long history says less: it weighs `rows ** -power`."""
    return np.maximum(np.diff(history.starts), 1).astype(np.float32) ** -power


def pair_counts(
    history: Dataset,
    by_lag: np.ndarray,
    power: float,
    keep: int | None = None,
    scale: np.ndarray | None = None,
) -> sparse.csr_array:
    """Row i has the items near i in the histories: the `keep` highest under `scale`, or else all
    that are more popular.

    The rows of `by_lag` weight an item that many places before i, after i, and on either side
    times the user's weight under `power`.
    Its width bounds the pairs that one row of a long history makes.
    """
    n = history.n_items
    spots = history.starts[1:][history.users] - 1 - history.age
    ordered = np.empty_like(history.items)
    ordered[spots] = history.items
    by_item = history.matrix(spots).tocsc()
    places = by_item.indptr.astype(np.int64), by_item.data, by_item.indices.astype(np.int32)
    sequence = history.starts, ordered, user_weights(history, power)
    room = np.minimum(2 * by_lag.shape[1] * history.popularity, keep or np.arange(n))
    scale = np.ones(n, np.float32) if scale is None else scale.astype(np.float32)

    def count(block: slice) -> tuple[np.ndarray, ...]:
        options = by_lag.astype(np.float32), scale, keep is None
        return sparse_kernels.count_pairs(block.start, room[block], places, sequence, *options)

    parts = in_threads(count, n, ITEMS_PER_BLOCK, "block of items")
    sizes, items, counts = map(np.concatenate, zip(*parts, strict=True))
    starts = np.concatenate([[0], np.cumsum(sizes)])
    starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((counts, items, starts), (n, n))


class SparseScorer:
    """`shares` weights each interaction of the history, and `prior` an item's popularity."""

    def __init__(
        self, history: Dataset, shares: np.ndarray, weights: sparse.csr_array, prior: float
    ) -> None:
        self.history = history
        self.shares = shares
        self.weights = weights
        self.prior = np.float32(prior)

    def __call__(self, users: np.ndarray) -> np.ndarray:
        """These users' scores of every item."""
        sums = (self.history.matrix(self.shares)[users] @ self.weights).toarray()
        return sums + self.prior * self.history.catalog.relative_popularity

    def best(self, users: np.ndarray, edges: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best k of each band, from the items that a history reaches."""
        history = self.history
        weights = self.weights
        columns = band_columns(edges, k)
        items = np.empty((len(users), columns[-1]), np.int32)
        scores = np.empty(items.shape, np.float32)
        past = history.starts, history.items, self.shares
        rows = weights.indptr, weights.indices, weights.data
        options = (
            not history.repeatable,
            history.request.unavailable,
            self.prior,
            history.catalog.relative_popularity,
            edges,
            columns,
        )
        ranking_kernels.best_items(users.astype(np.int64), past, rows, *options, items, scores)
        return items, scores


class SparseModel(ItemToItem):
    """An item-to-item model whose B is sparse."""

    prior: ClassVar[float] = PRIOR

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The weighted history times B."""
        return self.sparse_scorer(weights, history, recency)

    def sparse_scorer(
        self, weights: Weights, history: Dataset, recency: Recency | None
    ) -> SparseScorer:
        """The same, with its own type. It skips what recency has all but forgotten."""
        shares = recency.weights(history) if recency else np.ones(len(history.items), np.float32)
        shares[shares <= FORGOTTEN] = 0
        return SparseScorer(history, shares, weights["item_item"], self.prior)
