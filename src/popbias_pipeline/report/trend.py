"""The page of an audit over time."""

import pandas as pd

from popbias_pipeline.report import plots
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number

STEADY = "opportunity_gap", "aplt", "ndcg"
SIZED = "ieo", "coverage", "gini"  # these move with the number of users in a period


def trend_table(trend: pd.DataFrame) -> pd.DataFrame:
    """A row for each system and period, with its figures in words."""
    rows = trend.assign(
        period=trend["period"].dt.strftime("%Y-%m-%d")
        + trend["whole"].map({True: "", False: " (in part)"})
    )
    wide = rows.pivot(index=["cell", "period", "users"], columns="metric", values="value")
    return wide[[*STEADY, *SIZED[:2]]].map(number).rename(columns=label).rename_axis(columns=None)


def opening(trend: pd.DataFrame) -> list[Sentence]:
    """From the first to the last whole period. Intervals that overlap are no clear change."""
    sentences = []
    for cell, rows in trend.dropna(subset="value").groupby("cell", sort=False):
        rows = rows[rows["whole"]] if rows["whole"].any() else rows
        words = []
        for metric in STEADY:
            if len(own := rows[rows["metric"] == metric]):
                first = own.iloc[0]
                last = own.iloc[-1]
                rose = last["low"] > first["high"]
                fell = last["high"] < first["low"]
                verb = "rose" if rose else "fell" if fell else "did not clearly change"
                name = {
                    "opportunity_gap": "the opportunity gap",
                    "aplt": "the long tail's share",
                }.get(metric, label(metric))
                words.append(f"{name} {verb} ({number(first['value'])} to {number(last['value'])})")
        start, end = rows["period"].agg(["min", "max"]).dt.date
        sentences.append(Sentence(f"{cell},", f"from {start} to {end}: {'; '.join(words)}."))
    return sentences


def trend_page(trend: pd.DataFrame, by: str, inputs: Inputs) -> str:
    """The report of an audit by day, week or month."""
    named = {"steady": STEADY, "sized": SIZED}
    drawn = {name: plots.over_time(trend, "period", metrics) for name, metrics in named.items()}
    table = trend_table(trend).reset_index("users")
    return render(
        "trend.html",
        title=f"{', '.join(trend['cell'].unique())}, by {by}",
        by=by,
        k=trend["k"].iloc[0],
        sentences=opening(trend),
        cautions=inputs.cautions(),
        plots=drawn,
        tables={cell: rows.droplevel(0) for cell, rows in table.groupby("cell", sort=False)},
        facts=inputs.facts(None, None),
    )
