"""What LightGCN reaches on a fixed split within a limit of time, at k = 20.

    uv run --group bench python benchmarks/lightgcn.py TRAIN TEST [--minutes 20]

It runs with its default settings and new negatives in every epoch, and nothing is chosen: the last
line is the result. Minutes are those of the processor, for mining and training, on one core.
"""

import time
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from common import fold_of
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.models import Task

EPOCHS = 1000


@click.command(help=__doc__)
@click.argument("train", type=Path)
@click.argument("test", type=Path)
@click.option("--minutes", default=20.0)
def main(train, test, minutes):
    fold = fold_of(train, test=test)
    model, mining = {"kind": "lightgcn", "epochs": EPOCHS}, {"kind": "uniform", "rounds": EPOCHS}
    cell, history = Cell.parse({"model": model, "mining": mining}), fold.dataset
    task = Task(history, cell.examples(history, 0), cell.mining, cell.objective, 0)
    spent, start = 0, time.process_time()
    with threadpool_limits(1):
        for epoch, fit in enumerate(cell.model.training(task), 1):
            spent += (time.process_time() - start) / 60
            is_last = spent * (epoch + 1) / epoch > minutes
            if is_last or epoch % 15 == 0:
                found = metric_values(
                    fold, fold.match_indices(cell.rank(history, fit().weights, 20)), 20
                )
                figures = ", ".join(f"{name} {found[name]:.4f}" for name in ("recall", "ndcg"))
                print(f"epoch {epoch}, {spent:.1f} minutes: {figures}", flush=True)
            if is_last:
                break
            start = time.process_time()


if __name__ == "__main__":
    main()
