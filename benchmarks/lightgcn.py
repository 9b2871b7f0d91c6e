"""What LightGCN reaches on a fixed split, at k = 20.

    uv run --group bench python benchmarks/lightgcn.py TRAIN TEST [--epochs 120] [--users by_rows]

Users are drawn uniformly unless set, negatives are new in each epoch, and the rate falls to 0.
Nothing is chosen: the last line is the result. Minutes are for mining and training.

`--recbole` names the Python of an environment with RecBole. An epoch of its LightGCN is then timed
beside one of ours, with the same rows, factors, layers, negatives and batches, and that is all.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from common import fold_of, timed
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import metric_values
from popbias_pipeline.models import Task


def recbole_epoch(python, cell, history):
    """Its steps and seconds."""
    settings = {
        "embedding_size": cell.model.factors,
        "n_layers": cell.model.layers,
        "train_batch_size": cell.model.batch_size,
        "train_neg_sample_args": {"distribution": "uniform", "sample_num": cell.mining.negatives},
    }
    rows = history.train[["user_id", "item_id"]].add_suffix(":token")
    script = Path(__file__).resolve().with_name("recbole_epoch.py")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").mkdir()
        rows.to_csv(Path(folder, "log", "log.inter"), sep="\t", index=False)
        command = [python, script, folder, json.dumps(settings)]
        steps, seconds = subprocess.check_output(command, cwd=folder).split()[-2:]
    return int(steps), float(seconds)


def compare_epochs(python, cell, task):
    epochs = cell.model.training(task)
    with threadpool_limits(1):
        next(epochs)  # it compiles
        ours, _ = timed(next, epochs)
    steps, theirs = recbole_epoch(python, cell, task.history)
    print(f"An epoch of {steps} steps: ours {ours:.1f} s, RecBole's {theirs:.1f} s")
    print(f"Ours takes {ours / theirs:.2f} times as long")


def train_and_score(cell, task, fold):
    wall = processor = 0
    start = time.perf_counter(), time.process_time()
    with threadpool_limits(1):
        for epoch, fit in enumerate(cell.model.training(task), 1):
            wall += (time.perf_counter() - start[0]) / 60
            processor += (time.process_time() - start[1]) / 60
            if epoch % 20 == 0 or epoch == cell.model.epochs:
                top = fold.match_indices(cell.rank(task.history, fit().weights, 20))
                found = metric_values(fold, top, 20)
                figures = ", ".join(f"{name} {found[name]:.4f}" for name in ("recall", "ndcg"))
                spent = f"{wall:.1f} minutes ({processor:.1f} of one core)"
                print(f"epoch {epoch}, {spent}: {figures}", flush=True)
            start = time.perf_counter(), time.process_time()


@click.command(help=__doc__)
@click.argument("train", type=Path)
@click.argument("test", type=Path)
@click.option("--epochs", default=120)
@click.option("--users", default="uniform")
@click.option("--recbole", type=Path)
def main(train, test, epochs, users, recbole):
    fold = fold_of(train, test=test)
    model = {"kind": "lightgcn", "epochs": epochs, "anneal": True}
    mining = {"kind": "uniform", "rounds": epochs, "users": users}
    cell = Cell.parse({"model": model, "mining": mining})
    task = Task(fold.dataset, cell.examples(fold.dataset, 0), cell.mining, cell.objective, 0)
    if recbole:
        compare_epochs(recbole.absolute(), cell, task)
    else:
        train_and_score(cell, task, fold)


if __name__ == "__main__":
    main()
