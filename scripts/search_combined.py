"""Choose `recommended`, one setting for all data, on the validation splits of several logs.

    python scripts/search_combined.py FILE... --out DIR --least-ieo 0.35

The bundled sample always takes part. A setting must be as accurate as `pairwise_baseline` on every
log, and reach `--least-ieo` on the first. The winner has the highest geometric mean of NDCG x IEO.
"""

import itertools
from pathlib import Path

import click
import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.workers import as_task, cores, executor
from popbias_pipeline.data.history import History
from popbias_pipeline.data.ingest import ingest
from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.data.split import SplitSettings, split
from popbias_pipeline.evaluation.metrics import metrics_at
from popbias_pipeline.evaluation.truth import Truth
from popbias_pipeline.rerankers import ExposureCalibration
from popbias_pipeline.runtime.config import load_settings

L2 = 200, 700
RECENCY = (2, 0.01), (3, 0.02), (10, 0.03)  # half-life and floor
EXPOSURE = (1, 1), (0.9, 1), (0.8, 1), (1, 0.7), (0.8, 0.7)  # beta and strength
SETTINGS = ["l2", "half_life", "floor", "beta", "strength"]


def search(data):
    train, validation = split(ingest(data).rows, SplitSettings(score_on="validation"))
    history, rows = History.of(train), []
    truth = Truth(history, validation)

    def scores(lists):
        return metrics_at(truth, lists.frame(history.user_ids, history.item_ids), 10)

    baseline = scores(load_settings({}).cells["pairwise_baseline"].run(history, 10))["ndcg"]
    weights = {}
    for l2, (half_life, floor) in itertools.product(L2, RECENCY):
        recency = {"half_life": half_life, "floor": floor}
        cell = Cell.parse(
            {"model": {"kind": "ease", "l2": l2}, "recency": recency, "reranker": "exposure"}
        )
        if l2 not in weights:
            weights.clear()
            weights[l2] = cell.fit(history, [], 0).weights
        candidates = cell.rank(history, weights[l2], 10)
        for beta, strength in EXPOSURE:
            reranker = ExposureCalibration(beta=beta, strength=strength)
            lists = reranker.rerank(candidates, history, reranker.prices(candidates, history), 10)
            settings = dict(zip(SETTINGS, (l2, half_life, floor, beta, strength), strict=True))
            rows.append({"data": data.label, "baseline_ndcg": baseline} | settings | scores(lists))
    return pd.DataFrame(rows)


def ranked(table, least_ieo):
    fair = (table.ieo >= least_ieo) | (table.data != table.data.iloc[0])
    table = table.assign(
        merit=np.log(table.ndcg * table.ieo), enough=fair & (table.ndcg >= table.baseline_ndcg)
    )
    means = table.groupby(SETTINGS)[["enough", "merit"]].mean()
    return means.sort_values(["enough", "merit"], ascending=False)


@click.command(help=__doc__)
@click.argument("files", type=Path, nargs=-1)
@click.option("--out", type=Path, required=True)
@click.option("--least-ieo", default=0.0)
@click.option("--workers", default=cores())
def main(files, out, least_ieo, workers):
    out.mkdir(parents=True, exist_ok=True)
    logs = [DataSettings(path=path) for path in (*files, None)]
    with executor(workers) as pool:
        futures = [pool.submit(as_task, data.label, search, data) for data in logs]
        table = pd.concat([future.result() for future in futures])
    table.to_csv(out / "trials.csv", index=False)
    click.echo(ranked(table, least_ieo).head(10).to_string())


if __name__ == "__main__":
    main()
