"""The report's opening: plain sentences, computed from the figures."""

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


def opening(findings: Findings, on_shared_users: pd.DataFrame | None = None) -> list[Sentence]:
    """Every system in the same words, and then how it compares.

    `on_shared_users` has the comparisons of systems that do not have lists for the same users.
    """
    sentences = []
    for cell in findings.cells:
        rest = _on_its_own(findings, cell)
        if other := findings.untreated.get(cell):
            rows = findings.differences
            rows = rows[(rows["cell"] == cell) & (rows["against"] == other)]
            lead, changes = comparison_of(cell, rows, on_shared_users)
            rest += f" {lead + ', it' if lead else 'It'} {gain_and_cost(changes)}"
        sentences.append(Sentence(cell, rest))
    return sentences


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
    fairness = f"{_fairness(ieo, 'IEO')}, {_fairness(gap, 'the opportunity gap')},"
    if np.isnan(ieo.change):
        fairness = "has no IEO or opportunity gap to compare, for lack of hits,"
    return f"{fairness} and {_accuracy(ndcg)}, against {ndcg.against}."


def _on_its_own(findings: Findings, cell: str) -> str:
    aplt = findings.value(cell, "aplt")
    coverage = findings.value(cell, "coverage")
    items = findings.item_results[findings.item_results["cell"] == cell]
    head = items["group"] == "head"
    when = "later" if findings.is_scored else "past"
    choices = items["test_users" if findings.is_scored else "popularity"]
    demand = choices[head].sum() / choices.sum()
    words = (
        f"gives {percent(1 - aplt)} of its recommendations to the most popular "
        f"{percent(head.mean())} of items, which draw {percent(demand)} "
        f"of users' {when} choices, and never shows {percent(1 - coverage)} of the catalog."
    )
    if not findings.is_scored:
        return words
    ndcg = number(findings.value(cell, "ndcg"))
    ieo = number(findings.value(cell, "ieo"))
    gap = number(findings.value(cell, "opportunity_gap"))
    return f"{words} Its NDCG is {ndcg}, its IEO {ieo} and its opportunity gap {gap}."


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
