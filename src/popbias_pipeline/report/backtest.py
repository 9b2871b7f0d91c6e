"""The trend's page for a repair, led by what it would have gained and cost in each period."""

import pandas as pd

from popbias_pipeline.io.columns.reading import as_tables
from popbias_pipeline.io.formats.folders import Files
from popbias_pipeline.report.answer import Opening
from popbias_pipeline.report.decision import MOST_DISCOVERIES
from popbias_pipeline.report.glossary import BUDGET_NOUNS
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.report.trend import (
    cautions,
    opening,
    settings_of,
    trend_page,
    trend_table,
    with_steps,
)
from popbias_pipeline.workflows.backtest import Backtest

OUTCOMES = {"held": "held", "unclear": "perhaps overspent", "broken": "clearly broken"}


def report_backtest(found: Backtest, by: str, name_of_lists: str) -> Result:
    """The trend, the differences by period, and the lists that would have been served."""
    changes = found.differences
    sentences = [_gain_and_cost(changes, by), *_budgets(changes, by)]
    decision = _decision(changes, by)
    table = _by_period(changes)
    inputs = Inputs(*as_tables(found.readings))
    files: Files = {
        "trend.parquet": found.trend,
        "differences.parquet": changes,
        name_of_lists: found.lists,
        REPORT: trend_page(
            found.trend, by, inputs, Opening(decision, sentences, opening(found.trend, by)), table
        ),
    }
    said = [*sentences, *cautions(found.trend, by), *inputs.cautions(), decision]
    broken = changes[changes["outcome"] == "broken"].itertuples()
    budgeted = changes.dropna(subset="budget").itertuples()
    budgets = {f"budget.{row.metric}": row.budget for row in budgeted}
    return Result(
        parts={"backtest": files},
        words="\n".join(
            [trend_table(found.trend).to_string(), "", table.to_string(), "", *map(" ".join, said)]
        ),
        figures=with_steps(found.trend),
        settings=settings_of(found.trend, by) | budgets,
        broken_budgets=[
            f"in the {by} of {row.period.date()} the repair cost {-row.relative:.1%} of "
            f"{BUDGET_NOUNS[row.metric]}, clearly over its budget of {100 * row.budget:g}%."
            for row in broken
        ],
    )


def _gain_and_cost(changes: pd.DataFrame, by: str) -> Sentence:
    means = changes.groupby("metric")[["before", "after"]].mean()
    gini = means.loc["opportunity_gini"]
    costs = [
        f"{BUDGET_NOUNS[metric]} by {percent(row['after'] / row['before'] - 1, '+')}"
        for metric, row in means.reindex(list(BUDGET_NOUNS)).iterrows()
        if row["before"] > 0
    ]
    words = (
        f"chosen each {by} on the one before, took the opportunity Gini from "
        f"{number(gini['before'])} to {number(gini['after'])} in the average {by}"
    )
    return Sentence(
        "The repair,", f"{words}, and changed {', '.join(costs)}." if costs else f"{words}."
    )


def _decision(changes: pd.DataFrame, by: str) -> Sentence:
    outcomes = _outcomes(changes)
    verdicts = changes["verdict"][changes["metric"] == "opportunity_gini"]
    if broken := (outcomes == "broken").sum():
        words = (
            f"It clearly broke its budget in {broken} of {len(outcomes)} {by}s. Set a tighter one."
        )
        return Sentence("Do not ship the repair.", words)
    fairer = f"clearly fairer in {(verdicts == 'lower').sum()} of {len(verdicts)} {by}s"
    if (verdicts == "lower").mean() <= 0.5:
        return Sentence("Keep your lists.", f"The repair was {fairer}.")
    rates = changes[changes["metric"] == "discovery_hit_rate"]
    if rates["after"].sum() < (1 - MOST_DISCOVERIES) * rates["before"].sum():
        words = f"Discoveries fell by over {percent(MOST_DISCOVERIES)}. Add --max-discovery-loss."
        return Sentence("Do not ship the repair yet.", words)
    return Sentence(
        "Run an online test of the repair.", f"It was {fairer}. Fit it on your latest rows."
    )


def _outcomes(changes: pd.DataFrame) -> pd.Series:
    """Each period's worst outcome among its budgets."""
    order = pd.CategoricalDtype(list(OUTCOMES), ordered=True)
    budgeted = changes.dropna(subset="outcome")
    return budgeted["outcome"].astype(order).groupby(budgeted["period"]).max().astype("str")


def _budgets(changes: pd.DataFrame, by: str) -> list[Sentence]:
    outcomes = _outcomes(changes)
    if outcomes.empty:
        return []
    counts = outcomes.value_counts()
    words = f"held in {counts.get('held', 0)} of {len(outcomes)} {by}s."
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
    return table.set_axis(table.index.strftime("%Y-%m-%d").rename(None))
