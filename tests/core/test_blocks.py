"""Long work says how far it is."""

import pytest

from popbias_pipeline import split
from popbias_pipeline.core import blocks
from popbias_pipeline.evaluation import bootstrap
from support import EASE, cells_file, popbias, skewed_log


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_LINES", -1)


def test_many_seeds_show_progress_before_any_of_them_trains(log_file, tmp_path):
    cells = cells_file(tmp_path, {"cell": {"model": EASE}})
    said = popbias("run", log_file, "--cells", cells, "--seeds", "0,1", "--out", tmp_path).stderr
    before = said.partition("ingest done")[0]
    assert "planning cell 1 of 2" in before
    assert "opening MLflow run 1 of 2" in before


def test_an_audits_intervals_show_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "WEIGHTS_PER_BLOCK", 50_000)
    monkeypatch.chdir(tmp_path)
    train, test = split(skewed_log())
    train.to_parquet("train.parquet")
    test.to_parquet("test.parquet")
    test.assign(score=range(len(test))).drop(columns="timestamp").to_parquet("lists.parquet")
    files = "--train=train.parquet", "--test=test.parquet", "--recommendations=lists.parquet"
    assert "block of resamples 1 of" in popbias("audit", *files, "--out=audit").stderr
