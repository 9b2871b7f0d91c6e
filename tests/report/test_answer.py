"""The wording of each verdict, on planted figures."""

import re

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import audit, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.report.answer import verdict
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.repair import budget_outcome
from popbias_pipeline.report.sentences import costs, simpler_lists, trade
from popbias_pipeline.report.simulation import lasting
from popbias_pipeline.report.tables import percent
from support import EASE, cells_file, popbias, skewed_log, top_lists


def planted(ginis, ndcgs, noise=0.001):
    luck = np.array([0, noise, -noise])
    before, after = (
        pd.DataFrame({"opportunity_gini": gini + side * luck, "ndcg": ndcg + side * luck}).assign(
            opportunity_gap=0.6 * (1 - side)
        )  # it closes, whatever the Gini does
        for side, gini, ndcg in zip((0, 1), ginis, ndcgs, strict=True)
    )
    return difference([after], [before]).assign(cell="reranked", against="original")


@pytest.mark.parametrize(
    ("ginis", "ndcgs", "noise", "fairness", "cost"),
    [
        ((0.6, 0.2), (0.2, 0.18), 0.001, "is fairer than", "10% less accuracy"),
        ((0.2, 0.6), (0.2, 0.25), 0.001, "is less fair than", "25% more accuracy"),
        ((0.4, 0.4), (0.2, 0.2), 0.001, "is not clearly fairer", "no clear change in accuracy"),
        ((0.6, 0.5), (0.2, 0.19), 0.2, "is not clearly fairer", "no clear change in accuracy"),
    ],
)
def test_fairer_or_not_and_at_what_cost(ginis, ndcgs, noise, fairness, cost):
    words = verdict("", planted(ginis, ndcgs, noise).set_index("metric"), 0.05)
    assert words.startswith(fairness) and cost in words


@pytest.mark.parametrize(
    ("ndcg", "noise", "outcome"),
    [
        (0.196, 0.001, "kept within that."),
        (0.19, 0.01, "too few to tell."),
        (0.19, 0.001, "clearly broken."),
    ],
)
def test_a_repair_says_whether_its_budget_held(ndcg, noise, outcome):
    cell = Cell.parse({"model": "external", "reranker": "power", "max_ndcg_loss": "3%"})
    (budget,) = budget_outcome(planted((0.6, 0.2), (0.2, ndcg), noise), cell)
    assert budget.rest.startswith("let it lose at most 3% of NDCG") and budget.rest.endswith(
        outcome
    )


def changes_of(**figures):
    """Each metric goes from the first figure to the second, give or take the third."""
    luck = np.array([0, 1, -1]) / 2**0.5 / 1.96
    before = pd.DataFrame({name: old + 0 * luck for name, (old, _, _) in figures.items()})
    after = pd.DataFrame({name: new + by * luck for name, (_, new, by) in figures.items()})
    return difference([after], [before]).set_index("metric")


def test_a_gain_has_its_interval_and_revenue_its_share_of_reorders():
    changes = changes_of(
        ndcg=(0.2, 0.18, 0.001),
        revenue=(100, 130, 15),
        discovery_revenue=(10, 13, 1),
        profit=(0.5, 10.5, 2),
    )
    assert costs(changes) == (
        "10% less accuracy, 30% more revenue (+15% to +45%), 90% of it from re-orders, and a "
        "profit of 10.5 a user against 0.500 (+8.0 to +12.0)"
    )


def test_what_a_treatment_buys_stands_beside_what_it_costs():
    changes = changes_of(tail_discoveries=(2, 8, 1.5), precision=(0.3, 0.25, 0.001))
    _, words = trade(changes, 10, "re-scoring alone")
    assert "6.0 more first purchases of rare items (+4.5 to +7.5) for 56.0 fewer other" in words
    assert "A hit is not a sale" in words


def test_a_list_that_needs_no_model_is_named_only_if_it_is_more_accurate():
    references = {"buy_again": 0.32, "most_popular": 0.1, "random": 0.9}
    ((_, words),) = simpler_lists("new", 0.26, references)
    assert "own purchases (0.320)" in words and "bestsellers" not in words
    assert not simpler_lists("new", 0.33, references)


def test_nothing_is_called_fairer_without_later_choices(history):
    systems = {
        name: top_lists(Cell.parse({"model": model}), history, 10).frame(
            history.user_ids, history.item_ids
        )
        for name, model in {"top": "most_popular", "own": EASE}.items()
    }
    found = audit(split(skewed_log())[0], None, systems, settings={"evaluation.resamples": 40})
    assert "shows more of the long tail than top" in found.report
    assert "fairer" not in found.report.partition('id="plotly"')[0] + str(found)


def test_fewer_hits_do_not_read_as_less_fair(history):
    cells = {"plain": {"model": EASE}}
    cells["harsh"] = {"model": "most_popular", "reranker": {"kind": "power", "power": 4}}
    systems = {
        name: top_lists(Cell.parse(cell), history, 10).frame(history.user_ids, history.item_ids)
        for name, cell in cells.items()
    }
    report = audit(*split(skewed_log()), systems, settings={"evaluation.resamples": 40}).report
    assert "the measures of bias disagree" in report and "IEO also falls" in report
    assert len(re.findall("<b>harsh</b> is less accurate.*? than showing everyone", report)) == 1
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
    assert groups.table().loc["d"].tolist() == ["27%", "0.0% (buried)", "27%"]
    assert "b" not in groups.table().index


@pytest.mark.parametrize(
    ("ginis", "words"),
    [
        ([-0.1, -0.2, -0.09, -0.02], "under half after round 2"),
        ([-0.1, -0.2, -0.19, -0.19], "holds"),
        ([0, 0, 0.1, 0], "never had a clearly smaller Gini"),
    ],
)
def test_whether_a_treatment_fades(ginis, words):
    assert words in lasting(pd.Series(ginis, [1, 2, 3, 4]))
