"""Stands for a shop's own model: alternating least squares, from the `implicit` library.

python examples/als.py shop/train.parquet als.parquet
"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

CANDIDATES = 200  # for each customer; a repair can only promote what it is given


def candidates_of(rows):
    pairs = rows.drop_duplicates(["user_id", "item_id"])
    users, user_ids = pd.factorize(pairs["user_id"])
    items, item_ids = pd.factorize(pairs["item_id"])
    bought = csr_matrix((np.ones(len(pairs)), (users, items)))
    n = min(CANDIDATES, len(item_ids) // 2)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=32, regularization=10, alpha=5, random_state=0)
        model.fit(bought, show_progress=False)
        everyone = np.arange(len(user_ids))
        found, scores = model.recommend(everyone, bought, N=n, filter_already_liked_items=False)
    columns = {"user_id": user_ids.repeat(n), "item_id": item_ids[found.ravel()]}
    return pd.DataFrame(columns | {"score": scores.ravel()})


if __name__ == "__main__":
    train, out = sys.argv[1:]
    candidates_of(pd.read_parquet(train)).to_parquet(out)
