"""What was written against, or stored by, a release still works."""

import json
import shutil

import mlflow
import pandas as pd
import pytest

from popbias_pipeline import open_recommender, open_run
from support import FIXTURES, finish, popbias, start

FOLDERS = "released", "released-657f5ee", "released-f8dd317"
RELEASES = {version: FIXTURES / name for version, name in enumerate(FOLDERS, 1)}


@pytest.fixture(params=RELEASES)
def version(request, tmp_path, monkeypatch):
    """Unpacks that release's folder, and works in it."""
    shutil.unpack_archive(RELEASES[request.param] / "stored.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(RELEASES[request.param])
    return request.param


def assert_same_lists(found, stored):
    # Scores may round otherwise on another processor.
    pd.testing.assert_frame_equal(found[stored.columns], stored, atol=1e-4)


def test_a_stored_run_opens_whole_and_serves_its_lists(version, tmp_path):
    run = open_run()
    assert run.manifest.format_version == version
    loaded = [run.catalog.load(name) for name in run.manifest.artifacts]
    assert len(loaded) == len(list(tmp_path.glob("data/0*/**/*Z/*")))
    for cell in run.cells:
        stored = run.catalog.load(f"{cell}.recommendations")
        assert_same_lists(run.recommender(cell).recommend(k=20), stored)


@pytest.mark.slow
def test_a_stored_run_resumes_and_its_plug_ins_give_the_same_lists(version):
    old = open_run()
    popbias("run", "--resume", old.manifest.run_id)
    new = open_run()
    assert new.manifest.run_id != old.manifest.run_id
    # Format 2's log has repeats, whose order was wrong. Its plug-in model reads no order.
    for cell in {1: old.cells, 2: ["penalised"], 3: ["untreated"]}[version]:
        name = f"{cell}.recommendations"
        assert_same_lists(new.catalog.load(name), old.catalog.load(name))


def test_a_logged_model_serves_its_lists(version):
    stored = open_run().catalog.load("recommended.recommendations")
    model = mlflow.pyfunc.load_model("model")
    served = model.predict(stored[["user_id"]].drop_duplicates(), params={"k": 20})
    assert_same_lists(served.astype({"score": "f4"}), stored)
    assert_same_lists(open_recommender("model/artifacts/cell").recommend(k=20), stored)


@pytest.mark.slow
def test_a_script_prints_the_same(version):
    release = RELEASES[version]
    output = finish(start("python", release / "script.py", env={"PYTHONPATH": str(release)}))
    found = json.loads(output[output.index("{\n") :])
    then = json.loads((release / "script.json").read_text())
    if version == 2:  # its log has repeats, which a new repair now keeps, as the changelog says
        assert len(found["new repair"]) == len(then.pop("new repair"))
    for name, value in then.items():
        assert found[name] == pytest.approx(value, nan_ok=True), name


@pytest.mark.parametrize("version", [2], indirect=True)
def test_a_saved_repair_gives_its_lists(version):
    candidates = open_run().manifest.artifacts["untreated.recommendations"].path
    popbias("rerank", "--repair=repaired/repair", "--candidates", candidates, "--out=again")
    assert_same_lists(
        *(pd.read_parquet(f"{n}/recommendations.parquet") for n in ("again", "repaired"))
    )


@pytest.mark.parametrize("version", [3], indirect=True)
def test_a_rescoring_repair_and_a_two_stage_recommender_give_their_lists(version):
    files = "--train=split/train.parquet", "--candidates=candidates.parquet"
    popbias("rerank", "--repair=repaired/repair", *files, "--out=again")
    assert_same_lists(
        *(pd.read_parquet(f"{n}/recommendations.parquet") for n in ("again", "repaired"))
    )
    stored = pd.read_parquet("recommender_lists.parquet")
    assert_same_lists(open_recommender("recommender").recommend(), stored)


def test_what_was_stored_at_format_4_gives_its_lists(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURES / "stored-format-4/stored.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    run = open_run()
    stored = run.catalog.load("recommended.recommendations")
    assert_same_lists(run.recommender().recommend(k=20), stored)
    stored = pd.read_parquet("recommender_lists.parquet")
    assert_same_lists(open_recommender("recommender").recommend(), stored)
    batch = "rerank", "--repair=repaired/repair", "--train=split/train.parquet", "--out=again"
    batch += ("--candidates=candidates.parquet",)
    assert "--exclude" in popbias(*batch, fails=True).stderr
    popbias(*batch, "--exclude=gone.txt")
    assert_same_lists(
        *(pd.read_parquet(f"{n}/recommendations.parquet") for n in ("again", "repaired"))
    )


def test_what_was_stored_at_format_5_gives_its_lists(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURES / "stored-format-5/stored.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    run = open_run()
    assert list(run.cells) == ["recommended", "powered"]
    for cell in run.cells:
        stored = run.catalog.load(f"{cell}.recommendations")
        assert_same_lists(run.recommender(cell).recommend(k=20), stored)
    stored = pd.read_parquet("recommender_lists.parquet")
    assert_same_lists(open_recommender("recommender").recommend(), stored)
    files = "--train=split/train.parquet", "--candidates=candidates.parquet"
    for name in "repaired", "plain":
        popbias("rerank", f"--repair={name}/repair", *files, f"--out={name}_again")
        folders = f"{name}_again", name
        assert_same_lists(*(pd.read_parquet(f"{n}/recommendations.parquet") for n in folders))
