"""`fit` is the DAG without Kedro: the same lists, also when saved, opened or pickled."""

import doctest
import pickle
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import popbias_pipeline
from popbias_pipeline import api, fit, fit_repair, open_recommender, open_run, rerank, split
from support import ROOT, log_of, popbias, shop_log, skewed_log

SHOP = {
    "data.columns.user": "buyer",
    "data.repeats": "keep",
    "data.k_core": 8,
    "split.at": "2024-04-01",
    "evaluation.users": "known",
}


@pytest.mark.parametrize("settings", [{}, SHOP, {"data.order": "random", "seeds": 3}])
def test_on_a_runs_train_it_gives_that_runs_lists(settings, tmp_path):
    log = shop_log().rename(columns={"user_id": "buyer"}) if settings == SHOP else skewed_log()
    log.to_csv(tmp_path / "log.csv", index=False)
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    cells = "--set=pipelines.sam_reg=[untreated, recommended]"
    popbias("run", tmp_path / "log.csv", cells, *flags, "--out", tmp_path)
    run = open_run(tmp_path)
    stored = tmp_path / run.manifest.artifacts["train"].path
    for cell, train in {"untreated": stored, "recommended": run.catalog.load("train")}.items():
        fitted = fit(train, cell, settings=settings)
        fitted.save(tmp_path / "saved")
        expected = run.catalog.load(f"{cell}.recommendations").assign(fallback=False)
        assert fitted.recommend(k=20).equals(expected)
        for copy in (open_recommender(tmp_path / "saved"), pickle.loads(pickle.dumps(fitted))):
            assert copy.recommend(k=20).equals(expected)


def test_recency_remembers_a_staple():
    log = log_of({"ann": "abcda", "bob": "ab"})
    dataset = fit(log, {"model": "counts"}, settings={"data.repeats": "keep"}).dataset
    own = pd.Series(dataset.age[:4], dataset.item_ids[dataset.items[:4]])
    assert own.to_dict() == {"a": 0, "d": 1, "c": 2, "b": 3}
    assert dataset.counts[:4].tolist() == [2, 1, 1, 1]
    assert dataset.last_times[0] - dataset.first_times[0] == 4


def test_a_treatment_is_set_in_python_as_on_the_command_line():
    train = split(skewed_log())[0]
    settings = {"reranker.strength": 0.5}
    fitted = fit(train, {"model": "counts", "reranker": "exposure"}, settings=settings)
    assert fitted.cell.reranker.strength == 0.5
    candidates = fitted.recommend(k=30)
    half = fit_repair(train, candidates, "exposure", settings=settings)
    assert np.allclose(2 * half.prices, fit_repair(train, candidates, "exposure").prices)
    assert fit_repair(train, candidates, settings=settings).reranker.strength == 0.5
    assert rerank(train, candidates, settings=settings).equals(
        rerank(train, candidates, {"strength": 0.5})
    )


def test_an_item_table_can_be_a_dataframe():
    items = pd.DataFrame({"item_id": [f"{n:03d}" for n in range(80)], "maker": np.arange(80) % 5})
    cell = {"model": "counts", "reranker": {"kind": "exposure", "by": "group"}}
    fitted = fit(skewed_log(), cell, items=items, settings={"data.columns.group": "maker"})
    assert len(set(fitted.prices)) == 5


@pytest.mark.slow
def test_it_loads_no_kedro_mlflow_or_tensorflow(log_file, tmp_path):
    code = """if True:
        import sys, popbias_pipeline as p
        p.fit(sys.argv[1], "untreated").save(sys.argv[2])
        p.open_recommender(sys.argv[2]).recommend_for(["000"])
        print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code, log_file, tmp_path], text=True)
    assert not {"tensorflow", "kedro", "mlflow"} & set(loaded.split())


def test_the_examples_of_the_api_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(popbias_pipeline, name) for name in popbias_pipeline.__all__}
    failed, attempted = doctest.testmod(api, extraglobs=names | {"log": skewed_log()})
    assert attempted and not failed


@pytest.mark.slow
def test_the_notebook_goes_from_a_dataframe_to_an_audit():
    notebook = nbformat.read(ROOT / "notebooks" / "fit_and_audit.ipynb", 4)
    nbclient.execute(notebook)
    assert "than untreated" in str([cell.get("outputs") for cell in notebook.cells])


def test_a_row_that_is_dated_a_year_ahead_does_not_age_all_others(said):
    log = shop_log()
    stray = log[:1].assign(item_id="stray", date=pd.Timestamp("2025-04-01"))
    dataset = fit(pd.concat([log, stray]), {"model": "counts"}).dataset
    assert dataset.cut.clock == log["date"].max().timestamp()
    assert dataset.popularity_now[dataset.item_ids == "stray"] == 1 < dataset.popularity_now.max()
    assert "1 rows are dated over a week after all others" in said.text
