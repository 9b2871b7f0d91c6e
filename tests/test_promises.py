"""What was written against, or stored by, release c4db8a1 still works."""

import json
import shutil

import mlflow
import pandas as pd
import pytest

from popbias_pipeline import open_run
from support import FIXTURES, finish, popbias, start

RELEASED = FIXTURES / "released"
CELLS = "pairwise", "together", "untreated", "recommended"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASED / "stored.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(RELEASED)
    return tmp_path


def assert_same_lists(found, stored):
    # Scores may round otherwise on another processor.
    pd.testing.assert_frame_equal(found[stored.columns], stored, atol=1e-4)


def test_a_stored_run_opens_whole_and_serves_its_lists(folder):
    run = open_run(folder)
    assert run.manifest.format_version == 1
    loaded = [run.catalog.load(name) for name in run.manifest.artifacts]
    assert len(loaded) == len(list(folder.glob("data/0*/**/*Z/*")))
    for cell in CELLS:
        stored = run.catalog.load(f"{cell}.recommendations")
        assert_same_lists(run.recommender(cell).recommend(k=20), stored)


def test_a_stored_run_resumes_and_its_plug_ins_give_the_same_lists(folder):
    old = open_run(folder)
    popbias("run", "--resume", old.manifest.run_id)
    new = open_run(folder)
    assert new.manifest.run_id != old.manifest.run_id
    for cell in CELLS:
        name = f"{cell}.recommendations"
        assert_same_lists(new.catalog.load(name), old.catalog.load(name))


def test_a_logged_model_serves_its_lists(folder):
    stored = open_run(folder).catalog.load("recommended.recommendations")
    model = mlflow.pyfunc.load_model(folder / "model")
    served = model.predict(stored[["user_id"]].drop_duplicates(), params={"k": 20})
    assert_same_lists(served.astype({"score": "f4"}), stored)


def test_a_script_prints_the_same_figures(folder):
    output = finish(start("python", RELEASED / "script.py", env={"PYTHONPATH": str(RELEASED)}))
    found, then = (
        json.loads(text[text.index("{") :])
        for text in (output, (RELEASED / "script.json").read_text())
    )
    assert {name: found[name] for name in then} == pytest.approx(then, nan_ok=True)
