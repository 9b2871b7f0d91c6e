"""Whole runs of the paper's cells, on a small made-up log."""

import io
import re
import shutil
from itertools import combinations, product

import nbclient
import nbformat
import pandas as pd
import pytest

from popbias_pipeline import audit, open_run
from popbias_pipeline.evaluation.metrics import METRICS
from support import ROOT, finish, mlflow_runs, popbias, start

SMALL = ["--set", "every_model.epochs=3", "--set", "every_model.factors=8"]


@pytest.fixture(scope="module")
def paper(tmp_path_factory, log_file):
    out = tmp_path_factory.mktemp("paper")
    (out / "items.csv").write_text("item_id,title\n000,<b>Tom & Jerry</b>\n001,=1+1\n")
    items = f"data.items={out / 'items.csv'}"
    result = popbias("run", log_file, "--pipeline", "paper", "--out", out, "--set", items, *SMALL)
    assert "pointwise_sam_reg" in result.stdout
    assert result.stdout.lstrip().startswith("On the test split")
    return out


def test_artifacts_are_versioned_parquet_with_the_users_own_ids(paper):
    run = open_run(paper)
    columns = {
        "train": ["user_id", "item_id", "timestamp", "cut_in_time"],
        "test": ["user_id", "item_id", "timestamp"],
        "pairwise_sam/recommendations": ["user_id", "item_id", "rank", "score"],
        "pairwise_sam/metrics": ["metric", "k", "value"],
    }
    for name, expected in columns.items():
        (path,) = paper.glob(f"data/*/{name}.parquet/{run.manifest.run_id}/*.parquet")
        assert list(pd.read_parquet(path)) == expected
    assert "007" in set(run.catalog.load("pairwise_sam.recommendations")["item_id"])
    assert len(run.catalog.load("pairwise_sam.metrics")) == 3 * len([*METRICS, "tail_discoveries"])


def test_mlflow_has_one_comparable_run_for_each_cell(paper):
    client, runs = mlflow_runs(paper)
    stored = open_run(paper)
    assert {run.info.run_name for run in runs} == set(stored.cells)
    for one, two in combinations((run.data.params for run in runs), 2):
        axes = [name for name in sorted(one) if one[name] != two[name]][:3]  # as Compare opens
        assert max(len(params[name]) for params in (one, two) for name in axes) <= 10
    labels = {(run.data.params["Model"], run.data.params["Bias treatment"]) for run in runs}
    assert labels == set(product(["pairwise", "pointwise"], ["none", "sam", "reg", "sam+reg"]))
    assert {run.data.params["pipeline"] for run in runs} == {"paper"}
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert len({(*sorted(run.data.params), *sorted(run.data.metrics)) for run in runs}) == 1
    run = runs[0]
    metrics = stored.catalog.load(f"{run.info.run_name}.metrics").set_index(["metric", "k"])
    assert run.data.metrics["ndcg_at_10"] == metrics["value"]["ndcg", 10]
    assert [point.step for point in client.get_metric_history(run.info.run_id, "loss_bias")] == [
        1,
        2,
        3,
    ]
    assert run.data.params["data.sha256"] == stored.manifest.input_sha256
    assert run.data.tags["version.weights"] == stored.manifest.run_id
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_the_three_tables(paper):
    load = open_run(paper).catalog.load
    assert [len(load(f"table{n}")) for n in (1, 2, 3)] == [10 * 6, 8 * 6, 10 * 3]
    table = load("table3").set_index(["cell", "metric"])
    before, after = (table.loc[cell, "coverage"] for cell in ("pairwise_baseline", "pairwise_sam"))
    assert after["relative"] == pytest.approx(after["value"] / before["value"] - 1)
    changes = load("differences").query("cell == 'pointwise_sam_reg' and metric == 'mid/head'")
    assert changes["against"].tolist() == ["pointwise_baseline", "pointwise_sam", "pointwise_reg"]
    assert (changes["low"] < changes["high"]).all()
    assert r"pairwise\_sam\_reg" in load("table1_tex").decode()


def test_the_report_is_self_contained_and_keeps_text_as_text(paper):
    load = open_run(paper).catalog.load
    html = load("report").decode()
    assert set(re.findall(r'(?:src|href)="(\w+)', html)) == {"data"}
    assert "&lt;b&gt;Tom &amp; Jerry" in html
    ieo = load("table1").set_index(["cell", "metric"])["value"]["pairwise_sam", "ieo"]
    assert f"<td>{ieo:.3f} (" in html
    assert f"Run: {open_run(paper).manifest.run_id}" in html and "evaluation.resamples=40" in html
    exported = pd.read_csv(io.BytesIO(load("exposure_table_csv")), dtype=str)
    assert {"'000", "'=1+1"} <= {*exported["item_id"], *exported["title"]}
    assert r"Tom \& Jerry" in load("exposure_table_tex").decode()


def test_an_audit_of_a_runs_artifacts_gives_its_metrics(paper):
    run = open_run(paper)
    names = "train", "test", "pointwise_reg.recommendations"
    found = audit(*(paper / run.manifest.artifacts[name].path for name in names)).metrics
    own = run.catalog.load("pointwise_reg.metrics")
    assert found["value"][: len(own)].tolist() == pytest.approx(own["value"].tolist())


@pytest.mark.slow
def test_kedro_run_in_a_new_process_on_shuffled_rows_gives_the_same_lists(
    paper, log_file, tmp_path
):
    for name in ("pyproject.toml", ".telemetry"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "conf" / "base", tmp_path / "conf" / "base")
    (tmp_path / "src").mkdir()
    pd.read_csv(log_file, dtype=str).sample(frac=1, random_state=0).to_csv(
        tmp_path / "log.csv", index=False
    )
    params = "data.path=log.csv,every_model.epochs=3,every_model.factors=8,workers=2"
    output = finish(start("kedro", "run", "--pipeline=sam_reg", "--params", params, cwd=tmp_path))
    assert "warning" not in output.lower()
    assert "train_model done in" in output and "Loading data" not in output
    assert output.count("Using") <= 1  # Kedro's notice of its logging, not repeated by workers
    for model in ("pairwise", "pointwise"):
        assert re.search(
            rf"{model}_sam_reg .* against {model}_baseline.\n  Opportunity Gini .* interval", output
        )
    for name in ("pairwise_sam_reg.recommendations", "pointwise_sam_reg.recommendations"):
        assert open_run(tmp_path).catalog.load(name).equals(open_run(paper).catalog.load(name))

    # Selected nodes read an earlier run only when told which.
    nodes = ["run", "--pipelines=sam_reg", "--nodes=pairwise_sam_reg.rank_items", "--params"]
    assert "from_run" in finish(start("kedro", *nodes, params, cwd=tmp_path), fails=True)
    finish(start("kedro", *nodes, "from_run=latest", cwd=tmp_path))
    assert list(open_run(tmp_path).manifest.stages) == ["pairwise_sam_reg.rank_items"]


@pytest.mark.parametrize("cell", ["pairwise_sam", "pointwise_reg"])
def test_a_user_served_alone_gets_the_runs_list(paper, cell):
    run = open_run(paper)
    stored = run.catalog.load(f"{cell}.recommendations").query("user_id == 'u77'")
    served = run.recommender(cell).recommend(["u77"], 20).drop(columns="fallback")
    assert served.equals(stored.reset_index(drop=True))


@pytest.mark.slow
def test_the_notebook_runs():
    notebook = nbformat.read(ROOT / "notebooks" / "explore_a_run.ipynb", 4)
    nbclient.execute(notebook)
    assert "At a loss of 10%" in str([cell.get("outputs") for cell in notebook.cells])
