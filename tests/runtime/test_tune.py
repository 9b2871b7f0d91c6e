import pandas as pd
import pytest
import yaml

from popbias_pipeline import open_run, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.selection.tuning.steps import Steps
from support import EASE, cells_file, popbias, skewed_log


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, log_file, quick_cells):
    out = tmp_path_factory.mktemp("tuned")
    popbias(
        "tune",
        log_file,
        "--cells",
        quick_cells,
        "--trials",
        12,
        "--max-ndcg-loss",
        "6%",
        "--out",
        out,
    )
    return out


def test_the_choice_is_the_fairest_within_the_budget_and_run_accepts_it(tuned, log_file, tmp_path):
    trials = pd.read_parquet(tuned / "trials.parquet")
    affordable = trials[trials["ndcg_assured"] >= 0.94 * trials["ndcg"][0]]
    assert 1 < len(affordable) < len(trials) == 13
    assert list(open_run(tuned).cells) == ["untreated", "tuned"]
    assert (tuned / "frontier.png").read_bytes().startswith(b"\x89PNG")

    validation = "--set", "split.score_on=validation"
    popbias("run", log_file, "--cells", tuned / "tuned.yml", *validation, "--out", tmp_path)
    found = open_run(tmp_path).catalog.load("tuned.metrics").set_index(["metric", "k"])["value"]
    chosen = affordable.query("chosen").iloc[0]
    highest = affordable.loc[affordable["ieo"].idxmax()]
    assert found["ieo", 10] == pytest.approx(chosen["ieo"])
    assert abs(chosen["opportunity_gap"]) <= abs(highest["opportunity_gap"])
    assert open_run(tuned).cells["tuned"].budgets == {"ndcg": 0.06}


def test_an_interrupted_search_resumes(tuned, log_file, quick_cells, tmp_path, monkeypatch):
    scored, score = [], Steps._rerank

    def counted(self, cell):
        scored.append(cell)
        if len(scored) == 7:
            raise KeyboardInterrupt
        score(self, cell)

    monkeypatch.setattr(Steps, "_rerank", counted)
    command = "tune", log_file, "--cells", quick_cells, "--trials", 12, "--max-ndcg-loss", "0.06"
    popbias(*command, "--out", tmp_path, fails=True)
    popbias(*command, "--out", tmp_path)
    assert len(scored) == len(set(scored)) + 1
    assert pd.read_parquet(tmp_path / "trials.parquet").equals(
        pd.read_parquet(tuned / "trials.parquet")
    )


def test_it_says_so_when_nothing_meets_the_budget(log_file, quick_cells, tmp_path):
    ruinous = "tune.rerankers=[{kind: compensation, alpha: [50, 60], beta: 0}]"
    options = "--trials", 2, "--metric", "arp", "--set", ruinous, "--out", tmp_path
    result = popbias("tune", log_file, "--cells", quick_cells, *options, fails=True)
    assert "None of 2 trials improved arp" in result.stderr
    assert not (tmp_path / "tuned.yml").exists()


@pytest.mark.slow
def test_other_test_items_change_no_list_and_no_tuned_setting(tmp_path, monkeypatch):
    small = {"factors": 4, "epochs": 2}
    pairwise, recency = {"kind": "pairwise"} | small, {"half_life": 3}
    cells = {
        "untreated": {"model": pairwise, "recency": recency},
        "pointwise": {"model": {"kind": "pointwise"} | small, "mining": "sam", "objective": "reg"},
        "ease": {"model": EASE, "recency": recency, "reranker": "exposure"},
    }
    log = skewed_log()
    late = log["timestamp"] >= split(log)[1]["timestamp"].min()
    own = log[~late].groupby("user_id")["item_id"].agg(set)
    other = log.copy()
    for user, rows in log[late].groupby("user_id"):
        free = sorted({*log["item_id"], "new"} - own[user] - set(rows["item_id"]))
        other.loc[rows.index, "item_id"] = free[-len(rows) :]
    assert (other["item_id"] != log["item_id"]).equals(late)

    fits, fit = [], Cell.fit
    monkeypatch.setattr(Cell, "fit", lambda cell, *args: fits.append(cell) or fit(cell, *args))
    found = []
    for name, rows in {"a": log, "b": other}.items():
        rows.to_csv(tmp_path / "log.csv", index=False)
        out = tmp_path / name
        common = tmp_path / "log.csv", "--cells", cells_file(tmp_path, cells), "--out", out
        fits.clear()
        popbias(
            "tune",
            *common,
            "--trials",
            8,
            "--max-ndcg-loss",
            "90%",
            "--set",
            "tune.training=[{mining: sam}]",
        )
        assert len(fits) <= 4  # two models in the search, and two after it
        popbias("run", *common)
        lists = [open_run(out).catalog.load(f"{cell}.recommendations") for cell in cells]
        found.append((yaml.safe_load((out / "tuned.yml").read_text()), pd.concat(lists)))
    assert found[0][0] == found[1][0]
    assert found[0][1].equals(found[1][1])


def test_it_tunes_prices_by_group(log_file, quick_cells, tmp_path):
    items = pd.DataFrame({"item_id": [f"{n:03d}" for n in range(80)], "maker": range(80)})
    items.assign(maker=items["maker"] // 16).to_csv(tmp_path / "items.csv", index=False)
    options = f"--set=data.items={tmp_path / 'items.csv'}", "--set=data.columns.group=maker"
    options += ("--set=tune.rerankers=[{kind: exposure, by: group, strength: [0.2, 1.0]}]",)
    options += "--trials=2", "--max-ndcg-loss=50%", "--metric=aplt", "--out", tmp_path
    popbias("tune", log_file, "--cells", quick_cells, *options)
    assert open_run(tmp_path).catalog.load("tuned.prices")["price"].nunique() == 5
