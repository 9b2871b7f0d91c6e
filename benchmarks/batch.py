"""The nightly batch, its refresh and an audit, at 4 and 40 million made-up rows of lists.

    uv run --group bench python benchmarks/batch.py [--rows 40000000]

Each user has 200 scored items, and the file is in no order of users. Train and test grow with the
users too, by 10 and 2 rows each. Memory is the peak of all processes together.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from common import watched
from popbias_pipeline import fit_repair
from popbias_pipeline.io.formats.storage import save_blocks

ITEMS = 20_000
DEPTH = 200


def rows_of(users, places):
    """Each user's items at these places of a walk through the catalog, which repeats none."""
    user = np.repeat(np.arange(users), len(places))
    place = np.tile(places, users)
    item = (user * 7919 % 97 + place * (1 + user % 89)) % ITEMS
    return pd.DataFrame({"user_id": user, "item_id": item, "score": 1 / (1.0 + place)})


def make(folder, users):
    rows_of(users, np.arange(1, 200, 20)).drop(columns="score").to_parquet(folder / "train.parquet")
    rows_of(users, np.array([4, 50])).drop(columns="score").to_parquet(folder / "test.parquet")
    places = np.random.default_rng(0).permutation(DEPTH).reshape(20, -1)
    save_blocks(folder / "lists.parquet", (rows_of(users, part) for part in places))
    earlier = pd.read_parquet(folder / "train.parquet")[: 9 * users]
    fit_repair(earlier, rows_of(min(users, 5000), np.arange(DEPTH))).save(folder / "repair")


def measure(folder, size):
    make(folder, size // DEPTH)
    train, test, lists = (folder / f"{part}.parquet" for part in ("train", "test", "lists"))
    commands = {
        "rerank": ["--repair", folder / "repair", "--candidates", lists],
        "refresh": ["--repair", folder / "repair", "--candidates", lists, "--train", train],
        "audit": ["--train", train, "--test", test, "--recommendations", lists],
    }
    found = {}
    for name, options in commands.items():
        seconds, memory = watched(
            "audit" if name == "audit" else "rerank", *options, "--out", folder / name
        )
        found[name, size] = {"seconds": seconds} | memory.max().to_dict()
    return found


@click.command(help=__doc__)
@click.option("--rows", default=40_000_000)
def main(rows):
    found = {}
    for size in (rows // 10, rows):
        with tempfile.TemporaryDirectory() as folder:
            found |= measure(Path(folder), size)
    print(pd.DataFrame(found).T.sort_index().round(2).to_string())


if __name__ == "__main__":
    main()
