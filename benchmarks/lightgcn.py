"""What LightGCN reaches on a fixed split, at k = 20.

    uv run --group bench python benchmarks/lightgcn.py TRAIN TEST [--epochs 80]

Users are drawn uniformly, negatives are new in every epoch, and the learning rate falls to 0.
Nothing is chosen: the last line is the result. Minutes are for mining and training.
"""

import time
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from common import fold_of
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.models import Task


@click.command(help=__doc__)
@click.argument("train", type=Path)
@click.argument("test", type=Path)
@click.option("--epochs", default=80)
def main(train, test, epochs):
    fold = fold_of(train, test=test)
    model = {"kind": "lightgcn", "epochs": epochs, "anneal": True}
    mining = {"kind": "uniform", "rounds": epochs, "users": "uniform"}
    cell, history = Cell.parse({"model": model, "mining": mining}), fold.dataset
    task = Task(history, cell.examples(history, 0), cell.mining, cell.objective, 0)
    wall = processor = 0
    start = time.perf_counter(), time.process_time()
    with threadpool_limits(1):
        for epoch, fit in enumerate(cell.model.training(task), 1):
            wall += (time.perf_counter() - start[0]) / 60
            processor += (time.process_time() - start[1]) / 60
            if epoch % 20 == 0 or epoch == epochs:
                top = fold.match_indices(cell.rank(history, fit().weights, 20))
                found = metric_values(fold, top, 20)
                figures = ", ".join(f"{name} {found[name]:.4f}" for name in ("recall", "ndcg"))
                spent = f"{wall:.1f} minutes ({processor:.1f} of one core)"
                print(f"epoch {epoch}, {spent}: {figures}", flush=True)
            start = time.perf_counter(), time.process_time()


if __name__ == "__main__":
    main()
