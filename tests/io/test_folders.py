"""An output folder holds one whole result, however its writers end."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from popbias_pipeline import UserError, fit, fit_repair, open_repair, split
from popbias_pipeline.commands import repairs as jobs
from popbias_pipeline.io.formats import folders
from support import popbias, skewed_log

TRAIN, TEST = split(skewed_log())
RERANK = "rerank", "--train=train.parquet", "--test=test.parquet", "--candidates=scored.parquet"
RERANK += ("--set=evaluation.resamples=20",)


@pytest.fixture
def scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scored = fit(TRAIN, {"model": "counts"}).recommend(k=30)
    for name, rows in {"train": TRAIN, "test": TEST, "scored": scored}.items():
        rows.to_parquet(f"{name}.parquet")
    return scored


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def result(mark):
    return {"audit": dict.fromkeys(("a", "b/c", f"only_{mark}"), mark)}


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interruption_at_any_step_leaves_one_result(step, is_killed, tmp_path, monkeypatch):
    def replace(*paths, moves=[], real=os.replace):  # noqa: B006
        moves.append(paths)
        if len(moves) == step + 1 or (is_killed and len(moves) > step):
            raise KeyboardInterrupt
        real(*paths)

    folders.publish(tmp_path, result("old"))
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        folders.publish(tmp_path, result("new"))
    mark = "new" if step else "old"
    names = result(mark)["audit"]
    assert {folders.latest(tmp_path / name).read_text() for name in names} == {mark}
    if is_killed:  # the next writer finishes the moves
        folders.publish(tmp_path, {})
    assert contents(tmp_path) == dict.fromkeys(names, mark.encode())


def test_two_writers_never_mix(tmp_path):
    def write_and_read(mark):
        folders.publish(tmp_path, result(mark))
        with FileLock(tmp_path / folders.LOCK):
            return len(set(contents(tmp_path).values()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, "wxyz" * 3)) == {1}


@pytest.mark.parametrize("step", range(1, 4))
def test_after_a_kill_a_reader_gets_the_new_repair_and_writes_nothing(scored, step, monkeypatch):
    def replace(*paths, moves=[], real=os.replace):  # noqa: B006
        moves.append(paths)
        if len(moves) > step:
            raise KeyboardInterrupt
        real(*paths)

    old, new = (fit_repair(TRAIN, scored, {"strength": strength}) for strength in (0.3, 0.9))
    old.save("live")
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        new.save("live")
    Path("live", folders.LOCK).unlink()
    before = sorted(Path("live").rglob("*"))
    found = open_repair("live")
    assert found.cell == new.cell and found.items.equals(new.items)
    assert sorted(Path("live").rglob("*")) == before


def test_a_repair_opens_while_it_is_being_saved(scored, tmp_path):
    repairs = [fit_repair(TRAIN, scored, {"strength": strength}) for strength in (0.3, 0.9)]
    repairs[0].save("live")
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(lambda: [repair.save("live") for repair in repairs * 15])
        while not saving.done():
            found = open_repair("live")
            assert any(found.items.equals(r.items) and found.cell == r.cell for r in repairs)
        saving.result()


def test_a_repair_that_is_replaced_and_put_back_while_it_opens_is_not_mixed(scored, monkeypatch):
    first, other = (fit_repair(TRAIN, scored, {"strength": strength}) for strength in (0.3, 0.9))
    assert not first.items.equals(other.items)
    first.save("live")
    read_parquet = pd.read_parquet

    def between_two_saves(source):
        other.save("live")
        table = read_parquet(source)
        first.save("live")
        return table

    monkeypatch.setattr(pd, "read_parquet", between_two_saves)
    found = open_repair("live")
    assert found.cell == first.cell
    assert found.items.equals(first.items)


def test_a_rerank_that_fails_keeps_the_earlier_result(scored, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    popbias(*RERANK, "--out=out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr(jobs, "report_audit", interrupt)
    popbias(*RERANK, "--reranker=power", "--out=out", fails=True)
    assert contents(tmp_path / "out") == before


def test_one_kind_of_result_never_replaces_another(scored, tmp_path):
    popbias(*RERANK, "--out=out")
    before = contents(tmp_path / "out")
    lists = "--train=train.parquet", "--recommendations=out/recommendations.parquet"
    batch = *RERANK, "--repair=out/repair"
    for command in ("simulate", "train.parquet"), ("audit", *lists), batch:
        assert "holds a fitted repair" in popbias(*command, "--out=out", fails=True).stderr
    assert "holds a fitted repair" in popbias(*batch, "--out=out/repair", fails=True).stderr
    for file in "repair/items.parquet", "repair/repair.json", "recommendations.parquet":
        done = popbias(*batch, "--out=nightly", f"--to=out/{file}", fails=True)
        assert "Write to another place" in done.stderr
    with pytest.raises(UserError, match="holds a fitted repair"):
        fit(TRAIN, {"model": "counts"}).save("out")
    assert contents(tmp_path / "out") == before

    popbias(*batch, "--out=nightly")
    assert "holds a batch of lists" in popbias(*RERANK, "--out=nightly", fails=True).stderr


def test_no_stale_part_stays_beside_a_new_one(scored, tmp_path):
    popbias(*RERANK, "--out=out")
    fit_repair(TRAIN, scored, "power").save("out")
    assert open_repair("out").reranker.kind == "power"
    assert set(contents(tmp_path / "out")) == {"repair.json", "items.parquet"}
    assert len(pd.read_parquet("out/items.parquet")) == 80
