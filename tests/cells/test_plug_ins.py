import re

import pandas as pd
import pytest
import yaml

from popbias_pipeline import UserError, open_run
from popbias_pipeline.cells.cell import Cell
from support import ROOT, cells_file, mlflow_runs, popbias, top_lists

MISTAKES = """
import numpy as np
from popbias_pipeline.mining import Miner
from popbias_pipeline.models import Ease, Model
from popbias_pipeline.objectives import Objective, Terms
from popbias_pipeline.rerankers import Reranker

class Typo(Objective):
    def terms(self, batch, pair_loss):
        return batch.observd

class NoMean(Objective):
    def terms(self, batch, pair_loss):
        return Terms(batch.observed, 0.0)

class Outside(Miner):
    def sampler(self, history):
        return lambda rows, rng: np.full((len(rows), 4), history.n_items)

class Half(Model):
    def fit(self, task): ...

class Narrow(Ease):
    def scorer(self, weights, history, recency):
        return lambda users: np.zeros((len(users), 3))

class Bare(Reranker):
    def choose(self, candidates, history, prices, k):
        return candidates.items
"""


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ({"objective": "mistakes.Typo"}, r"mistakes.Typo failed in terms \(.*line 10\).*observd"),
        ({"objective": "mistakes.NoMean"}, "mistakes.NoMean failed.*single numbers"),
        ({"mining": "mistakes.Outside"}, "mistakes.Outside failed.*from 0 to"),
        ({"model": "mistakes.Half"}, "mistakes.Half lacks the method scorer"),
        ({"model": "mistakes.Narrow"}, "mistakes.Narrow failed.*users x items"),
        ({"model": "ease", "reranker": "mistakes.Bare"}, "mistakes.Bare failed.*best_by"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(cell, words, history, tmp_path, monkeypatch):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=words):
        top_lists(Cell.parse({"model": "pairwise"} | cell), history, 5)


def tutorial(folder, monkeypatch):
    blocks = re.findall(
        r"(?s)```(?:python|yaml)\n(# (\S+)\n.*?)```", (ROOT / "docs/your-method.md").read_text()
    )
    for text, name in blocks:
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(folder)


@pytest.mark.slow
def test_the_tutorial_goes_from_a_new_loss_to_its_curve(log_file, tmp_path, monkeypatch):
    tutorial(tmp_path, monkeypatch)
    flags = "--cells", tmp_path / "mine.yml", "--seeds=0,1", "--set=every_model.epochs=6"
    assert "curves.pdf" in popbias("run", log_file, *flags, "--out", tmp_path).stdout
    run = open_run(tmp_path)
    assert set(run.load("curves")["cell"]) == {"absorbed", "sam", "balance"}
    pull = run.load("absorbed_0_1.weights")["item_pull"]
    assert pull.ndim == 1 and pull[0] > 0


@pytest.mark.slow
def test_the_documented_parts_search_run_and_tune(log_file, tmp_path, monkeypatch):
    tutorial(tmp_path, monkeypatch)
    absorbed = {"model": "pairwise", "objective": "my_loss.Absorbed"}
    cells = {"absorbed": absorbed, "svd": {"model": "my_parts.Svd"}}
    cells["penalised"] = cells["svd"] | {"reranker": "my_parts.LogPenalty", "against": ["svd"]}
    given = log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path
    popbias("run", *given, "--search", 2, "--seeds", "0,1", "--set", "search.max_epochs=24")
    run = open_run(tmp_path)
    trials = {name: run.catalog.load(f"{name}.model_trials") for name in ("absorbed", "svd")}
    assert {table["number"].nunique() for table in trials.values()} == {2}
    assert len(trials["absorbed"]) < 2 * 24 / 4  # a trial stopped early
    assert trials["svd"].query("chosen")["ndcg"].item() == trials["svd"]["ndcg"].max()
    near = trials["absorbed"].query("ndcg_loss_at_most <= 0.05")
    assert near.query("chosen")["ieo"].item() > 0.95 * near["ieo"].max()
    epochs = run.catalog.load("absorbed.chosen_model").model.epochs
    assert len(run.catalog.load("absorbed__seed1.losses")) == epochs
    logged = {r.info.run_name: r.data.params for r in mlflow_runs(tmp_path)[1]}
    assert logged["absorbed__seed1"]["model.epochs"] == str(epochs)
    assert len(run.catalog.load("penalised.treatment_trials")) == 2
    assert len(run.recommender("penalised").recommend_for(["000", "004"])) == 10

    ranges = "tune.training=[{model: {factors: [2, 9]}}]"
    popbias("tune", *given, "--cell=svd", "--trials=12", "--max-ndcg-loss=50%", "--set", ranges)
    tried = {
        yaml.safe_load(cell)["model"]["factors"]
        for cell in pd.read_parquet(tmp_path / "trials.parquet")["cell"]
    }
    assert len(tried) > 2 and tried <= set(range(2, 10))
