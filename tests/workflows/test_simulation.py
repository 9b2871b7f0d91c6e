import numpy as np
import pandas as pd
import pytest

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.workflows.simulation import Simulation, simulate
from support import popbias, skewed_log

LIKES = skewed_log(300, 200, 30)


def test_random_is_even_and_most_popular_is_not(tmp_path):
    LIKES.drop(columns="timestamp").to_csv(tmp_path / "likes.csv", index=False)
    options = "--rounds", 4, "--seeds", "0,1", "--set=workers=1", "--set=simulate.known=0.2"
    popbias("simulate", tmp_path / "likes.csv", *options, "--out", tmp_path)
    rounds = pd.read_parquet(tmp_path / "rounds.parquet")
    assert list(rounds) == [
        "cell",
        "round",
        "clicks",
        "opportunity_gap",
        "coverage",
        "opportunity_gini",
    ]
    last = rounds.query("round == 4").set_index("cell")
    assert list(last.index) == ["untreated", "recommended", "most_popular", "random"]
    assert (
        abs(last["opportunity_gap"]["random"])
        < 0.06
        < 0.5
        < last["opportunity_gap"]["most_popular"]
    )
    expected = 4 * 300 * 24 / 194 * np.sum(1 / np.log2(np.arange(10) + 2))
    assert last["clicks"]["random"] == pytest.approx(expected, rel=0.12)
    forgetful = pd.read_parquet(tmp_path / "rounds_without_memory.parquet")
    assert set(forgetful["cell"]) == {"untreated"}
    page = (tmp_path / "report.html").read_text()
    assert (
        f"Without that memory, untreated wins {forgetful.query('round == 4')['clicks'].mean():,.0f}"
        in page
    )
    assert (rounds.groupby("cell")[["clicks", "coverage"]].diff().dropna() >= 0).all(axis=None)


def test_a_cell_sees_only_what_was_known_or_clicked(monkeypatch):
    sizes, fit = [], Cell.fit
    monkeypatch.setattr(Cell, "fit", lambda c, h, *a: sizes.append(len(h.items)) or fit(c, h, *a))
    rounds = simulate(LIKES, "x", Cell.parse({"model": "counts"}), Simulation(rounds=3), 0)
    assert sizes[0] == pytest.approx(0.03 * len(LIKES), rel=0.2)
    assert np.subtract(sizes[1:], sizes[0]).tolist() == rounds["clicks"][:2].tolist()


@pytest.mark.parametrize("cell", [None, Cell.parse({"model": "counts", "reranker": "power"})])
def test_what_was_passed_over_can_be_left_out(cell):
    found = [
        simulate(LIKES, "most_popular", cell, how, 0).iloc[-1]
        for again in (True, False)
        for how in [Simulation(rounds=20, show_again=again, impressions="none")]
    ]
    assert found[1]["opportunity_gap"] < found[0]["opportunity_gap"] - 0.1
    assert cell or found[1]["coverage"] == 1


def test_rows_labelled_0_are_no_likes(tmp_path):
    others = skewed_log(300, 200, 30, seed=1).merge(LIKES[["user_id", "item_id"]], how="left_anti")
    found = []
    for likes in (LIKES, pd.concat([LIKES.assign(label=1), others.assign(label=0)])):
        likes.to_csv(tmp_path / "likes.csv", index=False)
        options = "--rounds=2", "--seeds=0", "--cell=random", "--out", tmp_path
        popbias("simulate", tmp_path / "likes.csv", *options)
        found.append(pd.read_parquet(tmp_path / "rounds.parquet"))
    assert found[0].equals(found[1])


def test_a_treatment_that_does_nothing_ties_with_no_treatment():
    plain = Cell.parse({"model": "counts"})
    treated = Cell.parse({"model": "counts", "reranker": {"kind": "power", "power": 0}})
    one, two = (simulate(LIKES, "x", cell, Simulation(rounds=4), 0) for cell in (plain, treated))
    assert one["clicks"].tolist() == pytest.approx(two["clicks"].tolist(), rel=0.02)


def test_a_cell_learns_from_its_impressions():
    cell = Cell.parse({"model": "most_popular", "reranker": {"kind": "power", "power": 0}})
    without, default = (
        simulate(LIKES, "x", cell, Simulation(rounds=12, **how), 0).iloc[-1]
        for how in ({"impressions": "none"}, {})
    )
    assert default["clicks"] > 1.3 * without["clicks"]
    assert default["opportunity_gap"] < without["opportunity_gap"] - 0.1
