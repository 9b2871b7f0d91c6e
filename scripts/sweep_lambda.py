"""Does reg add to sam? Trace both across NDCG, and compare their IEO where NDCG is equal.

    python scripts/sweep_lambda.py FILE --plot PNG

Both start from the settings of the sam+reg cell. sam alone moves along its curve by L2, and
sam+reg by lambda. Nothing is chosen here, so scores are on the test split.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.history import History
from popbias_pipeline.data.ingest import ingest
from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.data.split import SplitSettings, split
from popbias_pipeline.evaluation.metrics import metrics_at
from popbias_pipeline.evaluation.truth import Truth
from popbias_pipeline.objectives import Plain, Reg
from popbias_pipeline.report.frontier import frontier_of
from popbias_pipeline.report.plots import png, styled
from popbias_pipeline.runtime.config import load_settings

L2 = 0.0005, 0.002, 0.005, 0.012, 0.025
LAMBDAS = 0.05, 0.2, 0.5
READINGS = {"score": "abs", "margin": "square", "loss": "abs"}  # as each was published


def variants():
    for model in ("pointwise", "pairwise"):
        cell = load_settings({}).cells[f"{model}_sam_reg"]
        for l2 in L2:
            changes = {"objective": Plain(), "model": cell.model.model_copy(update={"l2": l2})}
            yield (model, "sam alone", l2), cell.model_copy(update=changes)
        for reading, penalty in READINGS.items():
            for weight in LAMBDAS:
                reg = Reg(weight=weight, reading=reading, penalty=penalty)
                yield (
                    (model, f"sam+reg, {reading}", weight),
                    cell.model_copy(update={"objective": reg}),
                )


def score(cell, truth):
    history = truth.history
    found = metrics_at(truth, cell.run(history, 10).frame(history.user_ids, history.item_ids), 10)
    return found["ndcg"], found["ieo"]


def compare(table, plot):
    with styled():
        figure = Figure((9, 3.6))
        for axes, (model, own) in zip(figure.subplots(1, 2), table.groupby("model"), strict=True):
            sam = frontier_of(own[own["curve"] == "sam alone"], "ieo").sort_values("ndcg")
            level = np.interp(own["ndcg"], sam["ndcg"], sam["ieo"], left=np.nan, right=np.nan)
            click.echo(own.assign(over_sam=own["ieo"] - level).round(4).to_string(index=False))
            for curve, points in own.groupby("curve"):
                axes.plot(points["ndcg"], points["ieo"], "o-", label=curve, ms=4)
                for point in points.itertuples():
                    axes.annotate(f" {point.setting:g}", (point.ndcg, point.ieo), fontsize=7)
            axes.set(title=model, xlabel="NDCG", ylabel="IEO")
            axes.locator_params(nbins=5)
            axes.legend()
        plot.write_bytes(png(figure))


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--plot", type=Path, required=True)
def main(file, plot):
    train, test = split(ingest(DataSettings(path=file)).rows, SplitSettings())
    truth = Truth(History.of(train), test)
    with executor(cores()) as pool:
        tasks = {key: pool.submit(as_task, key[0], score, cell, truth) for key, cell in variants()}
        rows = [(*key, *task.result()) for key, task in tasks.items()]
    compare(pd.DataFrame(rows, columns=["model", "curve", "setting", "ndcg", "ieo"]), plot)


if __name__ == "__main__":
    main()
