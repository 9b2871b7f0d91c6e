"""Audit implicit's BPR, with its defaults and 64 factors, on our split of a log.

python scripts/implicit_bpr.py FILE
"""

import sys

import numpy as np
import pandas as pd
from implicit.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix

from popbias_pipeline import audit, split

train, test = split(sys.argv[1])
(users, user_ids), (items, item_ids) = (
    pd.factorize(train[name]) for name in ("user_id", "item_id")
)
matrix = csr_matrix((np.ones(len(train)), (users, items)))
model = BayesianPersonalizedRanking(factors=64, random_state=0, num_threads=1)
model.fit(matrix, show_progress=False)
found, scores = model.recommend(np.arange(len(user_ids)), matrix, N=10)
lists = {
    "user_id": user_ids.repeat(10),
    "item_id": item_ids[found.ravel()],
    "score": scores.ravel(),
}
print(audit(train, test, {"implicit_bpr": pd.DataFrame(lists)}))
