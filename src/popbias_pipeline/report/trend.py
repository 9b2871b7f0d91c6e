"""The page of an audit over time."""

from typing import Any

import pandas as pd

from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.opportunity import gini_by_chance
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.report import plots
from popbias_pipeline.report.answer import Opening
from popbias_pipeline.report.decision import BACKTEST, NOTABLE_BIAS
from popbias_pipeline.report.glossary import GINI_BY_CHANCE, label
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number
from popbias_pipeline.workflows.course import Course, course

STEADY = "opportunity_gini", "opportunity_gap", "aplt", "ndcg"
DAYS = {"day": 1, "week": 7, "month": 365.25 / 12}
PEAK_ALLOWANCE = 5  # so that peaks add little to the false alarms of the slope
MOST_DATES = 4  # in a sentence
SIZED = "ieo", "coverage", "gini"  # these move with the number of users in a period


def trend_table(trend: pd.DataFrame) -> pd.DataFrame:
    """A row for each system and period, with its figures in words."""
    steady = trend[trend["metric"].isin(STEADY)]
    is_thin = steady.groupby(["cell", "period"])["thin"].any()
    rows = trend.join(is_thin.rename("has_thin"), on=["cell", "period"])
    names = rows["period"].dt.strftime("%Y-%m-%d")
    flags = {"in part": ~rows["whole"], "thin": rows["has_thin"], "unknown items": ~rows["known"]}
    for word, is_flagged in flags.items():
        names = names.mask(is_flagged, names + f" ({word})")
    index = ["cell", "period", "users", "test_users", "hits"]
    wide = rows.assign(period=names).pivot(index=index, columns="metric", values="value")
    floors = list(map(gini_by_chance, wide.index.get_level_values("hits")))
    wide = wide[[*STEADY, *SIZED[:2]]]
    wide.insert(1, GINI_BY_CHANCE, floors)
    wide = wide.rename_axis(["cell", "period", "served", "came back", "hits"])
    return wide.map(number).rename(columns=label).rename_axis(columns=None)


def opening(trend: pd.DataFrame, by: str) -> list[Sentence]:
    """For each system, whether its bias is rising, over the periods that can be trusted."""
    sentences = []
    for cell, (found, slope) in _courses(trend, by).items():
        words = f"has too few sound {by}s to tell whether its bias is rising. It takes three."
        if found and slope:
            words = _worded(found, slope, by)
        elif len(levels := _ginis(trend, cell)["value"].dropna()):
            words += f" Its opportunity Gini averages {number(levels.mean())}."
        sentences.append(Sentence(cell, words))
    return sentences


def decision(trend: pd.DataFrame, by: str) -> Sentence:
    """What to do about the last system."""
    cell, (found, slope) = list(_courses(trend, by).items())[-1]
    ginis = _ginis(trend, cell).dropna(subset="value")
    if ginis.empty or ginis["thin"].all():
        return Sentence("Use longer periods.", f"No {by} has enough hits to measure the bias.")
    ginis = ginis[~ginis["thin"]]
    excess = (ginis["value"] - ginis["hits"].map(gini_by_chance)).mean()
    if found and slope and slope.is_clear and slope.value > 0:
        return Sentence("Repair these lists now.", f"The bias of {cell} is growing. {BACKTEST}")
    if excess >= NOTABLE_BIAS:
        return Sentence(
            "Repair these lists.", f"The bias of {cell} is well above chance. {BACKTEST}"
        )
    return Sentence("Keep watching.", f"{cell} shows little more bias than chance gives.")


def _ginis(trend: pd.DataFrame, cell: str) -> pd.DataFrame:
    return trend[(trend["cell"] == cell) & (trend["metric"] == "opportunity_gini")]


def _courses(trend: pd.DataFrame, by: str) -> dict[str, tuple[Course | None, Estimate | None]]:
    """Each system's Gini, and its slope for one period."""
    cells = trend["cell"].unique()
    courses = {}
    for cell in cells:
        found = course(_ginis(trend, cell), PEAK_ALLOWANCE * len(cells))
        slope = None
        if found:
            value, error, freedom = found.slope
            slope = Estimate(DAYS[by] * value, DAYS[by] * error, freedom)
        courses[cell] = found, slope
    return courses


def cautions(trend: pd.DataFrame, by: str) -> list[Sentence]:
    """The periods that the verdict leaves out, and those whose lists have faults."""
    sentences = []
    for cell, rows in trend[trend["metric"].isin(STEADY)].groupby("cell", sort=False):
        left_out = {
            "end after the log does, and are in part": ~rows["whole"],
            "are thin, with too few users or hits for some figures": rows["thin"],
            "have mostly unknown items": ~rows["known"],
        }
        for words, is_flagged in left_out.items():
            if is_flagged.any():
                rest = f"the verdict leaves out {by}s that {words}: {_dates(rows[is_flagged])}."
                sentences.append(Sentence(f"{cell}:", rest))
        faulty = rows[rows["faults"] != ""].drop_duplicates("period")
        for row in faulty.head(MOST_DATES).itertuples():
            sentences.append(
                Sentence(str(cell), f"has in the {by} of {row.period.date()} {row.faults}.")
            )
        if len(later := faulty[MOST_DATES:]):
            sentences.append(Sentence(str(cell), f"has such faults also in {_dates(later)}."))
    return sentences


def _dates(rows: pd.DataFrame) -> str:
    dates = rows["period"].dt.strftime("%Y-%m-%d").unique()
    more = f" and {len(dates) - MOST_DATES} more" if len(dates) > MOST_DATES else ""
    return ", ".join(dates[:MOST_DATES]) + more


def _worded(found: Course, slope: Estimate, by: str) -> str:
    """The verb and the figures beside it all come from the slope."""
    verb = "is not clearly rising or falling"
    if slope.is_clear:
        verb = "is rising" if slope.value > 0 else "is falling"
    words = (
        f"has a bias that {verb}. Its opportunity Gini averages "
        f"{number(found.steady['value'].mean())} over {len(found.steady)} {by}s, and moves by "
        f"{number(slope.value, '+')} a {by} (95% interval {number(slope.low, '+')} to "
        f"{number(slope.high, '+')})"
    )
    for noun, rows, lowest in (("peak", found.peaks, False), ("dip", found.dips, True)):
        for row in rows.sort_values("value", ascending=lowest).head(1).itertuples():
            words += f", but for a {noun} of {number(row.value)} at {row.period.date()}"
    return f"{words}."


def report_trend(trend: pd.DataFrame, by: str, readings: list[Reading]) -> Result:
    """The table and the page of an audit over time."""
    inputs = Inputs(*as_tables(readings))
    sentences = map(
        " ".join,
        [*opening(trend, by), *cautions(trend, by), *inputs.cautions(), decision(trend, by)],
    )
    return Result(
        parts={"audit": {"trend.parquet": trend, REPORT: trend_page(trend, by, inputs)}},
        words="\n".join([trend_table(trend).to_string(), "", *sentences]),
        figures=with_steps(trend),
        settings=settings_of(trend, by),
    )


def with_steps(trend: pd.DataFrame) -> pd.DataFrame:
    """The figures to track. A period's step is its number."""
    return trend.assign(step=pd.factorize(trend["period"], sort=True)[0])


def settings_of(trend: pd.DataFrame, by: str) -> dict[str, Any]:
    """What the steps of a tracked trend stand for."""
    return {"by": by, "first_period": trend["period"].min().date()}


def trend_page(
    trend: pd.DataFrame,
    by: str,
    inputs: Inputs,
    of_repair: Opening | None = None,
    costs: pd.DataFrame | None = None,
) -> str:
    """The report of an audit by day, week or month. A backtest adds its opening and `costs`."""
    named = {"steady": STEADY, "sized": SIZED}
    drawn = {name: plots.over_time(trend, "period", metrics) for name, metrics in named.items()}
    table = trend_table(trend).reset_index(["served", "came back", "hits"])
    table = table.rename(columns={name: name.capitalize() for name in table.columns[:3]})
    return render(
        "trend.html",
        title=f"{'a backtest' if of_repair else ', '.join(trend['cell'].unique())}, by {by}",
        by=by,
        k=trend["k"].iloc[0],
        costs=costs,
        opening=of_repair or Opening(decision(trend, by), opening(trend, by), []),
        cautions=cautions(trend, by) + inputs.cautions(),
        plots=drawn,
        tables={cell: rows.droplevel(0) for cell, rows in table.groupby("cell", sort=False)},
        facts=inputs.facts(None, None),
    )
