"""Every benchmark at a toy size, on a made-up log, so that none rots. Its figures mean nothing.

PYTHONPATH=tests uv run --group bench python benchmarks/toy.py
"""

import contextlib
import io
import logging
import tempfile
from functools import partial
from pathlib import Path

import batch
import budgets
import common
import http_server
import lightgcn
import orders
import postgres
import scale
import serving
import sparse_model
import speed
import two_stage
from support import skewed_log


def run(command, *arguments):
    command.main(list(map(str, arguments)), standalone_mode=False)


def benchmarks(folder):
    log = skewed_log(users=320, items=250, length=15)
    files = {name: folder / f"toy_{name}.parquet" for name in ("log", "train", "test")}
    is_test = log.index % 5 == 4
    for name, rows in {"log": log, "train": log[~is_test], "test": log[is_test]}.items():
        rows.to_parquet(files[name])
    common.ROUNDS = 1
    sparse_model.ALS_GRID = [(8, 10, 1)]
    sparse_model.NEIGHBOURS = [20]
    budgets.LOGS = {"log.parquet": {}}
    return {
        "batch": partial(batch.measure, folder, 100_000),
        "budgets": partial(budgets.measured, files["log"], "log.parquet", 0),
        "http_server": partial(http_server.main, 200, 5),
        "lightgcn": partial(run, lightgcn.main, files["train"], files["test"], "--epochs=1"),
        "orders": partial(orders.measure, folder, "cart", 500),
        "postgres": partial(run, postgres.main, "--rows=1000"),
        "scale": partial(run, scale.main, files["log"], "--parts=wide-1x", "--rows=2000"),
        "serving": partial(serving.main, [6000]),
        "sparse_model": partial(run, sparse_model.main, files["log"]),
        "speed": partial(run, speed.main, files["log"], "--parts=ac"),
        "two_stage": partial(run, two_stage.main, files["log"], "--titles=500"),
    }


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for name, benchmark in benchmarks(Path(folder)).items():
            with contextlib.redirect_stdout(io.StringIO()):
                seconds, _ = common.timed(benchmark)
            print(f"{name} ran, in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
