"""Seeds, resuming, validation, pruning, and parts of a user's own."""

import inspect
import json
import sys

import pandas as pd
import pytest

from popbias_pipeline import open_run
from popbias_pipeline.pipeline_registry import register_pipelines
from popbias_pipeline.pipelines.ingest import pipeline as ingest
from popbias_pipeline.store.manifest import Manifest
from support import EASE, QUICK_CELLS, cells_file, mlflow_runs, popbias, skewed_log


def test_resuming_redoes_only_what_changed_and_pruning_spares_what_is_used(
    log_file, quick_cells, tmp_path
):
    out = "--out", tmp_path
    popbias("run", log_file, "--cells", quick_cells, *out)
    first = open_run(tmp_path).manifest.run_id
    popbias("run", "--resume", first, "--set", "cells.fair.reranker.strength=0.5", *out)
    second = open_run(tmp_path).manifest
    assert {stage.split(".")[0] for stage in second.stages} == {"fair", "reporting"}
    assert second.artifacts["untreated.weights"].version == first

    before = set(tmp_path.rglob("*.parquet"))
    assert first in popbias("prune", "--keep", 1, *out).stdout
    assert set(tmp_path.rglob("*.parquet")) == before
    popbias("prune", "--keep", 1, "--yes", *out)
    assert [run.run_id for run in Manifest.all(tmp_path)] == [second.run_id]
    left = {path for path in tmp_path.glob("data/0*/**/*") if path.is_file()}
    assert left == {tmp_path / artifact.path for artifact in second.artifacts.values()}

    skewed_log(seed=1).to_csv(tmp_path / "other.csv", index=False)
    popbias("run", tmp_path / "other.csv", "--resume", "latest", *out)
    third = open_run(tmp_path).manifest
    assert {artifact.version for artifact in third.artifacts.values()} == {third.run_id}
    popbias("prune", "--keep", 1, "--yes", *out)
    assert not list(tmp_path.glob(f"data/**/{first}"))


def test_seeds_repeat_cells_and_validation_has_its_own_file_names(log_file, tmp_path):
    model = {"kind": "pairwise", "factors": 4, "epochs": 2}
    cells = {
        "plain": {"model": model},
        "quad": {"model": model, "reranker": "xquad", "against": ["plain"]},
    }
    options = "--seeds", "3,4", "--set", "split.score_on=validation", "--out", tmp_path
    popbias("run", log_file, "--cells", cells_file(tmp_path, cells), *options)
    load = open_run(tmp_path).catalog.load
    values = pd.Series(load(f"{name}.metrics")["value"][0] for name in ("quad", "quad__seed4"))
    row = load("summary").query("cell == 'quad'").iloc[0]
    assert (row["value"], row["sd"], row["seeds"]) == pytest.approx(
        (values.mean(), values.std(), 2)
    )
    assert row["sd"] > 0
    assert load("differences")["seed_low"].notna().any()
    assert sorted(run.data.params["seed"] for run in mlflow_runs(tmp_path)[1]) == list("3344")
    for name in ("train", "test", "metrics", "recommendations"):
        assert not list(tmp_path.rglob(f"{name}.parquet"))


def test_a_reranker_of_your_own(log_file, tmp_path):
    cells = {
        "untreated": QUICK_CELLS["untreated"],
        "mine": {"model": EASE, "reranker": "parts.Reversed"},
    }
    popbias("run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path)
    load = open_run(tmp_path).catalog.load
    plain, mine = (load(f"{name}.recommendations")["item_id"][:20].tolist() for name in cells)
    assert mine == plain[::-1]


def test_a_manifest_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "data/runs/x").mkdir(parents=True)
    (tmp_path / "data/runs/x/manifest.json").write_text(json.dumps({"format_version": 99}))
    assert "Upgrade" in popbias("recommend", "--out", tmp_path, fails=True).stderr


def test_kedro_viz_finds_the_run_its_graph_and_its_sizes(
    log_file, quick_cells, tmp_path, monkeypatch
):
    from kedro_viz.api.rest.responses.run_events import transform_events_to_structured_format
    from kedro_viz.integrations.kedro.hooks_utils import hash_node

    (tmp_path / "pyproject.toml").touch()
    popbias("run", log_file, "--cells", quick_cells, "--out", tmp_path)
    events = json.loads((tmp_path / ".viz/kedro_pipeline_events.json").read_text())
    shown = transform_events_to_structured_format(events)
    assert shown.pipeline.status == "success" and shown.pipeline.duration > 0
    assert hash_node(ingest.create_pipeline().nodes[0]) in shown.nodes
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "kedro_viz.server", None)
    drawn = register_pipelines()["__default__"].nodes
    assert set(map(hash_node, drawn)) == set(shown.nodes)
    assert all(inspect.getfile(node.func).endswith("nodes.py") for node in drawn)
    assert shown.datasets[hash_node("train")].size > 0
    assert json.loads((tmp_path / ".viz/stats.json").read_text())["train"]["rows"] == 3200
