"""A low-rank similarity of items, as in GF-CF (Shen et al., 2021)."""

import numpy as np
from scipy import sparse

from popbias_pipeline.data.history import History
from popbias_pipeline.models.sparse import kernels, rows_of, user_weights

SPARE_VECTORS = 16
ITERATIONS = 6
SOURCE_POWER, TARGET_POWER = -0.5, 0.2


def singular_vectors(history: History, rank: int, seed: int) -> np.ndarray:
    """The top right ones of the interactions, scaled by both degrees ** -0.5."""
    scale = user_weights(history, 0.5)[history.users] * history.popularity[history.items] ** -0.5
    matrix, rng = history.matrix(scale.astype(np.float32)), np.random.default_rng(seed)
    basis = rng.standard_normal((history.n_items, rank + SPARE_VECTORS), np.float32)
    for _ in range(ITERATIONS):
        basis = matrix.T @ (matrix @ basis)
        sizes, directions = np.linalg.eigh((basis.T @ basis).astype(float))
        real = sizes > sizes[-1] * 1e-6  # a small log may have a lower rank than was asked for
        basis = basis @ (directions[:, real] * sizes[real] ** -0.5).astype(np.float32)
    users = matrix @ basis
    return basis @ np.linalg.eigh(users.T @ users)[1][:, -rank:]


def similarities(pairs: sparse.csr_array, history: History, rank: int, seed: int) -> np.ndarray:
    """One for each entry of `pairs`, so that scoring costs no more than it did."""
    dots = kernels.row_products(rows_of(pairs), singular_vectors(history, rank, seed))
    sources = (history.popularity**SOURCE_POWER).repeat(np.diff(pairs.indptr))
    return dots * sources * (history.popularity**TARGET_POWER)[pairs.indices]
