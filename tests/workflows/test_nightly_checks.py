"""A nightly batch keeps yesterday's lists when tonight's inputs are bad. The shop is made up."""

import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, fit, fit_repair, open_repair, split
from popbias_pipeline.io.columns import user_blocks
from popbias_pipeline.io.formats.databases.table import location_of
from popbias_pipeline.io.formats.settings import ListSettings
from support import finish, popbias, seasonal_shop, start

KEEP = {"data.repeats": "keep"}
TRAIN, TEST = split(seasonal_shop()[0], settings=KEEP | {"split.by": "global"})
BATCH = "rerank", "--repair=repair", "--train=train.parquet", "--candidates=candidates.csv"
TABLE = "sqlite:///shop.db#lists"


@pytest.fixture(scope="module")
def candidates():
    lists = fit(TRAIN, {"model": "counts"}, settings=KEEP).recommend(k=30)
    return lists[["user_id", "item_id", "score"]]


@pytest.fixture
def shop(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_parquet("train.parquet")
    candidates.to_csv("candidates.csv", index=False)
    fit_repair(TRAIN, candidates, settings=KEEP).save("repair")


def published(place):
    if place == f"--to={TABLE}":
        return pd.concat(location_of(TABLE).batches()).to_csv()
    return Path("lists.csv" if "--to" in place else "out/recommendations.parquet").read_bytes()


@pytest.mark.parametrize("place", ["--out=out", "--to=lists.csv", f"--to={TABLE}"])
def test_a_file_that_was_cut_short_replaces_no_lists(shop, place):
    assert "400 users with 12,000 candidates" in popbias(*BATCH, place).stdout
    yesterday = published(place)
    whole = Path("candidates.csv").read_bytes()
    Path("candidates.csv").write_bytes(whole[: len(whole) // 2])
    done = popbias(*BATCH, place, fails=True)
    assert "4,000 rows for 400 users" in done.stderr and "Made:" in done.stdout
    assert published(place) == yesterday
    popbias(*BATCH, place, "--force")
    assert published(place) != yesterday


def test_shorter_lists_that_were_asked_for_are_not_far_fewer(shop):
    popbias(*BATCH, "--out=out")
    assert "1,200 rows for 400 users" in popbias(*BATCH, "--out=out", "-k", 3).stdout


@pytest.mark.parametrize("role", ["user", "item"])
def test_a_models_row_numbers_are_never_published(shop, candidates, role):
    numbers = pd.factorize(candidates[f"{role}_id"])[0] + 10_000
    candidates.assign(**{f"{role}_id": numbers}).to_csv("candidates.csv", index=False)
    done = popbias(*BATCH, "--to=lists.csv", "--force", fails=True)
    assert f"No {role} of the candidates" in done.stderr and not Path("lists.csv").exists()


def test_a_tenth_of_the_history_is_refused(shop):
    TRAIN.sample(frac=0.1, random_state=0).to_parquet("train.parquet")
    assert "Is --train whole?" in popbias(*BATCH, "--out=out", fails=True).stderr
    popbias(*BATCH, "--out=out", "--force")


def test_a_repair_that_was_fitted_with_exclusions_needs_a_list_which_may_be_empty(shop, candidates):
    repair = fit_repair(TRAIN, candidates, exclude=candidates["item_id"][:2], settings=KEEP)
    repair.save("repair")
    assert "--exclude" in popbias(*BATCH, "--out=out", fails=True).stderr
    with pytest.raises(UserError, match="may be empty"):
        open_repair("repair").apply(["1"], [1], ["1"])
    Path("none.csv").touch()
    popbias(*BATCH, "--out=out", "--exclude=none.csv", "--shown=none.csv")
    assert open_repair("repair").apply(["1"], [1], ["1"], exclude=[]) == ["1"]


def test_one_very_long_list_widens_no_other(candidates):
    extra = pd.DataFrame({"item_id": [f"x{n}" for n in range(20_000)], "score": -np.arange(20_000)})
    longer = pd.concat([candidates, extra.assign(user_id=candidates["user_id"][0])])
    longer["rank"] = longer.groupby("user_id").cumcount() + 1
    fit_repair(TRAIN, candidates, settings=KEEP)  # so that compiling is not counted
    tracemalloc.start()
    repair = fit_repair(TRAIN, longer, settings=KEEP)
    lists = repair.apply_to_all(longer, TRAIN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 20_000 * 4  # one array of all users at that length
    others = repair.apply_to_all(longer[: len(candidates)], TRAIN)
    assert lists[10:].equals(others[10:]) and lists["user_id"].equals(others["user_id"])


def test_what_a_killed_job_left_is_cleared_and_a_live_jobs_is_not(shop, tmp_path):
    code = (
        "import sys, pathlib; from popbias_pipeline.io.formats.scratch import scratch_folder\n"
        "with scratch_folder(pathlib.Path()) as folder: print(folder, flush=True); input()"
    )
    read, write = os.pipe()
    job = start(sys.executable, "-c", code, stdin=read)
    folder = Path(job.stdout.readline().strip())
    popbias(*BATCH, "--to=lists.csv")
    assert folder.exists()
    job.kill()
    job.communicate()
    os.close(write)
    popbias(*BATCH, "--to=lists.csv")
    assert not list(tmp_path.glob(".popbias-scratch*"))


def test_a_large_csv_keeps_quotes_that_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(user_blocks, "ROWS_PER_BLOCK", 2000)
    rows = pd.DataFrame({"user_id": np.arange(60_000) // 10, "item_id": "a", "score": 1})
    rows.loc[59_999, "item_id"] = 'mug, 5"'
    rows.to_csv(tmp_path / "lists.csv", index=False)
    blocks = list(user_blocks.user_blocks(tmp_path / "lists.csv", ListSettings()))
    assert len(blocks) > 1 and set(pd.concat(blocks)["item_id"]) == {"a", 'mug, 5"'}


def test_a_colon_may_be_in_the_name_of_a_file_of_lists(shop):
    Path("candidates.csv").rename("als 02:00.csv")
    done = popbias("audit", "--train=train.parquet", "--recommendations=als 02:00.csv", "--out=out")
    assert "als 02_00" in done.stdout


def test_a_history_is_one_users_rows_in_any_types(candidates):
    repair = fit_repair(TRAIN, candidates, rescore=True, settings=KEEP)
    own = candidates[candidates["user_id"] == "5"]
    rows = TRAIN[TRAIN["user_id"] == "5"]

    def served(history):
        return repair.apply(own["item_id"], own["score"], history)

    times = {name: pd.to_datetime(rows[name], unit="s") for name in ("timestamp", "last_time")}
    assert served(rows.astype({"item_id": int})) == served(rows.assign(**times)) == served(rows)
    assert served(rows) != served([])
    for many in TRAIN, TRAIN[["user_id", "item_id"]].astype(object):
        with pytest.raises(UserError, match="have 400 users"):
            served(many)


@pytest.mark.slow
def test_a_repair_serves_where_nothing_can_be_written_and_compiles_when_it_opens(
    candidates, tmp_path
):
    fit_repair(TRAIN, candidates, rescore=True, add_candidates=True, settings=KEEP).save(tmp_path)
    code = f"""
import tempfile, numba.core.event as event, pandas as pd
def read_only(**options): raise PermissionError
tempfile.TemporaryFile = read_only
from popbias_pipeline import open_repair
repair = open_repair({str(tmp_path)!r})
rows = pd.DataFrame({{"item": ["3", "3", "4"], "date": "2024-02-01"}})
with event.install_recorder("numba:compile") as compiled:
    for history in ["3", "4"], rows, []:
        assert len(repair.apply(["1", "2", "new"], [3, 2, 1], history, exclude=["2"])) == 10
assert not compiled.buffer
"""
    finish(start(sys.executable, "-c", code))
