"""What a report opens with: fairer or not, at what cost, and what may mislead."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import ACCURACY, METRICS, objective
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import spelt_out
from popbias_pipeline.report.sentences import Sentence, comparison_of, head_share
from popbias_pipeline.report.tables import doubt, number, percent

GAP = (
    "The gap is 0 when popularity does not help an item to reach the users who want it, and near "
    "1 when only bestsellers reach them."
)
NOTABLE_GAP = 0.1
MOST_TOLD = 2  # comparisons, each in a sentence of its own
BIAS = [metric for metric in METRICS if metric not in ACCURACY]


def answer(findings: Findings, on_shared_users: pd.DataFrame | None = None) -> list[Sentence]:
    """Two or three sentences. Of many comparisons, they tell the fairest."""
    changes = _first_comparisons(findings, on_shared_users)
    if not changes:
        sentences = [_alone(findings, cell) for cell in findings.cells[:MOST_TOLD]]
    else:
        told = list(changes)
        sentences = []
        if len(told) > MOST_TOLD:
            fairer = sum(fairness(rows) == "fairer than" for _, rows in changes.values())
            words = "systems are clearly fairer than the one that they are compared with."
            sentences.append(Sentence(f"{fairer} of {len(told)}", words))
            told = [max(told, key=lambda cell: np.nan_to_num(_gain(changes[cell][1]), nan=-9))]
        sentences += [Sentence(cell, verdict(*changes[cell])) for cell in told]
    closing = GAP if findings.is_scored else "Without later choices, accuracy cannot be told."
    return [*sentences, Sentence("", closing)]


def verdict(lead: str, changes: pd.DataFrame) -> str:
    """One comparison, from its rows by metric. `lead` says whom they are of, if not of all."""
    row = _judge(changes)
    what = "opportunity gap" if "ndcg" in changes.index else "long tail's share of its lists"
    whom = f" {lead[0].lower()}{lead[1:]}" if lead else ""
    words = (
        f"is {fairness(changes)} {row.against}{whom}: the {what} went from {number(row.before)} "
        f"to {number(row.after)}"
    )
    costs = [cost(changes.loc[metric]) for metric in ("ndcg", "revenue") if metric in changes.index]
    return f"{words}, with {' and '.join(costs)}." if costs else f"{words}."


def fairness(changes: pd.DataFrame) -> str:
    """The verdict in words, by the size of the gap or, without a test, the long tail's share."""
    if _judge(changes).verdict == "unclear":
        return "not clearly fairer or less fair than"
    return "fairer than" if _gain(changes) > 0 else "less fair than"


def cost(row: Any) -> str:
    """A change of accuracy or of revenue, as in "with 3% less accuracy"."""
    what = "accuracy" if row.name == "ndcg" else "revenue"
    if row.verdict == "unclear" or np.isnan(row.relative):
        why = ", too few seeds" if doubt(row) != "unclear" else ""
        return f"no clear change in {what} ({percent(row.relative, '+')}{why})"
    return f"{percent(abs(row.relative))} {'less' if row.change < 0 else 'more'} {what}"


def pitfalls(findings: Findings, on_shared_users: pd.DataFrame | None = None) -> list[Sentence]:
    """Where the measures of bias disagree, and where a system is worse than no model at all."""
    sentences = []
    for cell, (_, changes) in _first_comparisons(findings, on_shared_users).items():
        rows = changes[changes.index.isin(BIAS) & (changes["verdict"] != "unclear")]
        is_fairer = np.array([_improvement(row) > 0 for _, row in rows.iterrows()], bool)
        if is_fairer.any() and not is_fairer.all():
            worse = ", ".join(map(spelt_out, rows.index[~is_fairer]))
            words = (
                f"the measures of bias disagree. It is less biased than {rows['against'].iloc[0]} "
                f"by {is_fairer.sum()} of them, and more by {worse}."
            )
            if "ieo" in rows.index[~is_fairer] and changes.loc["ndcg", "change"] < 0:
                words += " IEO also falls when there are fewer hits."
            sentences.append(Sentence(f"{cell}:", words))
    sentences = _merged(sentences)
    if findings.is_scored:
        least = findings.value("most_popular", "ndcg")
        if poor := [cell for cell in findings.cells if findings.value(cell, "ndcg") < least - 1e-9]:
            verb = "is" if len(poor) == 1 else "are"
            words = f"{verb} less accurate than showing everyone the most popular items."
            sentences.append(Sentence(" and ".join(poor), words))
    return sentences


def confounded(findings: Findings, cells: Mapping[str, Cell]) -> list[Sentence]:
    """The comparisons whose two cells differ in their models, and not in the treatment alone."""
    sentences = []
    for name, other in findings.untreated.items():
        one, two = (cells[cell].model.model_dump() for cell in (name, other))
        if apart := [key for key in one if one[key] != two.get(key)]:
            what = "kind" if "kind" in apart else ", ".join(apart)
            words = f"more than the treatment differs from {other}: also the model's {what}."
            if log := cells[name].tuned_on:
                words += f" The settings were tuned on {log}."
            sentences.append(Sentence(f"{name}:", words))
    return _merged(sentences)


def _merged(sentences: list[Sentence]) -> list[Sentence]:
    """What is said of several systems is said once."""
    subjects: dict[str, list[str]] = {}
    for subject, rest in sentences:
        subjects.setdefault(rest, []).append(subject.removesuffix(":"))
    return [Sentence(f"{', '.join(names)}:", rest) for rest, names in subjects.items()]


def _first_comparisons(
    findings: Findings, on_shared_users: pd.DataFrame | None
) -> dict[str, tuple[str, pd.DataFrame]]:
    rows = findings.differences
    return {
        cell: comparison_of(
            cell, rows[(rows["cell"] == cell) & (rows["against"] == other)], on_shared_users
        )
        for cell, other in findings.untreated.items()
    }


def _judge(changes: pd.DataFrame) -> Any:
    return changes.loc["opportunity_gap" if "ndcg" in changes.index else "aplt"]


def _gain(changes: pd.DataFrame) -> float:
    return _improvement(_judge(changes))


def _improvement(row: Any) -> float:
    return objective(row.name, row.after) - objective(row.name, row.before)


def _alone(findings: Findings, cell: str) -> Sentence:
    words = head_share(findings, cell)
    if not findings.is_scored:
        return Sentence(cell, f"{words}.")
    gap = findings.value(cell, "opportunity_gap")
    leaning = "hardly favours popular items"
    if np.isnan(gap):
        return Sentence(cell, f"has no hit, and so no opportunity gap. It {words}.")
    if abs(gap) >= NOTABLE_GAP:
        leaning = f"favours {'popular' if gap > 0 else 'rare'} items"
    return Sentence(cell, f"{leaning}, with an opportunity gap of {number(gap)}: it {words}.")
