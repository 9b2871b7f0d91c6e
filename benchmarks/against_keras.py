"""The pair-wise trainer beside a plain Keras `fit` of the same model, at batch 256.

    python benchmarks/against_keras.py FILE

Each gets the same triplets and a warm-up. Keras may use every core; our trainer uses one.
"""

import os
import statistics
from pathlib import Path

import click
import numpy as np

from common import timed, truth_of
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.workers import executor
from popbias_pipeline.models import Task

KERAS_TRIPLETS = 256 * 1000


def keras_rate(triplets, n_users, n_items):
    for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "TF_ENABLE_ONEDNN_OPTS"):
        os.environ.pop(name, None)  # our trainer's settings, inherited from the parent
    import keras

    ids = keras.Input((3,), dtype="int32")
    users, items = keras.layers.Embedding(n_users, 64), keras.layers.Embedding(n_items, 64)
    margin = keras.ops.sum(users(ids[:, 0]) * (items(ids[:, 1]) - items(ids[:, 2])), axis=1)
    model = keras.Model(ids, margin)
    model.compile("adam", lambda _, margin: keras.ops.softplus(-margin))
    options = {"batch_size": 256, "shuffle": False, "verbose": 0}
    model.fit(triplets[:2560], np.ones(2560), **options)
    return len(triplets) / timed(model.fit, triplets, np.ones(len(triplets)), **options)[0]


@click.command(help=__doc__)
@click.argument("file", type=Path)
def main(file):
    history, cell = truth_of(file).history, Cell.parse({"model": "pairwise"})
    rows = cell.examples(history, 0)[0]
    trainer = cell.model.trainer(Task(history, [], cell.mining, cell.objective, 0))
    trainer.epoch(rows)
    task = rows[:KERAS_TRIPLETS, :3], history.n_users, history.n_items
    ours, theirs = [], []
    with executor(2) as pool:  # a process of its own keeps TensorFlow's default threads
        for _ in range(3):
            theirs.append(pool.submit(keras_rate, *task).result())
            ours.append(rows[:, 2:].size / timed(trainer.epoch, rows)[0])
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(f"Million triplets a second: ours {ours / 1e6:.2f}, Keras {theirs / 1e6:.3f}")
    print(f"Ratio {ours / theirs:.0f}")


if __name__ == "__main__":
    main()
