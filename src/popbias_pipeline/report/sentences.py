"""The report's opening: plain sentences, computed from the figures."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.tables import number, percent


class Sentence(NamedTuple):
    subject: str
    rest: str


def opening(findings: Findings) -> list[Sentence]:
    changes = findings.differences
    sentences = []
    for cell in findings.cells:
        if other := findings.untreated.get(cell):
            rows = changes[(changes["cell"] == cell) & (changes["against"] == other)]
            rest = gain_and_cost(rows.set_index("metric"))
        else:
            rest = _on_its_own(findings, cell)
        sentences.append(Sentence(cell, rest))
    return sentences


def gain_and_cost(changes: pd.DataFrame) -> str:
    """From one comparison's rows, by metric."""
    if "ndcg" not in changes.index:
        tail, coverage = changes.loc["aplt"], changes.loc["coverage"]
        words = _fairness(tail, "the long tail's share"), _fairness(coverage, "coverage")
        return f"{' and '.join(words)}, against {tail.against}."
    ieo, gap, ndcg = (changes.loc[name] for name in ("ieo", "opportunity_gap", "ndcg"))
    fairness = f"{_fairness(ieo, 'IEO')}, {_fairness(gap, 'the opportunity gap')},"
    if np.isnan(ieo.change):
        fairness = "has no IEO or opportunity gap to compare, for lack of hits,"
    return f"{fairness} and {_accuracy(ndcg)}, against {ndcg.against}."


def _on_its_own(findings: Findings, cell: str) -> str:
    aplt, coverage = (findings.value(cell, metric) for metric in ("aplt", "coverage"))
    items = findings.item_results[findings.item_results["cell"] == cell]
    head, when = items["group"] == "head", "later" if findings.is_scored else "past"
    choices = items["test_users" if findings.is_scored else "popularity"]
    demand = choices[head].sum() / choices.sum()
    words = (
        f"gives {percent(1 - aplt)} of its recommendations to the most popular "
        f"{percent(head.mean())} of items, which draw {percent(demand)} "
        f"of users' {when} choices, and never shows {percent(1 - coverage)} of the catalog."
    )
    if not findings.is_scored:
        return words
    ndcg, ieo, gap = (number(findings.value(cell, m)) for m in ("ndcg", "ieo", "opportunity_gap"))
    return f"{words} Its NDCG is {ndcg}, its IEO {ieo} and its opportunity gap {gap}."


def _fairness(row: Any, what: str) -> str:
    verb = {"higher": "raised", "lower": "lowered", "unclear": "did not clearly change"}[
        row.verdict
    ]
    span = f"from {number(row.before)} to {number(row.after)}"
    return f"{verb} {what} ({span})" if row.verdict == "unclear" else f"{verb} {what} {span}"


def _accuracy(row: Any) -> str:
    span = f"({number(row.before)} to {number(row.after)})"
    if row.verdict == "unclear":
        return f"did not clearly change NDCG {span}"
    if np.isnan(row.relative):
        return f"raised NDCG {span}"
    verb = "cost" if row.verdict == "lower" else "gained"
    return f"{verb} {percent(abs(row.relative))} of NDCG {span}"
