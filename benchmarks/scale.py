"""`sam_reg` on a log, on ten copies of its users, and on a sparse made-up log.

uv run --group bench python benchmarks/scale.py ML_1M_FILE [--parts 1x,10x,sparse]
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import watched_run
from popbias_pipeline.data.ingest import ingest
from popbias_pipeline.data.settings import DataSettings


def copies(file, count):
    rows = ingest(DataSettings(path=file)).rows
    return pd.concat(rows.assign(user_id=rows["user_id"] + f"-{copy}") for copy in range(count))


def sparse_log(rows=10_000_000, users=500_000, items=100_000):
    """Made up: log-normal activity, Zipf-like popularity, and no taste to learn."""
    rng = np.random.default_rng(0)
    activity, appeal = rng.lognormal(0, 0.7, users), 1 / (np.arange(items) + 50) ** 0.9
    drawn = {
        name: rng.choice(len(weights), int(rows * 1.1), p=weights / weights.sum())
        for name, weights in {"user_id": activity, "item_id": appeal}.items()
    }
    return pd.DataFrame(drawn).drop_duplicates().head(rows).assign(timestamp=np.arange(rows))


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--parts", default="1x,10x,sparse")
def main(file, parts):
    logs = {"1x": lambda: copies(file, 1), "10x": lambda: copies(file, 10), "sparse": sparse_log}
    seconds = {}
    for name in parts.split(","):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{name}.parquet")
            logs[name]().to_parquet(path, index=False)
            print(f"\n{name}", flush=True)
            seconds[name] = watched_run(path, "--pipeline", "sam_reg")
    if {"1x", "10x"} <= set(seconds):
        print(f"\nTen times the rows took {seconds['10x'] / seconds['1x']:.1f} times as long")


if __name__ == "__main__":
    main()
