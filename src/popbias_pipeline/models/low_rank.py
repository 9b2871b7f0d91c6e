"""A low-rank similarity of items, as in GF-CF (Shen et al., 2021)."""

from itertools import pairwise

import numpy as np

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models.sparse import SparseScorer, band_columns, ranking_kernels, user_weights

SPARE_VECTORS = 16
ITERATIONS = 6
SOURCE_POWER = -0.3
TARGET_POWER = 0.5
CANDIDATES = 100  # of each band


def singular_vectors(history: Dataset, rank: int, seed: int) -> np.ndarray:
    """The top right ones of the interactions, scaled by both degrees ** -0.5."""
    scale = user_weights(history, 0.5)[history.users] * history.popularity[history.items] ** -0.5
    matrix = history.matrix(scale.astype(np.float32))
    rng = np.random.default_rng(seed)
    basis = rng.standard_normal((history.n_items, rank + SPARE_VECTORS), np.float32)
    for _ in range(ITERATIONS):
        basis = matrix.T @ (matrix @ basis)
        sizes, directions = np.linalg.eigh((basis.T @ basis).astype(float))
        real = sizes > sizes[-1] * 1e-6  # a small log may have a lower rank than was asked for
        basis = basis @ (directions[:, real] * sizes[real] ** -0.5).astype(np.float32)
    users = matrix @ basis
    return basis @ np.linalg.eigh(users.T @ users)[1][:, -rank:]


class SmoothedScorer:
    """Adds `weight` times an item's mean similarity to the history, to a sparse model's scores.

    `best` re-scores only that model's candidates, so that it never scores the catalog.
    """

    def __init__(self, plain: SparseScorer, vectors: np.ndarray, weight: float) -> None:
        history = plain.history
        totals = np.bincount(history.users, plain.shares)[history.users]
        of_source = weight * history.popularity[history.items] ** SOURCE_POWER
        self.past = history.matrix((plain.shares / totals * of_source).astype(np.float32))
        self.plain = plain
        self.vectors = vectors
        self.popularity = history.popularity

    def __call__(self, users: np.ndarray) -> np.ndarray:
        """These users' scores of every item."""
        products = self.past[users] @ self.vectors @ self.vectors.T
        return self.plain(users) + products * self.popularity.astype(np.float32) ** TARGET_POWER

    def best(self, users: np.ndarray, edges: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best k of each band, among the sparse model's best of it."""
        depth = max(k, CANDIDATES)
        items, scores = self.plain.best(users, edges, depth)
        products = ranking_kernels.row_products(
            self.past[users] @ self.vectors, self.vectors, items
        )
        scores += products * self.popularity[items] ** TARGET_POWER
        bands = []
        for low, high in pairwise(band_columns(edges, depth)):
            band = items[:, low:high].copy(), scores[:, low:high].copy()
            ranking_kernels.sort_rows(*band)
            bands.append([part[:, :k] for part in band])
        items, scores = map(np.hstack, zip(*bands, strict=True))
        return items, scores
