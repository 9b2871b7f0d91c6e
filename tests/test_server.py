"""`popbias serve`, as a real server, on a made-up shop."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import hypothesis.strategies as st
import pandas as pd
import pytest
import requests
from hypothesis import HealthCheck, given, settings

from popbias_pipeline import fit, fit_repair, split
from popbias_pipeline.server import MOST_BYTES, LiveRepair
from support import ROOT, finish, free_port, popbias, seasonal_shop, served, start, wait_for

TRAIN = split(seasonal_shop()[0])[0]
CANDIDATES = fit(TRAIN, {"model": "counts"}, settings={"data.repeats": "keep"}).recommend(k=40)


def question(user):
    own = CANDIDATES[CANDIDATES["user_id"] == user]
    history = TRAIN[TRAIN["user_id"] == user].to_dict("records")
    return {"items": own["item_id"].tolist(), "scores": own["score"].tolist(), "history": history}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    fit_repair(TRAIN, CANDIDATES).save(folder := tmp_path_factory.mktemp("repair"))
    with served("popbias", "serve", folder) as url:
        yield url


@pytest.mark.slow
def test_ten_nights_are_published_under_it_and_no_request_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CANDIDATES.to_parquet("candidates.parquet")
    ends = [TRAIN["timestamp"].max() - days * 86_400 for days in range(10, -1, -1)]
    log = seasonal_shop()[0]
    log["date"] = log["date"].astype("datetime64[s]").astype("int64")
    fit_repair(log[log["date"] <= ends[0]], CANDIDATES, rescore=True).save("fit")

    def night(end):
        log[log["date"] <= end].to_parquet("log.parquet")
        popbias(
            "rerank",
            "--repair=fit",
            "--train=log.parquet",
            "--candidates=candidates.parquet",
            "--out=live",
        )

    def ask(user, rows):
        history = rows[rows["user_id"] == user].to_dict("records")
        answer = requests.post(f"{url}/rerank", json=question(user) | {"history": history})
        assert answer.status_code == 200, answer.text
        return answer.json()["items"]

    def keep_asking():
        asked = 0
        while ends:
            asked += len(ask("7", log)) == 10
        return asked

    night(ends.pop(0))
    seen = set()
    with served("popbias", "serve", "live") as url, ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            for end in list(ends):
                night(end)
                rows = log[log["date"] <= end]
                day = f"{pd.Timestamp(rows['date'].max(), unit='s'):%Y-%m-%d}"
                wait_for(lambda day=day: requests.get(f"{url}/health").json()["known_until"] == day)
                batch = pd.read_parquet("live/recommendations.parquet").groupby("user_id")[
                    "item_id"
                ]
                for user in map(str, range(10)):
                    assert ask(user, rows) == batch.get_group(user).tolist()
                seen.add(tuple(batch.get_group("7")))
        finally:
            ends.clear()
        assert asking.result() > 100 and len(seen) > 1


def test_a_repair_that_does_not_open_leaves_the_old_one(tmp_path, said):
    old, new = (fit_repair(TRAIN, CANDIDATES, {"strength": strength}) for strength in (0.3, 0.9))
    old.save(tmp_path)
    live = LiveRepair(tmp_path)
    new.save(tmp_path)
    (tmp_path / "items.parquet").write_bytes(b"cut short")
    live.look()
    assert live.repair.cell == old.cell and "Kept the old repair" in said.text
    fit_repair(TRAIN, CANDIDATES, {"strength": 1.1}).save(tmp_path)
    live.look()
    assert live.repair.reranker.strength == 1.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"history": None}, "give `history`"),
        ({"scores": [1]}, "one score for each"),
        ({"k": 0}, "`k`"),
        ({"exclude": "pyproject.toml"}, "`exclude`"),
        ({"histroy": []}, "`histroy`"),
        ({"time": "soon"}, "time must be"),
    ],
)
def test_a_bad_request_gets_one_sentence(url, change, words):
    answer = requests.post(f"{url}/rerank", json=question("7") | change)
    assert answer.status_code == 422 and words in answer.json()["detail"]
    assert ". " not in answer.json()["detail"]


VALUES = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=4)
RECORDS = st.dictionaries(
    st.sampled_from(["item_id", "user", "time", "price", "count", "last_time", "cut_in_time"]),
    VALUES | st.just([1]),
)


@pytest.mark.slow
@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    st.fixed_dictionaries(
        {"history": st.lists(RECORDS.map(lambda fields: {"item_id": "5"} | fields), max_size=3)},
        optional={"time": VALUES, "shown": st.lists(st.text() | st.integers(), max_size=2)},
    )
)
def test_no_request_is_a_fault_of_the_server(url, change):
    assert requests.post(f"{url}/rerank", json=question("7") | change).status_code in (200, 422)


@pytest.mark.slow
def test_a_large_body_is_refused_before_it_is_sent(url):
    head = f"POST /rerank HTTP/1.1\r\nHost: x\r\nContent-Length: {MOST_BYTES + 1}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 30) as line:
        line.sendall(head.encode())
        assert b" 413 " in line.recv(99)


@pytest.mark.slow
def test_the_manuals_request_and_the_schema(url):
    body = re.search(r"(?s)-d '(.*?)'", (ROOT / "docs/serving.md").read_text())[1]
    answer = requests.post(f"{url}/rerank", body, headers={"Content-Type": "application/json"})
    assert len(answer.json()["items"]) == 2
    assert set(requests.get(f"{url}/openapi.json").json()["paths"]) == {"/rerank", "/health"}


@pytest.mark.slow
def test_it_ends_quietly_on_sigterm(tmp_path):
    fit_repair(TRAIN, CANDIDATES).save(tmp_path)
    server = start("popbias", "serve", tmp_path, "--port", free_port())
    assert any("http://127.0.0.1:" in line for line in server.stdout)
    server.send_signal(signal.SIGTERM)
    finish(server)
