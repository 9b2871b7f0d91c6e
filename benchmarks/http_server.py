"""`popbias serve` beside the same repair as an MLflow model, each on one core, on a made-up log.

    uv run --group bench python benchmarks/http_server.py

The repair re-scores. A request has 200 candidates and a history of 50 rows. One client
sends one request after another. Both servers must give the same lists.
"""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from popbias_pipeline import fit, fit_repair
from popbias_pipeline.tracking.mlflow_store import Store

BIN = Path(sys.executable).parent


def shop(users):
    rng = np.random.default_rng(0)
    owners = np.arange(users).repeat(50)
    items = (owners % 20 * 100 + rng.geometric(0.01, len(owners))) % 2000
    times = 1_700_000_000 + rng.integers(10**7, size=len(owners))
    log = pd.DataFrame({"user_id": owners, "item_id": items}).astype("str").assign(timestamp=times)
    return log, fit(log, {"model": "counts"}).recommend(k=200)


@contextmanager
def served(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            with suppress(OSError):
                (line := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
                line.getresponse().read()
                break
            time.sleep(0.2)
        whole = psutil.Process(server.pid)
        for process in whole, *whole.children(recursive=True):
            for thread in process.threads():
                os.sched_setaffinity(thread.id, [min(os.sched_getaffinity(0))])
        yield line
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def timed_answers(line, path, bodies):
    seconds, answers = [], []
    for body in map(json.dumps, bodies[:5] + bodies):
        start = time.perf_counter()
        line.request("POST", path, body.encode(), {"Content-Type": "application/json"})
        answers.append(json.load(line.getresponse()))
        seconds.append(time.perf_counter() - start)
    seconds = seconds[5:]
    figures = {
        "requests a second": 1 / np.mean(seconds),
        "p99 ms": 1e3 * np.quantile(seconds, 0.99),
    }
    return figures, answers[5:]


def main(users=2000, requests=300):
    logging.disable(logging.WARNING)
    log, candidates = shop(users)
    repair = fit_repair(log, candidates, rescore=True)
    histories = log.groupby("user_id")
    bodies = [
        {
            "items": own["item_id"].tolist(),
            "scores": own["score"].tolist(),
            "history": histories.get_group(user).to_dict("records"),
        }
        for user, own in list(candidates.groupby("user_id"))[:requests]
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repair.save(folder / "repair")
        store = Store(folder, "benchmark")
        store.log_model(store.start("repair", {}), "repair", repair)
        model = next(folder.rglob("MLmodel")).parent
        with served("popbias", "serve", folder / "repair") as line:
            ours, lists = timed_answers(line, "/rerank", bodies)
        with served("mlflow", "models", "serve", "-m", model, "--env-manager=local") as line:
            records = [{"dataframe_records": [body]} for body in bodies]
            theirs, answers = timed_answers(line, "/invocations", records)
    assert lists == [answer["predictions"][0] for answer in answers]
    table = pd.DataFrame({"popbias serve": ours, "MLflow": theirs})
    print(table.assign(ratio=table["popbias serve"] / table["MLflow"]).round(2).to_string())


if __name__ == "__main__":
    main()
