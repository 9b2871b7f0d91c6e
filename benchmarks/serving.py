"""One request at a time, on made-up logs of 50,000 and 500,000 items.

    uv run --group bench python benchmarks/serving.py

A saved repair, on 200 candidates, stands beside a bare look-up of their ids and a NumPy sort. A
basket, on the sparse model, stands beside implicit's ALS with 64 factors. Times are the mean
microseconds of 300 different requests: the median of three rounds, taken in turns.
"""

import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from common import in_turns
from peers import ImplicitAls
from popbias_pipeline import fit_repair, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.recommender import Recommender
from scale import wide_log

REQUESTS = 300


def each(serve, requests):
    serve(*requests[0])
    return lambda: [serve(*request) for request in requests]


def repairs(train, history, cell, weights):
    users = np.arange(min(5000, history.n_users))
    candidates = cell.rank(history, weights, 200, users).frame(history.user_ids, history.item_ids)
    own = [rows for _, rows in candidates.groupby("user_id")][:REQUESTS]
    requests = [(rows["item_id"].tolist(), rows["score"].to_numpy()) for rows in own]
    places = {item: place for place, item in enumerate(history.item_ids)}

    def bare(items, scores):
        return np.array([places[item] for item in items])[np.argsort(-scores)[:10]]

    jobs = {"bare sort": each(bare, requests)}
    for kind in ("power", "exposure"):
        repair = fit_repair(train, candidates, {"kind": kind, "power": 0.2})
        jobs[f"repair, {kind}"] = each(repair.apply, requests)
    return in_turns(jobs)


def baskets(train, history, cell, weights):
    users = range(min(REQUESTS, history.n_users))
    requests = [
        (train["item_id"][history.starts[u] : history.starts[u + 1]].tolist(),) for u in users
    ]
    als = ImplicitAls(history)
    als.fit(2, None, 10)

    def theirs(user, row):
        return als.model.recommend(user, row, N=10, recalculate_user=True)

    jobs = {"implicit": each(theirs, [(user, als.data[user]) for user in users])}
    for kind in (None, "power", "exposure"):
        treated = Cell.parse(cell.model_dump() | {"reranker": kind})
        recommender = Recommender(treated, history, weights, np.zeros(history.n_items, "f4"))
        jobs[f"basket, {kind or 'untreated'}"] = each(recommender.recommend_for, requests)
    with threadpool_limits(1, "blas"):  # as implicit asks
        return in_turns(jobs)


def main(sizes=(500_000, 5_000_000)):
    warnings.simplefilter("ignore")
    for rows in sizes:
        train, _ = split(
            wide_log(rows), settings={"split.score_on": "nothing", "data.time_format": "s"}
        )
        history = Dataset.of(train)
        cell = Cell.parse({"model": "ridge", "recency": {"half_life": 2, "floor": 0.01}})
        fitted = history, cell, cell.fit(history, [], 0).weights
        print(f"\n{history.n_items:,} items")
        for seconds in (repairs(train, *fitted), baskets(train, *fitted)):
            table = {"microseconds": seconds / REQUESTS * 1e6, "ratio": seconds / seconds.iloc[0]}
            print(pd.DataFrame(table).round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
