"""Whole runs at scale.

    uv run --group bench python benchmarks/scale.py ML_1M_FILE [--parts 1x,10x,...]

The two sam+reg cells run on the log, on ten copies of its users, and on a sparse made-up log.
`untreated` and `recommended` run on a wide made-up log, and on one a tenth of its size.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import watched_run
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest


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
    log = pd.DataFrame(drawn).drop_duplicates().head(rows)
    return log.assign(timestamp=np.arange(len(log)))


def wide_log(rows):
    """Made up: an item for every ten rows. Half of the rows stay near the user's own item."""
    rng, items = np.random.default_rng(0), rows // 10
    log = sparse_log(int(rows * 1.15), rows // 20, items)
    near = (log["user_id"] * 2 + rng.integers(30, size=len(log))) % items
    log["item_id"] = log["item_id"].where(rng.random(len(log)) < 0.5, near)
    return log.drop_duplicates(["user_id", "item_id"]).head(rows)


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--parts", default="1x,10x,sparse,wide-1x,wide-10x")
@click.option("--rows", default=500_000, help="Of the smaller wide log.")
def main(file, parts, rows):
    paper, auto = "[pairwise_sam_reg, pointwise_sam_reg]", "[untreated, recommended]"
    logs = {
        "1x": (lambda: copies(file, 1), paper),
        "10x": (lambda: copies(file, 10), paper),
        "sparse": (sparse_log, paper),
        "wide-1x": (lambda: wide_log(rows), auto),
        "wide-10x": (lambda: wide_log(10 * rows), auto),
    }
    seconds = {}
    for name in parts.split(","):
        with tempfile.TemporaryDirectory() as folder:
            path, (make, cells) = Path(folder, f"{name}.parquet"), logs[name]
            log = make()
            log.to_parquet(path, index=False)
            print(f"\n{name}: {len(log):,} rows, {log['item_id'].nunique():,} items", flush=True)
            seconds[name] = watched_run(path, "--set", f"pipelines.sam_reg={cells}")
        if (tenth := seconds.get(name.replace("10x", "1x"))) and "10x" in name:
            print(f"\nTen times the rows took {seconds[name] / tenth:.1f} times as long")


if __name__ == "__main__":
    main()
