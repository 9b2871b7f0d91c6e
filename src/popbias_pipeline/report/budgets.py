"""Whether held-out rows show that a treatment kept its budgets, in words."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.budgets import Outcome, outcome
from popbias_pipeline.report.glossary import BUDGET_NOUNS
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.rerankers import AutoReranker


class Overrun(NamedTuple):
    """A loss that is over its budget: clearly so if it is `broken`, and else perhaps by chance."""

    cell: str
    outcome: Outcome
    sentence: Sentence


def overruns(changes: pd.DataFrame, budgets: Mapping[str, float]) -> list[Overrun]:
    """From the rows of differences between a treated system and the one that its budgets are on."""
    found = []
    for row in changes[changes["metric"].isin(list(budgets))].itertuples():
        limit = budgets[row.metric]
        if (verdict := outcome(row, limit)) == "held":
            continue
        words = (
            f"it cost {-row.relative:.1%} of {BUDGET_NOUNS[row.metric]} on these rows, which is "
            f"over its budget of {100 * limit:g}%"
        )
        if verdict == "broken":
            words += " by more than chance explains."
        else:
            words += f". Chance could explain that: the change is from {row.low / row.before:+.1%} "
            words += f"to {row.high / row.before:+.1%}."
        found.append(Overrun(row.cell, verdict, Sentence(f"{row.cell}:", words)))
    return found


def overruns_of_cells(
    differences: pd.DataFrame, cells: Mapping[str, Cell], chosen: Mapping[str, Cell | None]
) -> list[Overrun]:
    """The same for a run's cells. One that was `chosen` holds the budgets that its search kept."""
    found = []
    for (name, against), changes in differences.groupby(["cell", "against"], sort=False):
        cell = cells[name]
        other = cells[against]
        is_own_cost = cell.against[:1] == (against,)
        if isinstance(cell.reranker, AutoReranker) or (cell.search and cell.reranker):
            is_own_cost = other.reranker is None and other.trained == cell.trained
            # A list of discoveries alone was held to the untreated list less what was bought.
            is_own_cost &= cell.reranker.discoveries != 1
        if is_own_cost:
            found += overruns(changes, (chosen.get(name) or cell).budgets)
    return found


def broken(found: list[Overrun]) -> list[str]:
    """The sentences of those that are clear."""
    return [" ".join(overrun.sentence) for overrun in found if overrun.outcome == "broken"]
