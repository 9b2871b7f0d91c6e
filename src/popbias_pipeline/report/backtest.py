"""The trend's page for a repair, led by what it would have gained and cost in each period."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.evaluation.opportunity import gini_by_chance
from popbias_pipeline.io.columns.reading import as_tables
from popbias_pipeline.io.formats.folders import Files
from popbias_pipeline.report import next_steps
from popbias_pipeline.report.answer import Opening, verdict
from popbias_pipeline.report.decision import Case, of_treatment
from popbias_pipeline.report.glossary import BUDGET_NOUNS, budget_words
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.names import REPAIR, YOURS, as_shown
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence, discoveries, simpler_lists, trade
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.report.trend import (
    cautions,
    opening,
    settings_of,
    trend_page,
    trend_table,
    with_steps,
)
from popbias_pipeline.rerankers.auto import strength_of
from popbias_pipeline.workflows.backtest import Backtest
from popbias_pipeline.workflows.trend import Scored

OUTCOMES = {"held": "held", "unclear": "perhaps overspent", "broken": "clearly broken"}


def report_backtest(found: Backtest, by: str, name_of_lists: str) -> Result:
    """The trend, the differences by period, and the lists that would have been served."""
    changes = found.differences
    decision, sentences = _opening(found, by)
    table = _by_period(changes)
    inputs = Inputs(*as_tables(found.readings))
    trend = as_shown(found.trend)
    files: Files = {
        "trend.parquet": found.trend,
        "differences.parquet": changes,
        name_of_lists: found.lists,
        REPORT: trend_page(
            trend, by, inputs, Opening(decision, sentences, opening(trend, by)), table
        ),
    }
    said = [*sentences, *cautions(trend, by), *inputs.cautions(), decision]
    broken = changes[changes["whole"] & (changes["outcome"] == "broken")].itertuples()
    budgeted = changes.dropna(subset="budget").itertuples()
    budgets = {f"budget.{row.metric}": row.budget for row in budgeted}
    return Result(
        parts={"backtest": files},
        words="\n".join(
            [trend_table(trend).to_string(), "", table.to_string(), "", *map(str, said)]
        ),
        figures=with_steps(found.trend),
        settings=settings_of(found.trend, by) | budgets,
        broken_budgets=[
            f"in the {by} of {row.period.date()} the repair cost {-row.relative:.1%} of "
            f"{BUDGET_NOUNS[row.metric]}, clearly over its budget of {100 * row.budget:g}%."
            for row in broken
        ],
    )


def _opening(found: Backtest, by: str) -> tuple[Sentence, list[Sentence]]:
    """The decision and its figures, for the average of the periods that are whole."""
    periods = found.periods
    if not periods:
        words = f"It ends before any served {by} does. Give later rows, or a shorter --by."
        return Sentence("Give a longer log.", words), []
    after = _mean_draws([served.after for served in periods])
    before = _mean_draws([served.before for served in periods])
    changes = difference([after], [before]).set_index("metric").assign(against=YOURS)
    outcomes = _outcomes(found.differences[found.differences["whole"]])
    strongest = max((served.cell for served in periods), key=_strength)
    steps = next_steps.of_repair(strongest, None, np.nan)
    case = Case(
        name=REPAIR,
        other=YOURS,
        changes=changes,
        by_chance=_floor([served.before for served in periods]),
        budgets=strongest.budgets,
        outcomes=outcomes.tolist(),
        buried_bestsellers=max(served.buried_bestsellers for served in periods),
        strength=strength_of(strongest.reranker),
        steps=steps._replace(onward="Fit it on your latest rows, and read its sample lists."),
    )
    if "ndcg" not in changes.index:
        return of_treatment(case), []
    words = verdict(f"In the average {by}", changes, _floor([served.after for served in periods]))
    references = pd.DataFrame([served.reference_ndcg for served in periods]).mean().to_dict()
    sentences = [
        Sentence(REPAIR, words),
        *discoveries(changes),
        trade(changes, found.trend["k"].iloc[0], YOURS),
        *simpler_lists(REPAIR, changes["after"]["ndcg"], references),
        *_budgets(outcomes, strongest.budgets, by),
    ]
    return of_treatment(case), sentences


def _mean_draws(periods: list[Scored]) -> pd.DataFrame:
    return pd.concat([scored.draws for scored in periods]).groupby(level=0).mean()


def _floor(periods: list[Scored]) -> float:
    return float(np.mean([gini_by_chance(scored.table["hits"].iloc[0]) for scored in periods]))


def _strength(cell: Cell) -> float:
    return strength_of(cell.reranker) or 0


def _outcomes(changes: pd.DataFrame) -> pd.Series:
    """Each period's worst outcome among its budgets."""
    order = pd.CategoricalDtype(list(OUTCOMES), ordered=True)
    budgeted = changes.dropna(subset="outcome")
    return budgeted["outcome"].astype(order).groupby(budgeted["period"]).max().astype("str")


def _budgets(outcomes: pd.Series, budgets: Mapping[str, float], by: str) -> list[Sentence]:
    if outcomes.empty:
        return []
    counts = outcomes.value_counts()
    words = f"let it lose at most {budget_words(budgets)}. It kept within that in "
    words += f"{counts.get('held', 0)} of {len(outcomes)} {by}s."
    if unclear := counts.get("unclear"):
        words += f" In {unclear} the loss was over it, by no more than chance explains."
    if broken := counts.get("broken"):
        words += f" In {broken} it was clearly broken."
    return [Sentence("Its budget", words)]


def _by_period(changes: pd.DataFrame) -> pd.DataFrame:
    def of(metric: str) -> pd.DataFrame:
        return changes[changes["metric"] == metric].set_index("period")

    gini = of("opportunity_gini")
    table = pd.DataFrame({"Gini": gini["before"].map(number) + " to " + gini["after"].map(number)})
    for metric, noun in BUDGET_NOUNS.items():
        if len(rows := of(metric)):
            table[noun[0].upper() + noun[1:]] = rows["relative"].map(lambda x: percent(x, "+"))
    table["Budget"] = _outcomes(changes).map(OUTCOMES).reindex(table.index).fillna("none")
    names = table.index.strftime("%Y-%m-%d").rename(None)
    return table.set_axis(names.where(gini["whole"], names + " (in part)"))
