"""A Kedro user's habits, tried on a copy of the project."""

import shutil
import sqlite3

import pandas as pd
import pytest
import s3fs
import yaml
from kedro.framework.session import KedroSession
from moto.server import ThreadedMotoServer

from popbias_pipeline import UserError, open_run, split
from popbias_pipeline.runtime.session import Session
from support import QUICK_CELLS, ROOT, cells_file, finish, popbias, skewed_log, start, wait_for

PIPELINE = """
from kedro.pipeline import Node, Pipeline

def create_pipeline():
    return Pipeline([
        Node(lambda train: train["item_id"].value_counts(), "train", "counts_plot"),
        Node(lambda c, n: c.head(n).reset_index(), ["counts_plot", "params:seed"], "bestsellers"),
    ])
"""
HOOKS = """
from kedro.framework.hooks import hook_impl

class Watch:
    @hook_impl
    def after_node_run(self, node, inputs, outputs):
        if node.name == "temporal_split":
            print("saw", len(inputs["interactions"]), len(outputs["train"]))
"""


def configure(project, **files):
    for name, content in files.items():
        (project / "conf" / "local" / f"{name}.yml").write_text(yaml.safe_dump(content))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("KEDRO_ENV")
    for name in ("pyproject.toml", ".telemetry"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "conf/base", tmp_path / "conf/base")
    (tmp_path / "src").mkdir()  # the installed package serves, whose kernels are compiled
    (tmp_path / "conf" / "local").mkdir()
    quick = {f"my_{name}": cell | {"against": []} for name, cell in QUICK_CELLS.items()}
    configure(
        tmp_path,
        cells={"cells": quick, "pipelines": {"sam_reg": list(quick)}},
        parameters={"evaluation": {"resamples": 20}, "workers": 1},
    )
    return tmp_path


@pytest.fixture(scope="module")
def plain(tmp_path_factory, log_file, quick_cells):
    out = tmp_path_factory.mktemp("plain")
    popbias("run", log_file, "--cells", quick_cells, "--out", out)
    return open_run(out).catalog.load("fair.recommendations")


def kedro(project, *args, fails=False, env=None):
    return finish(start("kedro", *args, cwd=project, env=env), fails)


def run(project, session=Session, **params):
    with session.create(project, runtime_params=params) as opened:
        opened.run()
    return open_run(project)


@pytest.mark.slow
def test_a_created_pipeline_runs_alone_or_with_ours(project, log_file):
    shutil.copytree(ROOT / "src", project / "src", dirs_exist_ok=True)
    kedro(project, "pipeline", "create", "mine")
    (project / "src/popbias_pipeline/pipelines/mine/pipeline.py").write_text(PIPELINE)
    (project / "conf/base/parameters_mine.yml").write_text("seed: 2")
    configure(
        project, catalog={"bestsellers": {"type": "pandas.CSVDataset", "filepath": "top.csv"}}
    )
    counts = split(log_file)[0]["item_id"].value_counts().tolist()

    def top(pipelines, params):
        kedro(project, "run", f"--pipelines={pipelines}", f"--params={params}")
        return pd.read_csv(project / "top.csv")["count"].tolist()

    assert top("mine", f"data.path={log_file}") == counts[:2]
    assert top("mine,sam_reg", f"data.path={log_file},seed=3,workers=2") == counts[:3]
    assert top("mine", "seed=4") == counts[:4]  # from the latest run
    assert open_run(project).manifest.cells == ["my_untreated", "my_fair"]
    for typo in ("dta.path=x", "data.pth=x", "sedd=1"):
        assert "unknown key" in kedro(project, "run", f"--params={typo}", fails=True)


def test_a_mistyped_key_in_conf_is_refused(project):
    configure(project, parameters={"splt": {"by": "global"}, "anything_else": 1})
    with pytest.raises(UserError, match="unknown key 'splt'"):
        run(project)


@pytest.mark.slow
def test_the_log_can_be_a_sql_table(project, plain, log_file):
    with sqlite3.connect(project / "shop.db") as db:
        skewed_log().rename(columns={"user_id": "buyer"}).to_sql("orders", db, index=False)
    table = {"type": "pandas.SQLTableDataset", "table_name": "orders", "credentials": "shop"}
    credentials = {"shop": {"con": f"sqlite:///{project}/shop.db"}}
    configure(project, catalog={"raw_log": table}, credentials=credentials)
    stored = run(project, data={"columns": {"user": "buyer"}})
    assert stored.catalog.load("my_fair.recommendations").equals(plain)
    assert b"Popularity bias: raw_log" in stored.catalog.load("report")

    assert list(run(project, from_run="latest").manifest.stages) == ["reporting.write_report"]
    with sqlite3.connect(project / "shop.db") as db:
        db.execute("DELETE FROM orders WHERE buyer = 'u1'")
    assert "ingest" in run(project, from_run="latest").manifest.stages
    with pytest.raises(UserError, match=r"Both log\.csv and the catalog's raw_log"):
        run(project, data={"path": str(log_file)})


@pytest.mark.slow
def test_the_log_and_the_lists_can_be_in_an_object_store(project, plain):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        store = {"key": "made-up", "secret": "made-up", "endpoint_url": address}
        s3fs.S3FileSystem(**store).mkdir("shop")
        skewed_log().to_parquet("s3://shop/log.parquet", storage_options=store)
        remote = {"type": "pandas.ParquetDataset", "credentials": "store"}
        catalog = {
            "raw_log": remote | {"filepath": "s3://shop/log.parquet"},
            "my_fair.recommendations": remote | {"filepath": "s3://shop/lists.parquet"},
        }
        configure(project, catalog=catalog, credentials={"store": store})
        run(project)
        assert pd.read_parquet("s3://shop/lists.parquet", storage_options=store).equals(plain)
    finally:
        server.stop()


def test_our_own_datasets_refuse_a_remote_path(project, log_file):
    entry = {"type": "popbias_pipeline.runtime.datasets.TableDataset", "versioned": True}
    configure(project, catalog={"train": entry | {"filepath": "s3://shop/train.parquet"}})
    with pytest.raises(UserError, match="cannot write s3://shop/train"):
        run(project, data={"path": str(log_file)})
    assert not list(project.glob("data/0*"))


@pytest.mark.slow
def test_any_entry_can_be_a_stock_dataset(project, plain, log_file):
    def stock(kind, file):
        return {"type": kind, "filepath": f"swapped/{file}"}

    catalog = {
        "train": stock("pandas.CSVDataset", "train.csv"),
        "test": stock("pandas.ParquetDataset", "test.parquet") | {"versioned": True},
        "{cell}.examples": {"type": "MemoryDataset"},
        "{cell}.losses": {"type": "MemoryDataset"},
        "{cell}.weights": stock("pickle.PickleDataset", "{cell}.pickle"),
        "summary": stock("pandas.JSONDataset", "summary.json"),
        "report": stock("text.TextDataset", "report.html"),
    }
    configure(project, catalog=catalog)
    stored = run(project, data={"path": str(log_file)}, workers=2)
    assert stored.catalog.load("my_fair.recommendations").equals(plain)
    assert len(list((project / "swapped").iterdir())) == 5
    # Another run may have written those files since, so resuming makes them again.
    assert "temporal_split" in run(project, from_run="latest").manifest.stages


def test_a_plain_kedro_session_keeps_the_books(project, plain, log_file):
    stored = run(project, KedroSession, data={"path": str(log_file)}, seeds=[0, 1])
    assert stored.catalog.load("my_fair__seed1.recommendations")["item_id"].equals(plain["item_id"])


@pytest.mark.slow
def test_a_plug_ins_hooks_see_each_nodes_data(project, log_file):
    (project / "watch.py").write_text(HOOKS + "\nhooks = Watch()")
    (about := project / "watch-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: watch\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[kedro.hooks]\nwatch = watch:hooks\n")
    params = f"--params=data.path={log_file},workers=2"
    assert "saw 4000 3200" in kedro(project, "run", params, env={"PYTHONPATH": str(project)})


@pytest.mark.slow
def test_python_m_with_the_sequential_runner_stays_in_one_process(tmp_path, log_file):
    """It runs outside any project, on the package's own conf."""
    cells = {"cell": {"model": {"kind": "parts.Waits", "flag": str(tmp_path / "flag")}}}
    params = f"data.path={log_file},cells_file={cells_file(tmp_path, cells)},workers=2"
    options = "--runner", "SequentialRunner", "--params", params
    process = start("python", "-m", "popbias_pipeline", *options, cwd=tmp_path)
    wait_for((tmp_path / "flag").exists, process)
    trained_in = int((tmp_path / "flag").read_text())
    (tmp_path / "flag").unlink()
    finish(process)
    assert trained_in == process.pid
    assert open_run(tmp_path).manifest.cells == ["cell"]
