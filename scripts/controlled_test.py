"""Does reg add to sam? None, sam, reg and sam+reg on one model, with all else equal.

    python scripts/controlled_test.py FILE [--model '{kind: pairwise, ...}'] [--seeds 3]

`--model` may also name a cell, such as pointwise_baseline. Repeat `--reading` with `--penalty` to
try several readings of reg against the same none and sam.

Treatments cost different amounts of accuracy, so each is also judged at sam's NDCG. It is moved
there by one parameter: standardised scores less gamma times log popularity, with gamma of either
sign. Nothing is chosen here, so scores are on the test split.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
import yaml
from scipy.special import stdtrit

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest
from popbias_pipeline.models.ranking import rank
from popbias_pipeline.rerankers.base import best_by
from popbias_pipeline.rerankers.exposure import standardised
from popbias_pipeline.runtime.loader import load_settings

LAMBDAS = 0.05, 0.2, 0.5
GAMMAS = np.arange(-10, 31) / 20
SHOWN = ["ndcg", "ieo", "opportunity_gap"]


def treatments(readings):
    yield from {"none": {}, "sam": {"mining": "sam"}}.items()
    for reading, penalty in readings:
        for name, mining in {"reg": "uniform", "sam+reg": "sam"}.items():
            for weight in LAMBDAS:
                reg = {"kind": "reg", "weight": weight, "reading": reading, "penalty": penalty}
                yield (
                    f"{name}, {reading}, {penalty}, {weight}",
                    {"mining": mining, "objective": reg},
                )


def curve(cell, fold, seed):
    history = fold.dataset
    weights = cell.fit(history, list(cell.examples(history, seed)), seed).weights
    lists = rank(
        cell.scorer(history, weights), history, 20, banded=True, users=fold.known_test_users
    )
    scores, logs = standardised(lists.scores), np.log(history.popularity[lists.items])
    shown = (fold.match_indices(best_by(lists, scores - gamma * logs, 10)) for gamma in GAMMAS)
    return pd.DataFrame([metric_values(fold, top, 10) for top in shown], GAMMAS)[SHOWN]


def at_ndcg(points, ndcg):
    """On the fair side of the curve's peak. NaN where it never gets that accurate."""
    side = points.loc[points["ndcg"].idxmax() :].sort_values("ndcg")
    return side[SHOWN[1:]].apply(
        lambda column: np.interp(ndcg, side["ndcg"], column, np.nan, np.nan)
    )


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--model", type=yaml.safe_load, default="pairwise_baseline")
@click.option("--seeds", default=3)
@click.option("--reading", multiple=True, default=["score"])
@click.option("--penalty", multiple=True, default=["abs"])
def main(file, model, seeds, reading, penalty):
    if len(reading) != len(penalty):
        raise click.UsageError("Give one --penalty for each --reading.")
    readings = zip(reading, penalty, strict=True)
    train, test = hold_out(ingest(DataSettings(path=file)).rows, SplitSettings())[:2]
    fold = Fold(Dataset.of(train), test)
    named = load_settings({}).cells
    if isinstance(model, str) and model in named:
        model = named[model].model
    cells = {name: Cell.parse({"model": model} | parts) for name, parts in treatments(readings)}
    with executor(cores()) as pool:
        tasks = {
            (name, seed): pool.submit(as_task, name, curve, cell, fold, seed)
            for name, cell in cells.items()
            for seed in range(seeds)
        }
        curves = {key: task.result() for key, task in tasks.items()}
    rows = []
    for (name, seed), points in curves.items():
        sam = curves["sam", seed].loc[0.0]
        over_sam = (at_ndcg(points, sam["ndcg"]) - sam[SHOWN[1:]]).add_suffix(
            " over sam, at its ndcg"
        )
        rows.append(pd.concat([points.loc[0.0], over_sam]).rename(name))
    groups = pd.DataFrame(rows).groupby(level=0, sort=False)
    margins = stdtrit(seeds - 1, 0.975) * groups.sem()
    print((groups.mean().map("{:.3f}".format) + margins.map(" ± {:.3f}".format)).to_string())


if __name__ == "__main__":
    main()
