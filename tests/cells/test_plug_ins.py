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


def test_the_documented_parts_search_run_and_tune(log_file, tmp_path, monkeypatch):
    code, cells = re.findall(
        r"(?s)```(?:python|yaml)\n(.*?)```", (ROOT / "docs/your-method.md").read_text()
    )
    (tmp_path / "my_parts.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    given = (
        log_file,
        "--cells",
        cells_file(tmp_path, yaml.safe_load(cells)["cells"]),
        "--out",
        tmp_path,
    )
    popbias("run", *given, "--search", 2, "--seeds", "0,1", "--set", "search.max_epochs=24")
    run = open_run(tmp_path)
    trials = {
        name: run.catalog.load(f"{name}.model_trials") for name in ("plain", "absorbed", "svd")
    }
    assert {table["number"].nunique() for table in trials.values()} == {2}
    assert len(trials["plain"]) < 2 * 24 / 4  # a trial stopped early
    assert trials["plain"].query("chosen")["ndcg"].item() == trials["plain"]["ndcg"].max()
    near = trials["absorbed"].query("ndcg_loss_at_most <= 0.05")
    assert near.query("chosen")["ieo"].item() > 0.95 * near["ieo"].max()
    epochs = run.catalog.load("absorbed.chosen_model").model.epochs
    assert len(run.catalog.load("absorbed__seed1.losses")) == epochs
    assert run.catalog.load("absorbed.weights")["item_pull"][0] > 0
    logged = {r.info.run_name: r.data.params for r in mlflow_runs(tmp_path)[1]}
    assert logged["absorbed__seed1"]["model.epochs"] == str(epochs)
    assert len(run.recommender("penalised").recommend_for(["000", "004"])) == 10

    ranges = "tune.training=[{model: {factors: [2, 9]}}]"
    popbias("tune", *given, "--cell=svd", "--trials=12", "--max-ndcg-loss=50%", "--set", ranges)
    tried = {
        yaml.safe_load(cell)["model"]["factors"]
        for cell in pd.read_parquet(tmp_path / "trials.parquet")["cell"]
    }
    assert len(tried) > 2 and tried <= set(range(2, 10))
