"""For CI: `--fit FOLDER` saves a repair, and `POPBIAS FOLDER` gets one list from its server.

The second runs where only the group `serve` is installed, so it uses the standard library alone.
"""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import Request, urlopen


def save_a_repair(folder):
    from popbias_pipeline import fit, fit_repair
    from support import seasonal_shop

    orders, items = seasonal_shop()
    items.to_parquet(table := f"{folder}.parquet")
    candidates = fit(orders, {"model": "counts"}).recommend(k=40)
    how = {"rescore": True, "add_candidates": True, "settings": {"data.items": table}}
    fit_repair(orders, candidates, **how).save(folder)


def one_list(program, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    history = [{"item_id": "5", "date": "1 April 2024"}]
    body = json.dumps({"items": ["1", "2"], "scores": [2, 1], "history": history, "shown": ["2"]})
    headers = {"Content-Type": "application/json"}
    server = subprocess.Popen([program, "serve", folder, "--port", str(port)])
    try:
        while server.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        return json.load(
            urlopen(Request(f"http://127.0.0.1:{port}/rerank", body.encode(), headers))
        )
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    first, folder = sys.argv[1:]
    if first == "--fit":
        save_a_repair(folder)
    else:
        assert len(one_list(first, folder)["items"]) == 10
