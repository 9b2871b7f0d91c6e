"""Made-up data, and ways to run the product."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import requests
import yaml
from click.testing import CliRunner

from popbias_pipeline.commands import main
from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.rerankers import Reranker

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
BIN = Path(sys.executable).parent
EASE = {"kind": "ease", "l2": 20}
RERANKERS = [kind for kind in Reranker.members if kind != "auto"]
# Cells that need no TensorFlow.
QUICK_CELLS = {
    "untreated": {"model": EASE},
    "fair": {"model": EASE, "reranker": "exposure", "against": ["untreated"]},
}


def skewed_log(users=200, items=80, length=20, seed=0):
    """Users have one of four tastes, and low item numbers are popular."""
    rng = np.random.default_rng(seed)
    liked = np.arange(items) % 4 == np.arange(users)[:, None] % 4
    appeal = 2.0 * liked - np.log(np.arange(items) + 3) + rng.gumbel(size=(users, items))
    chosen = rng.permuted(np.argsort(-appeal)[:, :length], axis=1)
    return log_of({f"u{user}": [f"{item:03d}" for item in row] for user, row in enumerate(chosen)})


def shop_log():
    """Customers of six tastes buy things again, from January to April. A few come only in April."""
    rng = np.random.default_rng(0)
    users, days = rng.integers(120, size=3000), rng.integers(120, size=3000)
    rows = {"user_id": np.where((users < 10) & (days > 95), users + 500, users)}
    rows["item_id"] = users % 6 * 10 + rng.geometric(0.15, 3000)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(rows).astype("str").assign(date=dates)


def seasonal_shop():
    """Orders and items. An item sells in the weeks after its launch, to customers of its theme."""
    rng = np.random.default_rng(0)
    themes = np.array(["garden tool", "kitchen pot", "toy brick", "desk pen", "bath soap"])
    items = np.arange(300)
    launch = rng.integers(-40, 115, len(items))
    users, days = rng.integers(400, size=12_000), rng.integers(120, size=12_000)
    age = days[:, None] - launch
    appeal = 3.0 * (users[:, None] % 5 == items % 5) - age / 20 + rng.normal(size=len(items))
    chosen = np.where(age < 0, -np.inf, appeal + rng.gumbel(size=age.shape)).argmax(axis=1)
    start = pd.Timestamp("2024-01-01")
    dates = start + pd.to_timedelta(days + rng.random(len(days)), "D").round("s")
    orders = pd.DataFrame({"user_id": users, "item_id": chosen}).astype("str").assign(date=dates)
    table = {"item_id": items.astype(str), "launch": start + pd.to_timedelta(launch, "D")}
    table["title"] = [f"{themes[item % 5]} no{item}" for item in items]
    return orders, pd.DataFrame(table)


def shop_of_orders():
    """Each order has one of eight themes, and low item numbers are popular. A third are guests'."""
    rng = np.random.default_rng(0)
    orders = np.arange(1500).repeat(rng.integers(1, 9, 1500))
    items = np.minimum(rng.geometric(0.12, len(orders)), 25) * 8 + orders % 8
    items = np.where(rng.random(len(orders)) < 0.3, rng.geometric(0.15, len(orders)), items)
    customers = pd.Series(orders % 200, dtype="Int64").mask(orders % 3 == 0)
    dates = pd.Timestamp("2011-08-01") + pd.to_timedelta(2 * orders, "h")
    columns = {"InvoiceNo": 500_000 + orders, "StockCode": items + 20_000, "InvoiceDate": dates}
    rows = pd.DataFrame(columns | {"Quantity": 1, "UnitPrice": 2.5, "CustomerID": customers})
    return rows.assign(Description="THING " + rows["StockCode"].astype("str"))


def log_of(histories):
    rows = [
        (str(user), str(item), 1_700_000_000 + place)
        for user, items in histories.items()
        for place, item in enumerate(items)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def lists_of(lists):
    rows = log_of(lists)
    return rows.assign(rank=rows.pop("timestamp") - 1_700_000_000 + 1)


def history_of(histories):
    return Dataset.of(log_of(histories))


def fold_of(log):
    train, test = hold_out(log, SplitSettings())[:2]
    return Fold(Dataset.of(train), test)


def top_lists(cell, history, k):
    return Recommender.fit(cell, history, k).lists(k)


def cells_file(folder, cells):
    path = folder / "cells.yml"
    path.write_text(yaml.safe_dump({"cells": cells}, sort_keys=False))
    return path


def popbias(*args, fails=False):
    """Run a command in this process. A failure must be a message, not a traceback."""
    args = [str(arg) for arg in args]
    if args[0] in ("run", "tune"):
        args[1:1] = ["--set", "workers=1", "--set", "evaluation.resamples=40"]
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result


def follow(page):
    """Run every block of a tutorial. Returns its Python's names, and what each command printed."""
    names, printed = {}, []
    guide = (ROOT / "docs" / page).read_text()
    for language, code in re.findall(r"(?s)```(python|sh)\n(.*?)```", guide):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *args = shlex.split(line)
            is_ours = program == "popbias"
            printed.append(popbias(*args).stdout if is_ours else finish(start(program, *args)))
    return names, printed


def start(program, *args, env=None, **options):
    """Start a command in a process group of its own."""
    return subprocess.Popen(
        [BIN / program, *map(str, args)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def free_port():
    """One below those that the system hands out, since a server takes seconds to claim it."""
    for port in range(20_000 + os.getpid() % 10_000, 32_768):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("No port is free.")


@contextmanager
def served(program, *args, **options):
    """Run a command that serves, and give its address once it answers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    server = start(program, *args, "--host", "127.0.0.1", "--port", port, **options)

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=60).ok

    try:
        wait_for(is_up, server)
        yield url
    finally:
        with suppress(ProcessLookupError):  # `wait_for` has said why it ended
            os.killpg(server.pid, signal.SIGKILL)
        server.communicate()


def finish(process, fails=False):
    output, _ = process.communicate(timeout=600)
    assert (process.returncode != 0) == fails, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process is None or process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def mlflow_runs(folder):
    import mlflow

    client = mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db")
    experiment = client.get_experiment_by_name("popbias").experiment_id
    return client, client.search_runs([experiment], order_by=["start_time"])
