"""Each library behind one call: `fit(steps, rate, l2)` returns a scorer of blocks of users."""

import cornac
import implicit
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import cores

FACTORS = 64


class Ours:
    rates, l2s = (0.05, 0.1, 0.2, 0.4), (0.01, 0.02)

    def __init__(self, history):
        self.history = history

    def fit(self, steps, rate, l2):
        model = {"kind": "pairwise", "factors": FACTORS, "epochs": steps, "learning_rate": rate}
        mining = {"kind": "uniform", "rounds": min(steps, 8)}
        cell = Cell.parse({"model": model | {"l2": l2, "start": "normal"}, "mining": mining})
        weights = cell.fit(self.history, list(cell.examples(self.history, 0)), 0).weights
        return cell.scorer(self.history, weights)


class Cornac:
    rates, l2s = (0.01, 0.03, 0.06, 0.12), (0.001, 0.01)

    def __init__(self, history):
        ids = [{n: n for n in range(size)} for size in history.seen.shape]
        rows = history.users.astype(int), history.items.astype(int), np.ones(len(history.users))
        self.data = cornac.data.Dataset(history.n_users, history.n_items, *ids, rows)
        assert self.data.matrix.nnz  # built here, outside the timings

    def fit(self, steps, rate=0.001, l2=0.01):
        # With no seed, Cornac uses every core.
        model = cornac.models.BPR(k=FACTORS, max_iter=steps, learning_rate=rate, lambda_reg=l2)
        self.model = model.fit(self.data)
        return lambda users: model.u_factors[users] @ model.i_factors.T + model.i_biases


class Implicit:
    rates, l2s = (0.01, 0.03, 0.1), (0.01,)

    def __init__(self, history):
        seen = history.seen
        self.data = sparse.csr_matrix(
            (seen.data, seen.indices.astype("i4"), seen.indptr.astype("i4"))
        )

    def create(self, steps, rate, l2):
        return implicit.bpr.BayesianPersonalizedRanking(
            FACTORS, rate, l2, iterations=steps, num_threads=cores(), use_gpu=False
        )

    def fit(self, steps, rate=0.01, l2=0.01):
        with threadpool_limits(1, "blas"):  # as implicit asks
            model = self.model = self.create(steps, rate, l2)
            model.fit(self.data, show_progress=False)
        return lambda users: model.user_factors[users] @ model.item_factors.T


class ImplicitAls(Implicit):
    rates, l2s = (None,), (1, 10, 30, 60)

    def create(self, steps, rate, l2):
        return implicit.als.AlternatingLeastSquares(
            FACTORS, l2, iterations=steps, num_threads=cores(), use_gpu=False
        )


SYSTEMS = {"ours": Ours, "cornac": Cornac, "implicit": Implicit, "implicit ALS": ImplicitAls}
