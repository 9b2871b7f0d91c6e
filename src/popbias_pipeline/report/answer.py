"""What a report opens with: fairer or not, at what cost, and what may mislead."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.metrics import ACCURACY, METRICS, objective
from popbias_pipeline.models import External
from popbias_pipeline.report import decision, next_steps
from popbias_pipeline.report.budgets import Overrun
from popbias_pipeline.report.burial import buried_bestsellers
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import GINI_BY_CHANCE, is_papers_method, spelt_out
from popbias_pipeline.report.sentences import (
    SIMPLER,
    Sentence,
    comparison_of,
    costs,
    discoveries,
    head_share,
    simpler_lists,
    trade,
)
from popbias_pipeline.report.tables import number
from popbias_pipeline.rerankers.auto import strength_of

GINI = (
    "The opportunity Gini is 0 when rare and popular items are as likely to reach those who want "
    "them, and at worst near 1."
)
NOTABLE_GAP = 0.1
MOST_TOLD = 2  # comparisons, each in a sentence of its own
BIAS = [metric for metric in METRICS if metric not in ACCURACY]


class Opening(NamedTuple):
    """A page's first screen. `notes` stand under the rest."""

    decision: Sentence
    sentences: list[Sentence]
    notes: list[Sentence]


def answer(
    findings: Findings,
    buried: pd.DataFrame,
    on_shared_users: pd.DataFrame | None = None,
    cells: Mapping[str, Cell] | None = None,
    overruns: Sequence[Overrun] = (),
) -> Opening:
    """Of many comparisons, it tells the fairest. `buried` is `newly_buried`.

    A run gives its `cells` as they were fitted, and those with a budget lead.
    """
    cells = cells or {}
    changes = _first_comparisons(findings, on_shared_users)
    if not changes:
        sentences = [_alone(findings, cell) for cell in findings.cells[:MOST_TOLD]]
        return Opening(decision.of_one_system(findings, findings.cells[0]), sentences, [])
    budgeted = [cell for cell in changes if cell in cells and cells[cell].budgets]
    gains = {cell: np.nan_to_num(_gain(changes[cell][1]), nan=-9) for cell in changes}
    told = sorted(changes, key=lambda cell: (cell not in budgeted, -gains[cell]))
    found = decisions(findings, buried, on_shared_users, cells, overruns)
    first, *others = told
    sentences = []
    notes = [Sentence(f"As for {cell}:", " ".join(found[cell])) for cell in others]
    if len(told) > MOST_TOLD:
        better = sum(gains[c] > 0 and _judge(changes[c][1]).verdict != "unclear" for c in told)
        verb = "are clearly fairer" if findings.is_scored else "show more of the long tail"
        words = f"systems {verb} than the one that they are compared with."
        sentences.append(Sentence(f"{better} of {len(told)}", words))
        told = told[:1]
    for cell in told:
        lead, rows = changes[cell]
        floor = findings.value(cell, GINI_BY_CHANCE) if findings.is_scored else np.nan
        is_the_papers = cell in cells and is_papers_method(cells[cell])
        subject = f"{cell}, the paper's method," if is_the_papers else cell
        sentences += [Sentence(subject, verdict(lead, rows, floor)), *discoveries(rows)]
    if findings.is_scored:
        if first in budgeted:
            sentences.append(trade(changes[first][1], findings.k, findings.untreated[first]))
        sentences += simpler_lists(first, findings.value(first, "ndcg"), findings.reference_ndcg)
    return Opening(found[first], sentences, notes if findings.is_scored else [])


def decisions(
    findings: Findings,
    buried: pd.DataFrame,
    on_shared_users: pd.DataFrame | None,
    cells: Mapping[str, Cell],
    overruns: Sequence[Overrun],
) -> dict[str, Sentence]:
    """The decision on each system that is compared with another."""
    found = {}
    for name, (_, changes) in _first_comparisons(findings, on_shared_users).items():
        cell = cells.get(name)
        is_ours = cell is not None and not isinstance(cell.model, External)
        other = findings.untreated[name]
        is_only_reranked = cell and other in cells and cell.trained == cells[other].trained
        case = decision.Case(
            name=name,
            other=other,
            changes=changes,
            by_chance=findings.value(other, GINI_BY_CHANCE) if findings.is_scored else np.nan,
            budgets=cell.budgets if cell else {},
            outcomes=[overrun.outcome for overrun in overruns if overrun.cell == name],
            buried_bestsellers=buried_bestsellers(buried, name),
            strength=strength_of(cell.reranker) if cell and is_only_reranked else None,
            steps=next_steps.of_cell(name, cell) if cell and is_ours else next_steps.OF_LISTS,
        )
        found[name] = decision.of_treatment(case)
    return found


def verdict(lead: str, changes: pd.DataFrame, by_chance: float) -> str:
    """One comparison, from its rows by metric. `lead` says whom they are of, if not of all."""
    row = _judge(changes)
    whom = f"{row.against} {lead[0].lower()}{lead[1:]}" if lead else row.against
    span = f"from {number(row.before)} to {number(row.after)}"
    if "ndcg" not in changes.index:
        amounts = {"higher": "more", "lower": "less", "unclear": "not clearly more or less"}
        return f"shows {amounts[row.verdict]} of the long tail than {whom}: its share went {span}."
    verdicts = {
        "lower": "fairer",
        "higher": "less fair",
        "unclear": "not clearly fairer or less fair",
    }
    return (
        f"is {verdicts[row.verdict]} than {whom}, with {costs(changes)}. The opportunity Gini went "
        f"{span}, where chance alone would give {number(by_chance)}."
    )


def pitfalls(
    findings: Findings, opening: Opening, on_shared_users: pd.DataFrame | None = None
) -> list[Sentence]:
    """Where the measures of bias disagree; and systems worse than no model, unless that is told."""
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
    sentences = said_once(sentences)
    if findings.is_scored:
        least = findings.value("most_popular", "ndcg")
        told = {subject for subject, rest in opening.sentences if SIMPLER["most_popular"] in rest}
        untold = [cell for cell in findings.cells if cell not in told]
        if poor := [cell for cell in untold if findings.value(cell, "ndcg") < least - 1e-9]:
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
    return said_once(sentences)


def said_once(sentences: list[Sentence]) -> list[Sentence]:
    """What is said of several systems is said once."""
    subjects: dict[str, list[str]] = {}
    for subject, rest in sentences:
        subjects.setdefault(rest, []).append(subject.removesuffix(":"))
    return [Sentence(f"{', '.join(names)}:", rest) for rest, names in subjects.items()]


def _first_comparisons(
    findings: Findings, on_shared_users: pd.DataFrame | None
) -> dict[str, tuple[str, pd.DataFrame]]:
    return {
        cell: comparison_of(cell, findings.changes(cell, other), on_shared_users)
        for cell, other in findings.untreated.items()
    }


def _judge(changes: pd.DataFrame) -> Any:
    return changes.loc["opportunity_gini" if "ndcg" in changes.index else "aplt"]


def _gain(changes: pd.DataFrame) -> float:
    return _improvement(_judge(changes))


def _improvement(row: Any) -> float:
    return objective(row.name, row.after) - objective(row.name, row.before)


def _alone(findings: Findings, cell: str) -> Sentence:
    words = head_share(findings, cell)
    if not findings.is_scored:
        return Sentence(cell, f"{words}.")
    gap = findings.value(cell, "opportunity_gap")
    if np.isnan(gap):
        return Sentence(cell, f"has no hit, and so no opportunity Gini. It {words}.")
    gini = findings.value(cell, "opportunity_gini")
    floor = findings.value(cell, GINI_BY_CHANCE)
    leaning = "hardly favours items of any popularity"
    if abs(gap) >= NOTABLE_GAP:
        leaning = f"favours {'popular' if gap > 0 else 'rare'} items"
    elif gini - floor >= NOTABLE_GAP:
        leaning = "favours some bands of popularity over others"
    figures = (
        f"an opportunity Gini of {number(gini)}, where chance alone would give {number(floor)}"
    )
    return Sentence(cell, f"{leaning}, with {figures}. It {words}.")
