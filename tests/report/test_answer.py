"""The wording of each verdict, on planted figures."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.report.answer import verdict
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.repair import repair_answer
from popbias_pipeline.report.simulation import lasting
from popbias_pipeline.report.tables import percent
from support import EASE, cells_file, popbias, skewed_log, top_lists


def planted(gaps, ndcgs, noise=0.001):
    luck = np.array([0, noise, -noise])
    before, after = (
        pd.DataFrame({"opportunity_gap": gap + side * luck, "ndcg": ndcg + side * luck})
        for side, gap, ndcg in zip((0, 1), gaps, ndcgs, strict=True)
    )
    return difference([after], [before]).assign(cell="reranked", against="original")


@pytest.mark.parametrize(
    ("gaps", "ndcgs", "noise", "fairness", "cost"),
    [
        ((0.6, 0.2), (0.2, 0.18), 0.001, "is fairer than", "10% less accuracy"),
        ((0.2, 0.6), (0.2, 0.25), 0.001, "is less fair than", "25% more accuracy"),
        ((0.2, -0.6), (0.2, 0.2), 0.001, "is less fair than", "no clear change in accuracy"),
        ((0.6, 0.5), (0.2, 0.19), 0.2, "is not clearly fairer", "no clear change in accuracy"),
    ],
)
def test_fairer_or_not_and_at_what_cost(gaps, ndcgs, noise, fairness, cost):
    words = verdict("", planted(gaps, ndcgs, noise).set_index("metric"))
    assert words.startswith(fairness) and cost in words


@pytest.mark.parametrize(("ndcg", "outcome"), [(0.196, "held."), (0.19, "was overspent.")])
def test_a_repair_says_whether_its_budget_held(ndcg, outcome):
    cell = Cell.parse({"model": "external", "reranker": "power", "max_ndcg_loss": "3%"})
    first, budget, _ = repair_answer(planted((0.6, 0.2), (0.2, ndcg)), cell)
    assert first.rest.startswith("is fairer than your lists")
    assert budget.rest == f"Its budget, a loss of 3% of NDCG, {outcome}"


def test_fewer_hits_do_not_read_as_less_fair(history):
    cells = {"plain": {"model": EASE}}
    cells["harsh"] = {"model": "most_popular", "reranker": {"kind": "power", "power": 4}}
    systems = {
        name: top_lists(Cell.parse(cell), history, 10).frame(history.user_ids, history.item_ids)
        for name, cell in cells.items()
    }
    report = audit(*split(skewed_log()), systems, settings={"evaluation.resamples": 40}).report
    assert "the measures of bias disagree" in report and "IEO also falls" in report
    assert "<b>harsh</b> is less accurate than showing everyone the most popular" in report
    assert "where random lists would leave out" in report


def test_a_run_says_what_else_differs_and_where_it_was_tuned(log_file, tmp_path):
    cells = {"plain": {"model": EASE}}
    cells["fair"] = {"model": EASE | {"l2": 9}, "reranker": "power", "against": ["plain"]}
    cells["fair"]["tuned_on"] = "another shop"
    popbias("run", log_file, "--cells", cells_file(tmp_path, cells), "--out", tmp_path)
    report = next(tmp_path.glob("data/08_reporting/report.html/*/report.html")).read_text("utf-8")
    assert "more than the treatment differs from plain: also the model&#39;s l2." in report
    assert "tuned on another shop" in report and "reranker.shrink=5" in report


def test_a_share_is_never_rounded_to_none_or_all():
    shares = 0.999, 0.99996, 1, 0, 0.0004, 0.5, 0.031
    assert list(map(percent, shares)) == [
        "99.9%",
        "99.996%",
        "100%",
        "0.0%",
        "0.04%",
        "50%",
        "3.1%",
    ]


def test_only_a_group_far_from_its_demand_is_buried():
    rows = pd.DataFrame({"group": list("abcd"), "demand": [0.5, 0.0264, 0.2, 0.2736]})
    rows = rows.assign(items=1, hits=0, test_rows=0)
    before = rows.assign(cell="before", exposure=[0.9742, 0.0258, 0, 0])
    groups = Groups(
        pd.concat([before, rows.assign(cell="after", exposure=rows["demand"])]), "brand"
    )
    first, second = (sentence.rest for sentence in groups.sentences())
    assert "never shows 2 of the 4. It buries d most" in first
    assert "each brand" in second and "never shows 0" in second and "buries" not in second
    assert groups.table().loc["d (buried)"].tolist() == ["27%", "0.0%", "27%"]
    assert "b (buried)" not in groups.table().index


@pytest.mark.parametrize(
    ("gaps", "words"),
    [
        ([-0.1, -0.2, -0.09, -0.02], "under half of it is left by round 3"),
        ([-0.1, -0.2, -0.19, -0.18], "does not fade"),
        ([0, 0, 0.1, 0], "never had a clearly smaller gap"),
    ],
)
def test_whether_a_treatment_fades(gaps, words):
    assert words in lasting(pd.Series(gaps, [1, 2, 3, 4]))
