"""Our trainer beside Cornac's and implicit's, with 64 factors, in one run.

    uv run --group bench python benchmarks/speed.py ML_1M_FILE [--parts abcde]

Every timing is the median of three, taken in turns. Imports and the making of each library's
own data structure are left out for all alike, except in (d).
"""

import itertools
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import fold_of, in_turns, timed, watched_run
from peers import FACTORS, SYSTEMS, Cornac, Implicit, Ours
from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.evaluation.metrics import metrics_at
from popbias_pipeline.models import Pairwise
from popbias_pipeline.models.ranking import rank
from scale import sparse_log

PASSES = 32
STEPS = 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 48, 64
TARGET, VALIDATION_TARGET = 0.13, 0.115  # validation has less to learn from, and fewer to find


def throughput(history):
    """(a) Million triplets a second of one model, with compilation and new negatives throughout."""
    ours, cornac, implicit = Ours(history), Cornac(history), Implicit(history)
    ours.fit(1, 0.3, 0.01)  # imports
    jobs = {
        "ours": lambda: ours.fit(PASSES // 4, 0.3, 0.01),  # an epoch has four triplets a row
        "cornac": lambda: cornac.fit(PASSES),
        "implicit": lambda: implicit.fit(PASSES),
    }
    rates = PASSES * len(history.items) / 1e6 / in_turns(jobs)
    return pd.DataFrame({"rate": rates, "ratio": rates / rates[["cornac", "implicit"]].max()})


def ndcg(scorer, fold):
    history = fold.dataset
    lists = rank(lambda users: np.nan_to_num(scorer(users)), history, 10)
    return metrics_at(fold, lists.frame(history.user_ids, history.item_ids), 10)["ndcg"]


def climb(system, fold, target, settings, ladder):
    """The first number of steps that reaches the target, or None; and the best NDCG on the way."""
    best = 0
    for steps in ladder:
        best = max(best, ndcg(system.fit(steps, *settings), fold))
        if best >= target:
            return steps, best
    return None, best


def time_to_accuracy(fold, validation):
    """(b) Seconds to NDCG@10 0.13 on test. Rate and L2 are the quickest on validation."""
    found, jobs = {}, {}
    for name, kind in SYSTEMS.items():
        system, tried = kind(validation.dataset), {}
        ladder = [steps for steps in STEPS[1::2] if steps <= (8 if "ALS" in name else 32)]
        for settings in itertools.product(kind.rates[::-1], kind.l2s[::-1]):
            steps, best = climb(system, validation, VALIDATION_TARGET, settings, ladder)
            tried[settings] = steps or np.inf, -best
            ladder = [rung for rung in ladder if rung <= tried[settings][0]]
        settings, system = min(tried, key=tried.get), kind(fold.dataset)
        reached = tried[settings][0] < np.inf
        steps, best = climb(system, fold, TARGET, settings, STEPS if reached else STEPS[-3::2])
        found[name] = {"rate": settings[0], "l2": settings[1], "steps": steps, "ndcg": best}
        if steps:
            jobs[name] = lambda fit=system.fit, how=(steps, *settings): fit(*how)
    return pd.DataFrame(found).T.assign(seconds=in_turns(jobs))


def ranking(history):
    """(c) Seconds to list ten unseen items for every user."""
    users, cornac, implicit = np.arange(history.n_users), Cornac(history), Implicit(history)
    scorer, _, _ = Ours(history).fit(2, 0.3, 0.01), cornac.fit(8), implicit.fit(8)
    options = {"k": 10, "remove_seen": True, "train_set": cornac.data}
    jobs = {
        "ours": lambda: rank(scorer, history, 10),
        "cornac": lambda: [cornac.model.recommend(user, **options) for user in users],
        "implicit": lambda: implicit.model.recommend(users, implicit.data, N=10),
    }
    return in_turns(jobs)


def products():
    """(e) Seconds to rank 20,000 users of the made-up sparse log, and of the bare products."""
    history, rng = (
        Dataset.of(sparse_log().astype({"user_id": "str", "item_id": "str"})),
        np.random.default_rng(0),
    )
    user, item = (rng.standard_normal((n, FACTORS), np.float32) for n in history.seen.shape)
    scorer, users = (
        Pairwise().scorer({"user": user, "item": item}, history, None),
        np.arange(20_000),
    )

    def bare(size):
        for block in blocks(len(users), size):
            user[block] @ item.T

    jobs = {f"bare, {size} users at once": partial(bare, size) for size in (64, 512)}
    return in_turns(jobs | {"ours": lambda: rank(scorer, history, 10, users=users)})


def whole_run(file, history):
    """(d) The paper's eight cells, from process start to report, in Cornac fits of 32 passes."""
    cornac = Cornac(history)
    fits = [timed(cornac.fit, 32)[0] for _ in range(2)]
    seconds = watched_run(file, "--pipeline", "paper")
    fit = np.median([*fits, timed(cornac.fit, 32)[0]])
    return pd.Series({"run": seconds, "one Cornac fit": fit, "ratio": seconds / fit})


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--parts", default="abcde")
def main(file, parts):
    fold = fold_of(file)
    work = {
        "a": (throughput, fold.dataset),
        "b": (time_to_accuracy, fold, fold_of(file, "validation")),
        "c": (ranking, fold.dataset),
        "d": (whole_run, file, fold.dataset),
        "e": (products,),
    }
    for function, *args in (work[part] for part in parts):
        print(f"\n{function.__doc__}", flush=True)
        print(function(*args).to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main()
