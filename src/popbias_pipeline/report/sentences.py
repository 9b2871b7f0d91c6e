"""Plain sentences, computed from the figures: on one system, and on a change with its cost."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.tables import doubt, number, percent
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.selection.goal import ROUNDING


class Sentence(NamedTuple):
    """A sentence whose subject a page sets in bold."""

    subject: str
    rest: str


def profile(findings: Findings, cell: str) -> str:
    """Where a system's recommendations go, beside what users chose and what chance would do."""
    missed = percent(1 - findings.value(cell, "coverage"))
    at_random = percent(1 - findings.value("random", "coverage"))
    return (
        f"It {head_share(findings, cell)}. It never shows {missed} of the catalog, where random "
        f"lists would leave out {at_random}."
    )


def overspent(differences: pd.DataFrame, cells: Mapping[str, Cell]) -> list[Sentence]:
    """The cells whose treatment cost more here than a budget that it was chosen for."""
    found = []
    for row in differences[differences["metric"].isin(["ndcg", "revenue"])].itertuples():
        cell = cells[row.cell]
        other = cells[row.against]
        if isinstance(cell.reranker, AutoReranker):
            is_own_cost = other.reranker is None and other.trained == cell.trained
            setting = f"cells.{row.cell}.reranker.max_{row.metric}_loss"
        else:
            is_own_cost = cell.against[:1] == (row.against,)
            setting = f"--max-{row.metric}-loss"
        if is_own_cost:
            found += over_budget(row, cell.budgets.get(row.metric), setting)
    return found


def over_budget(row: Any, budget: float | None, setting: str) -> list[Sentence]:
    """One sentence if a row of differences lost more than the budget that `setting` gave."""
    if budget is None or not -row.relative > budget + ROUNDING:
        return []
    what = "NDCG" if row.metric == "ndcg" else row.metric
    words = (
        f"it cost {-row.relative:.1%} of {what} on these rows, which is over its budget of "
        f"{100 * budget:g}%. To spend less, lower {setting}."
    )
    return [Sentence(f"{row.cell}:", words)]


def comparison_of(
    cell: str, rows: pd.DataFrame, on_shared_users: pd.DataFrame | None
) -> tuple[str, pd.DataFrame]:
    """The changes to tell, by metric, and the words that say whom they are of, if not of all."""
    if on_shared_users is None or (own := on_shared_users[on_shared_users["cell"] == cell]).empty:
        return "", rows.set_index("metric")
    users = own["users"].iloc[0]
    return f"On the {users:,} users for whom both have a full list", own.set_index("metric")


def gain_and_cost(changes: pd.DataFrame) -> str:
    """From one comparison's rows, by metric."""
    if "ndcg" not in changes.index:
        tail = changes.loc["aplt"]
        coverage = changes.loc["coverage"]
        words = _fairness(tail, "the long tail's share"), _fairness(coverage, "coverage")
        return f"{' and '.join(words)}, against {tail.against}."
    ieo = changes.loc["ieo"]
    gap = changes.loc["opportunity_gap"]
    ndcg = changes.loc["ndcg"]
    fairness = f"{_fairness(gap, 'the opportunity gap')}, {_fairness(ieo, 'IEO')},"
    if np.isnan(ieo.change):
        fairness = "has no IEO or opportunity gap to compare, for lack of hits,"
    return f"{fairness} and {_accuracy(ndcg)}, against {ndcg.against}."


def head_share(findings: Findings, cell: str) -> str:
    """A system's share for the head, against the head's share of users' choices."""
    items = findings.item_results[findings.item_results["cell"] == cell]
    head = items["group"] == "head"
    when = "later" if findings.is_scored else "past"
    choices = items["test_users" if findings.is_scored else "popularity"]
    return (
        f"gives {percent(1 - findings.value(cell, 'aplt'))} of its recommendations to the most "
        f"popular {percent(head.mean())} of items, which draw "
        f"{percent(choices[head].sum() / choices.sum())} of users' {when} choices"
    )


def _unclear(row: Any, what: str) -> str:
    span = f"from {number(row.before)} to {number(row.after)}"
    if doubt(row) == "unclear":
        return f"did not clearly change {what} ({span})"
    return f"took {what} {span} (but {row.seeds:.0f} seeds are too few to be sure)"


def _fairness(row: Any, what: str) -> str:
    if row.verdict == "unclear":
        return _unclear(row, what)
    verb = "raised" if row.verdict == "higher" else "lowered"
    return f"{verb} {what} from {number(row.before)} to {number(row.after)}"


def _accuracy(row: Any) -> str:
    if row.verdict == "unclear" or np.isnan(row.relative):
        return _fairness(row, "NDCG")
    verb = "cost" if row.verdict == "lower" else "gained"
    return (
        f"{verb} {percent(abs(row.relative))} of NDCG ({number(row.before)} to {number(row.after)})"
    )
