"""Our sparse model beside implicit's ALS and nearest neighbours, each tuned on validation.

    uv run --group bench python benchmarks/sparse_model.py FILE [--test FILE] [-k 10]

With --test, rows have no order. Seconds run from the indexed rows in memory to every user's list,
on all cores, and are the median of three, taken in turns. Imports and compilation are left out.
"""

import warnings
from functools import partial
from itertools import product
from pathlib import Path

import click
import implicit
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from common import fold_of, in_turns, timed
from peers import Implicit
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.models import Counts, Ridge
from popbias_pipeline.models.auto import sparse_models
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.runtime.loader import load_settings

ALS_GRID = list(product((64, 192), (10, 60), (1, 10, 40)))  # factors, L2 and alpha
NEIGHBOURS = 20, 100, 400
# Smaller versions of our models, for the race to the peers' accuracy.
LIGHT = (
    Counts(lags=5, keep=50),
    Counts(lags=20, keep=100),
    Counts(order=0, keep=100),
    Ridge(reach="any", lags=30, l2=25, sources=50, keep=100),
    Ridge(reach="any", lags=100, l2=25, sources=50, keep=100),
    Ridge(reach="any", lags=100, l2=25, sources=100, keep=200),
)


def peer(create, history, k):
    data, users = Implicit(history).data, np.arange(history.n_users)
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = create()
        model.fit(data, show_progress=False)
        items, scores = model.recommend(users, data, N=k)
    return Lists(users, items, np.where(items >= 0, scores, -np.inf))


def als(factors, l2, alpha):
    create = implicit.als.AlternatingLeastSquares
    return partial(peer, partial(create, factors, l2, alpha, random_state=0, use_gpu=False))


def neighbours():
    kinds = implicit.nearest_neighbours
    for size in NEIGHBOURS:
        yield f"cosine, {size}", partial(peer, partial(kinds.CosineRecommender, size))
        for k1, b in product((1.2, 100), (0.4, 0.75)):
            yield (
                f"BM25, {size}, {k1}, {b}",
                partial(peer, partial(kinds.BM25Recommender, size, k1, b)),
            )


def ours(models, ordered):
    recencies = load_settings({}).cells["untreated"].recency.options(ordered)
    cells = [
        Cell(model=m, recency=r) for m in models if ordered or not m.needs_order for r in recencies
    ]
    return {cell.label: partial(lists_of, cell) for cell in cells}


def lists_of(cell, history, k):
    return Recommender.fit(cell, history, k).lists(k)


def scores(system, fold, k):
    seconds, lists = timed(system, fold.dataset, k)
    found = metric_values(fold, fold.match_indices(lists), k)
    return {"ndcg": found["ndcg"], "recall": found["recall"], "seconds": seconds}


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--test", type=Path)
@click.option("-k", default=10)
def main(file, test, k):
    warnings.simplefilter("ignore")
    data = {"test": test, "order": "random"} if test else {}
    validation, fold = (fold_of(file, split, **data) for split in ("validation", "test"))
    families = {
        "ALS": {f"factors {f}, l2 {l2}, alpha {a}": als(f, l2, a) for f, l2, a in ALS_GRID},
        "neighbours": dict(neighbours()),
        "ours": ours(sparse_models(not test), not test),
        "ours, quickest": ours([*sparse_models(not test), *LIGHT], not test),
    }
    chosen, best = {}, {}
    for name, systems in families.items():
        tried = pd.DataFrame({key: scores(run, validation, k) for key, run in systems.items()}).T
        best[name], chosen[name] = tried["ndcg"].max(), tried["ndcg"].idxmax()
    enough = tried[tried["ndcg"] >= max(best["ALS"], best["neighbours"])]
    chosen[name] = enough["seconds"].idxmin() if len(enough) else chosen[name]

    systems = {name: families[name][key] for name, key in chosen.items()}
    table = pd.DataFrame({name: scores(run, fold, k) for name, run in systems.items()}).T
    table["seconds"] = in_turns({n: partial(run, fold.dataset, k) for n, run in systems.items()})
    better = table.loc[["ALS", "neighbours"], "ndcg"].idxmax()
    table[f"times as fast as {better}"] = table["seconds"][better] / table["seconds"]
    print(table.assign(chosen=pd.Series(chosen)).round(4).to_string())


if __name__ == "__main__":
    main()
