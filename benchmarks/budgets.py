"""How often `recommended` overspends its budget on test, and how much of the budget it uses.

    uv run --group bench python benchmarks/budgets.py FOLDER [SEEDS]

FOLDER holds the public logs of LOGS. A seed draws its own sample of a log's users, of at most
MOST_ROWS rows, and seeds the split and the training. The loss is that of NDCG against `untreated`,
or that of revenue where a log has prices and it is the larger. Bias is left where the treated
lists' opportunity Gini is over twice what chance alone would give.
"""

import logging
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from popbias_pipeline import fit, split
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.evaluation.metrics import metrics_at
from popbias_pipeline.evaluation.opportunity import gini_by_chance
from popbias_pipeline.recommender import Recommender

BUDGET = 0.1
MOST_ROWS = 250_000
MOST_OF_USERS = 0.8
BY_DATE = {"split.by": "global", "evaluation.users": "known"}
LOGS = {
    "ml-1m.parquet": {},
    "ml-latest-small.parquet": {},
    "movietweetings-100k/ratings.dat": {},
    "coco-10core-last40pct.parquet": {},
    "amazon-games-longtail.parquet": {},
    "amazon-beauty-longtail.parquet": {},
    "amazon-beauty-5core-timed.parquet": BY_DATE,
    "online-retail-full.parquet": BY_DATE | {"data.repeats": "keep"},
    "kuairand-standard-2weeks.parquet": {},
    "kuairec-small-positives.parquet": {"data.order": "random"},
    "gowalla-train.parquet": {"data.order": "random"},
}


def sample_of(path, seed):
    if path.suffix == ".dat":
        names = ["user_id", "item_id", "rating", "timestamp"]
        rows = pd.read_csv(path, sep="::", names=names, dtype={"item_id": str}, engine="python")
    else:
        rows = pd.read_parquet(path).dropna(subset="user_id")
    if "quantity" in rows:
        rows = rows[rows["quantity"] > 0]
    users, ids = pd.factorize(rows["user_id"])
    share = min(MOST_ROWS / len(rows), MOST_OF_USERS)
    return rows[(np.random.default_rng(seed).random(len(ids)) < share)[users]]


def measured(path, name, seed):
    logging.disable(logging.WARNING)
    settings = LOGS[name] | {"seeds": [seed], "split.seed": seed}
    rows = sample_of(path, seed)
    train, test = split(rows, settings={k: v for k, v in settings.items() if k != "seeds"})
    treated = fit(train, "recommended", settings=settings)
    untreated = Recommender(treated.cell.trained, treated.dataset, treated.weights, treated.prices)
    fold = Fold(treated.dataset, test)
    before, after = (metrics_at(fold, own.recommend(), 10) for own in (untreated, treated))
    hits = after["precision"] * 10 * test["user_id"].nunique()
    row = {
        "log": name,
        "seed": seed,
        "strength": treated.cell.reranker.strength,
        "loss": max(1 - after[m] / before[m] for m in ("ndcg", "revenue") if m in after),
        "gini_before": before["opportunity_gini"],
        "gini": after["opportunity_gini"],
        "by_chance": gini_by_chance(hits),
    }
    print(*(f"{value:.3f}" if isinstance(value, float) else value for value in row.values()))
    sys.stdout.flush()
    return row


def main(folder, seeds=4):
    jobs = [(Path(folder, name), name, seed) for seed in range(int(seeds)) for name in LOGS]
    with ProcessPoolExecutor(cores()) as pool:
        table = pd.DataFrame(pool.map(measured, *zip(*jobs, strict=True)))
    print(table.drop(columns="seed").groupby("log", sort=False).mean().round(3).to_string())
    has_bias = table["gini"] > 2 * table["by_chance"]
    print(f"Overspent in {(table['loss'] > BUDGET).sum()} of {len(table)}")
    for words, rows in {"with bias left": table[has_bias], "in all": table}.items():
        print(f"Used, over the {len(rows)} {words}: {rows['loss'].mean() / BUDGET:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
