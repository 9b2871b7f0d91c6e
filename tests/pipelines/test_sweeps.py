"""Sweeps, the search of re-rankers, and a run from Python. All data is made up."""

import subprocess
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, __version__, audit, fit, run, split
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.mining import Miner
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.rerankers.base import best_by
from popbias_pipeline.runtime.loader import load_settings
from popbias_pipeline.store.provenance import provenance
from popbias_pipeline.tracking.records import short_name
from popbias_pipeline.workflows.stock import are_newly_buried
from support import EASE, mlflow_runs, popbias, skewed_log

LOG = skewed_log(600, 120)
QUICK = {"workers": 1, "evaluation.resamples": 30}


def treated(reranker, setting, values):
    return {"model": EASE, "reranker": reranker, "against": ["plain"], "sweep": {setting: values}}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    cells = {
        "plain": {"model": EASE},
        "balance": treated("balance", "reranker.strength", [0, 1, 8]),
        "power": treated("power", "reranker.power", [0, 0.5, 2]),
    }
    folder = tmp_path_factory.mktemp("swept")
    return folder, run(LOG, cells=cells, seeds=[0, 1], out=folder, settings=QUICK)


def test_a_sweep_is_a_system_a_value_on_one_model(swept):
    folder, stored = swept
    assert stored.manifest.cells[:4] == ["plain", "balance_0", "balance_1", "balance_8"]
    trained = [name for name in stored.manifest.stages if ".train_" in name]
    assert (
        sorted(name.partition(".")[0] for name in trained) == ["plain"] * 2 + ["plain__seed1"] * 2
    )
    curves = stored.load("curves").query("cell == 'power' and seed == 0").sort_values("value")
    own = stored.load("power_0_5.metrics").query("k == 10 and metric == 'ndcg'")["value"].item()
    assert curves["ndcg"].iloc[1] == pytest.approx(own) and set(curves["setting"]) == {
        "reranker.power"
    }
    losses = 1 - curves["ndcg"] / curves["ndcg"].iloc[0]
    wanted = np.interp(0.1, losses, curves["opportunity_gini"])
    table = stored.load("at_equal_accuracy").set_index(["cell", "loss", "metric"])
    assert table["value"]["power", 0.1, "opportunity_gini"] == pytest.approx(wanted)
    assert stored.load("curves_pdf").startswith(b"%PDF")
    assert "At a loss of 10%" in stored._repr_html_()
    logged = {one.info.run_name: one.data.params for one in mlflow_runs(folder)[1]}
    assert logged["power_0_5"]["sweep.value"] == "0.5"
    assert stored.manifest.provenance["versions"]["popbias-pipeline"] == __version__


def test_outside_lists_of_the_same_split_join_the_table(swept, tmp_path):
    folder, stored = swept
    mine = stored.load("power_2.recommendations")
    settings = {"evaluation.resamples": 30}
    found = audit(stored.load("train"), stored.load("test"), {"mine": mine}, settings=settings)
    found.save(tmp_path)
    assert "Leave it" in found._repr_html_() or "Repair it" in found._repr_html_()
    popbias("table", folder, tmp_path, "--format=csv", "--to", tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv").set_index(["cell", "metric"])
    assert table["source"].nunique() == 1 and set(table["baseline"]) == {"plain"}
    for metric in "ndcg", "opportunity_gini":
        assert table["p"]["mine", metric] == pytest.approx(table["p"]["power_2", metric])


@pytest.mark.slow
def test_its_table_compiles(swept, tmp_path):
    body = swept[1].load("at_equal_accuracy_tex").decode()
    assert "seeds 0, 1" in body and "95\\% interval" in body
    start = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
    (tmp_path / "a.tex").write_text(f"{start}{body}\\end{{document}}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"mining.shaer": [1]}, "unknown key"),
        ({"mining.share": [0.5, 2]}, "less than or equal to 1"),
        ({"reranker.strength": [1]}, "no setting of a part"),
        ({"mining.share": [0.5, 0.5]}, "two systems"),
    ],
)
def test_a_bad_sweep_is_refused(sweep, words):
    with pytest.raises(UserError, match=words):
        load_settings({"cells": {"mine": {"model": "pairwise", "mining": "sam", "sweep": sweep}}})


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_sams_share_mixes_balanced_and_uniform_examples(share):
    history = Dataset.of(LOG)
    rows = np.flatnonzero(history.items == 3).repeat(20)

    def more_popular(miner):
        drawn = Miner.parse(miner).sampler(history)(rows, np.random.default_rng(0))
        return (history.popularity[drawn] > history.popularity[3]).mean()

    wanted = share * more_popular("sam") + (1 - share) * more_popular("uniform")
    assert more_popular({"kind": "sam", "share": share}) == pytest.approx(wanted, abs=0.02)


class Penalty(Reranker):
    weight: float = 50
    ranges: ClassVar = {"weight": {"log": [0.001, 1]}}

    def choose(self, candidates, history, prices, k):
        penalty = self.weight * np.log1p(history.popularity[candidates.items])
        return best_by(candidates, candidates.scores - penalty, k)


@pytest.mark.parametrize(
    "reranker", [{"kind": "balance", "strength": 16}, Penalty()], ids=["ours", "yours"]
)
def test_a_search_covers_the_reranker(reranker):
    train, test = split(LOG)
    cells = {"plain": {"model": EASE}, "searched": {"model": EASE, "reranker": reranker}}
    cells["searched"]["search"] = {"trials": 6, "max_ndcg_loss": 0.1}
    cells["plain"]["search"] = cells["searched"]["search"]
    lists = {name: fit(train, cell).recommend() for name, cell in cells.items()}
    changes = audit(train, test, lists, settings=QUICK).differences.set_index("metric")["relative"]
    assert changes["ndcg"] > -0.1 and changes["opportunity_gini"] < 0


def test_on_a_random_test_balance_lifts_no_bestseller(tmp_path):
    rng = np.random.default_rng(0)
    rated = [
        (f"u{user}", f"{item:03d}") for user in range(600) for item in rng.choice(120, 24, False)
    ]
    test = pd.DataFrame(rated, columns=["user_id", "item_id"]).merge(
        LOG.iloc[:, :2], how="left_anti"
    )
    is_to_taste = test["user_id"].str[1:].astype(int) % 4 == test["item_id"].astype(int) % 4
    test.assign(rating=np.where(is_to_taste, 5, 1)).to_parquet(tmp_path / "test.parquet")
    cells = {
        "plain": {"model": EASE},
        "fair": {"model": EASE, "reranker": "balance", "against": ["plain"]},
    }
    protocol = {"evaluation.candidates": "test", "data.min_rating": 4, "evaluation.cutoffs": [5]}
    protocol["data.test"] = str(tmp_path / "test.parquet")
    stored = run(LOG.assign(rating=5), cells=cells, out=tmp_path, settings=QUICK | protocol)
    assert stored.load("differences").set_index("metric")["change"]["arp"] < 0


def test_the_luck_of_training_buries_nothing_and_a_real_fall_does():
    rng = np.random.default_rng(0)
    popularity = 3000 / np.arange(1, 1001) ** 0.7
    before, after = (
        pd.DataFrame(
            {"popularity_now": popularity, "exposure": np.maximum(rng.normal(4, 2, 1000), 0) ** 2}
        )
        for _ in range(2)
    )
    settings = EvaluationSettings()
    assert are_newly_buried(before, after, settings, is_retrained=False).sum() > 30
    assert not are_newly_buried(before, after, settings, is_retrained=True).any()
    before.loc[500, "exposure"], after.loc[500, "exposure"] = 400, 0
    assert np.flatnonzero(are_newly_buried(before, after, settings, True)).tolist() == [500]
    before.loc[:9, "exposure"] = np.geomspace(900, 300, 10)
    after.loc[:9, "exposure"] = 0
    assert are_newly_buried(before, after, settings, True)[
        :10
    ].all()  # also where many fall at once


def test_every_cell_has_its_own_ten_characters():
    names = list(load_settings({}).cells)
    assert len({short_name(name, names)[:10] for name in names}) == len(names)
    assert short_name("recommended", names) == "recommended"


def test_the_command_line_is_kept_without_passwords(monkeypatch):
    urls = (
        "postgresql://ann:s3cret@db/shop#log",
        "--params=data.test=mysql://db/a?password=s3cret#t,k=1",
    )
    monkeypatch.setattr("sys.argv", ["/bin/popbias", "run", *urls])
    command = provenance()["command"]
    assert "s3cret" not in command and command.startswith(
        "popbias run 'postgresql://ann:***@db/shop#log'"
    )
