"""A changed plug-in or release redoes what it made, and a missing plug-in hides no table."""

import sys

import pytest

from popbias_pipeline import UserError, open_run
from popbias_pipeline.core import code
from support import EASE, cells_file, popbias

PLUG_IN = """
from {name}_helper import WEIGHT
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.rerankers.base import best_by

class Mine(Reranker):
    def choose(self, candidates, history, prices, k):
        return best_by(candidates, candidates.scores - WEIGHT * history.popularity[candidates.items], k)
"""  # noqa: E501


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Writes the module `mine`, whose weight lies in a second module."""

    def forget():
        for name in ("mine", "mine_helper"):
            sys.modules.pop(name, None)

    def write(weight):
        (tmp_path / "mine.py").write_text(PLUG_IN.format(name="mine"))
        (tmp_path / "mine_helper.py").write_text(f"WEIGHT = {weight}")
        forget()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(0)
    monkeypatch.syspath_prepend(tmp_path)
    yield write
    forget()


@pytest.mark.slow
def test_resuming_notices_changed_code(plug_in, log_file, tmp_path, monkeypatch):
    def redone():
        popbias("run", "--resume", "latest", "--out", tmp_path)
        return {stage.split(".")[0] for stage in open_run(tmp_path).manifest.stages}

    cells = {"plain": {"model": EASE}, "own": {"model": EASE, "reranker": "mine.Mine"}}
    popbias("run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path)
    assert redone() == {"reporting"}  # the report names its run
    plug_in(0.5)
    assert redone() == {"own", "reporting"}
    monkeypatch.setattr(code, "_release", lambda: "the next release")
    assert {"ingest", "plain", "own"} <= redone()

    (tmp_path / "mine.py").unlink()
    del sys.modules["mine"]
    run = open_run(tmp_path)
    assert len(run.catalog.load("own.metrics")) and len(run.recommender("plain").recommend())
    with pytest.raises(UserError, match="cannot import mine"):
        run.recommender("own")


def test_the_tuner_notices_a_changed_plug_in(plug_in, log_file, quick_cells, tmp_path):
    command = "tune", log_file, "--cells", quick_cells, "--out", tmp_path, "--trials", 1
    options = "--metric", "arp", "--max-ndcg-loss", "99%"
    options += "--set", "tune.rerankers=[{kind: mine.Mine}]"
    assert "None of 1 trials" in popbias(*command, *options, fails=True).stderr
    plug_in(0.001)
    popbias(*command, *options)
