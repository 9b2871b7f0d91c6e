"""Pages and carts on made-up orders, on ten times as many, and with one order of 5,000 lines.

    uv run --group bench python benchmarks/orders.py [--orders 200000]

The seconds are those of a split, an audit and a repair together, and memory is their highest peak.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import watched

ITEMS = 8000
DEPTH = 100


def orders_of(count, huge):
    """Six lines an order. The first and the last order have `huge` more each."""
    rng = np.random.default_rng(0)
    orders = np.arange(count).repeat(6)
    appeal = 1 / (np.arange(ITEMS) + 20)
    items = rng.choice(ITEMS, len(orders), p=appeal / appeal.sum())
    orders = np.concatenate([orders, np.repeat([0, count - 1], huge)])
    items = np.concatenate([items, np.tile(np.arange(huge), 2)])
    return pd.DataFrame({"order_id": orders, "item_id": items, "timestamp": 1.7e9 + 60 * orders})


def candidates_for(keys, name):
    places = np.tile(np.arange(DEPTH), len(keys))
    offsets = np.arange(len(keys)).repeat(DEPTH) % 7
    columns = {name: np.repeat(keys, DEPTH), "item_id": places * (1 + offsets)}
    return pd.DataFrame(columns | {"score": 1 / (1 + places)})


def measure(folder, task, count, huge=0):
    orders_of(count, huge).to_parquet(folder / "orders.parquet")
    settings = f"--set=split.task={task}"
    steps = [watched("split", folder / "orders.parquet", settings, "--out", folder / "split")]
    files = [f"--{name}={folder}/split/{name}.parquet" for name in ("train", "test", "requests")]
    requests = pd.read_parquet(folder / "split/requests.parquet")["request_id"].unique().to_numpy()
    keys = (np.arange(ITEMS), "anchor_id") if task == "together" else (requests, "request_id")
    candidates_for(*keys).to_parquet(lists := folder / "candidates.parquet")
    for command, flag in ("audit", "--recommendations"), ("rerank", "--candidates"):
        steps.append(
            watched(command, *files, flag, lists, "--out", folder / f"{command}_of_orders")
        )
    peak = max(memory["total_gb"].max() for _, memory in steps)
    return {"seconds": sum(seconds for seconds, _ in steps), "gb": peak}


@click.command(help=__doc__)
@click.option("--orders", default=200_000)
def main(orders):
    sizes = {"1x": (orders // 10, 0), "10x": (orders, 0), "1x, huge": (orders // 10, 5000)}
    for task in "together", "cart":
        found = {}
        for name, size in sizes.items():
            with tempfile.TemporaryDirectory() as folder:
                found[name] = measure(Path(folder), task, *size)
        table = pd.DataFrame(found).T
        ratios = (table / table.iloc[0]).add_suffix(", times")
        print(f"\n{task}\n{table.join(ratios).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
