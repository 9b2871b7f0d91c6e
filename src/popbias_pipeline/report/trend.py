"""The page of an audit over time."""

from collections.abc import Sequence

import pandas as pd

from popbias_pipeline.evaluation.opportunity import gini_by_chance
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.report import plots
from popbias_pipeline.report.answer import GINI
from popbias_pipeline.report.glossary import GINI_BY_CHANCE, label
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number
from popbias_pipeline.workflows.course import Course, course

STEADY = {
    "opportunity_gini": "the opportunity Gini",
    "opportunity_gap": "the opportunity gap",
    "aplt": "the long tail's share",
    "ndcg": "accuracy",
}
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
    index = ["cell", "period", "users", "hits"]
    wide = rows.assign(period=names).pivot(index=index, columns="metric", values="value")
    floors = list(map(gini_by_chance, wide.index.get_level_values("hits")))
    wide = wide[[*STEADY, *SIZED[:2]]]
    wide.insert(1, GINI_BY_CHANCE, floors)
    return wide.map(number).rename(columns=label).rename_axis(columns=None)


def opening(trend: pd.DataFrame) -> list[Sentence]:
    """Each system's course over the periods that can be trusted."""
    tests = 2 * len(STEADY) * trend["cell"].nunique()  # of a slope and of peaks
    sentences = []
    for cell, rows in trend.groupby("cell", sort=False):
        words = [
            f"{name} {_worded(course(rows[rows['metric'] == metric], tests), tests)}"
            for metric, name in STEADY.items()
        ]
        start, end = rows["period"].agg(["min", "max"]).dt.date
        sentences.append(Sentence(f"{cell},", f"from {start} to {end}: {'; '.join(words)}."))
    return sentences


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


def _worded(found: Course | None, tests: int) -> str:
    if found is None:
        return "has too few sound periods to tell"
    verb = "did not clearly change"
    if found.slope.is_clear_among(tests):
        verb = "rose" if found.slope.value > 0 else "fell"
    values = found.steady["value"]
    words = f"{verb} ({number(values.iloc[0])} to {number(values.iloc[-1])})"
    for noun, rows, lowest in (("peak", found.peaks, False), ("dip", found.dips, True)):
        for row in rows.sort_values("value", ascending=lowest).head(1).itertuples():
            words += f", but for a {noun} of {number(row.value)} at {row.period.date()}"
    return words


def report_trend(trend: pd.DataFrame, by: str, readings: list[Reading]) -> Result:
    """The table and the page of an audit over time. A period's step is its number."""
    inputs = Inputs(*as_tables(readings))
    sentences = map(" ".join, opening(trend) + cautions(trend, by) + inputs.cautions())
    return Result(
        parts={"audit": {"trend.parquet": trend, REPORT: trend_page(trend, by, inputs)}},
        words="\n".join([trend_table(trend).to_string(), "", *sentences]),
        figures=trend.assign(step=pd.factorize(trend["period"], sort=True)[0]),
        settings={"by": by, "first_period": trend["period"].min().date()},
    )


def trend_page(
    trend: pd.DataFrame,
    by: str,
    inputs: Inputs,
    of_repair: Sequence[Sentence] = (),
    costs: pd.DataFrame | None = None,
) -> str:
    """The report of an audit by day, week or month. A backtest adds its sentences and `costs`."""
    named = {"steady": tuple(STEADY), "sized": SIZED}
    drawn = {name: plots.over_time(trend, "period", metrics) for name, metrics in named.items()}
    table = trend_table(trend).reset_index(["users", "hits"])
    return render(
        "trend.html",
        title=f"{', '.join(trend['cell'].unique())}, by {by}",
        by=by,
        k=trend["k"].iloc[0],
        costs=costs,
        sentences=[*of_repair, *opening(trend), Sentence("", GINI)],
        cautions=cautions(trend, by) + inputs.cautions(),
        plots=drawn,
        tables={cell: rows.droplevel(0) for cell, rows in table.groupby("cell", sort=False)},
        facts=inputs.facts(None, None),
    )
