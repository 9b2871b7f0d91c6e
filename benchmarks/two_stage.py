"""The two-stage model's speed beside XGBoost's bare prediction, and its memory for item text.

    uv run --group bench python benchmarks/two_stage.py FILE [--titles 500000]

A request re-scores and treats 200 candidates, with the user's history as item ids. The peer is
XGBoost's quickest call, `inplace_predict`, on 200 rows of signals that are already made.
A batch's three parts are each timed on one core.
"""

import resource
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import fold_of, in_turns, timed
from popbias_pipeline import fit, fit_repair
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.items import no_items
from popbias_pipeline.models.two_stage import text, trees
from popbias_pipeline.models.two_stage.scorer import USERS_PER_BLOCK, ChanceScorer
from popbias_pipeline.models.two_stage.signals import SIGNALS
from serving import REQUESTS, each


def speed(file):
    dataset = fold_of(file).dataset
    train = dataset.train
    candidates = fit(train, {"model": "counts"}).recommend(dataset.user_ids[:2000], k=200)
    repair = fit_repair(train, candidates, "power", rescore=True)
    model = repair.model.rescore
    examples = Cell(model=model).labelled(dataset, 0).to_numpy()
    shape = model.trees, model.depth, model.learning_rate
    booster, _ = trees.boost(examples[:, :-2], examples[:, -2] > 0, [*SIGNALS.values()], *shape, 0)

    histories = train.groupby("user_id")["item_id"].agg(list)
    requests = [
        (rows["item_id"].tolist(), rows["score"].to_numpy(), histories[user])
        for user, rows in list(candidates.groupby("user_id"))[:REQUESTS]
    ]
    scorer = ChanceScorer(repair.weights, dataset)
    users = np.arange(min(dataset.n_users, 5000))
    parts = [users[block] for block in blocks(len(users), USERS_PER_BLOCK)]
    signals = [scorer.describe(part)[2].copy() for part in parts]
    rows = np.concatenate(signals)
    bare = [(rows[200 * at : 200 * (at + 1)],) for at in range(REQUESTS)]
    one = {"XGBoost": each(booster.inplace_predict, bare), "request": each(repair.apply, requests)}
    batch = {
        "XGBoost": lambda: booster.inplace_predict(rows),
        "our trees": lambda: [trees.log_odds(repair.weights, part) for part in signals],
        "candidates and signals": lambda: [len(scorer.describe(part)) for part in parts],
    }
    for title, jobs in ((f"{REQUESTS} requests", one), (f"{len(rows):,} rows", batch)):
        seconds = in_turns(jobs)
        table = pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds.iloc[0]})
        print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def neighbours(count):
    """Made-up titles of eight words, whose frequencies follow Zipf's law. A tenth are new items."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, 100_001)
    words = rng.choice(len(chances), (count, 8), p=chances / chances.sum())
    ids = pd.Series(np.arange(count)).astype("str")
    titles = pd.Series([" ".join(f"w{word}" for word in title) for title in words.tolist()])
    stats = pd.DataFrame({"item_id": ids[: count * 9 // 10], "popularity": 1, "group": "tail"})
    table = pd.concat([no_items(), pd.DataFrame({"item_id": ids, "text": titles})])
    seconds, found = timed(text.neighbours, Catalog.of(stats, table).with_new_items)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\n{count:,} titles: {found.nnz:,} neighbours in {seconds:.0f} s, within {peak:.1f} GB")


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--titles", default=500_000)
def main(file, titles):
    speed(file)
    if titles:
        neighbours(titles)


if __name__ == "__main__":
    main()
