"""The log of an online test: a row for each item that was shown."""

import pandas as pd
from pydantic import Field, PositiveFloat

from popbias_pipeline.core.spec import Share
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.amounts import as_amounts, as_money, decimal_mark
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import IMPRESSIONS
from popbias_pipeline.io.columns.tables import Source, read_table
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import Column, FileSettings, ListColumns, Text
from popbias_pipeline.io.formats.values import (
    are_times,
    as_ids,
    parse_numbers,
    refuse_first,
    without_nulls,
)
from popbias_pipeline.io.inputs import showings

WORDS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}


class ImpressionColumns(ListColumns):
    """A name, or a position from 0. A column that is left out is found by its usual names."""

    arm: Column = None
    click: Column = None
    revenue: Column = None
    event: Column = None  # where a click is a row of its own
    showings: Column = None  # where a row counts many
    event_id: Column = None
    showing_id: Column = None


class ExperimentSettings(FileSettings):
    """How an online test's log is read, and what was planned."""

    columns: ImpressionColumns = ImpressionColumns()
    control: Text | None = None  # unless set, the arm whose name says so, or else the first
    shown_event: Text | None = None
    click_event: Text | None = None
    sizes: dict[Text, PositiveFloat] = Field({})  # each arm's planned weight; unless set, equal
    max_click_loss: Share = 0.03
    max_revenue_loss: Share = 0.03


def read_impressions(source: Source, settings: ExperimentSettings) -> tuple[pd.DataFrame, Reading]:
    """`item_id`, `arm` and `click` and, where the log has them, `user_id` and `revenue`."""
    with blamed_on(source, "experiment"):
        rows, reading = _read(source, settings)
    reading.announce()
    rows = rows[rows.columns.intersection(["user", "item", "arm", "click", "revenue"])]
    rows = rows.assign(click=rows["click"] > 0)
    return rows.rename(columns={"user": "user_id", "item": "item_id"}), reading


def _read(source: Source, settings: ExperimentSettings) -> tuple[pd.DataFrame, Reading]:
    rows, others, _, reading = read_table(source, IMPRESSIONS, settings)
    rows["arm"] = _arms(rows["arm"], reading)
    if "user" in rows and rows["user"].isna().all():
        rows = rows.drop(columns="user")
    for role in rows.columns.intersection(["user", "item", "arm"]):
        rows = reading.keep(rows, rows[role].notna(), f"with no {role}")
    rows = showings.without_repeated_events(rows, reading)

    has_click_rows = "event" in rows and (
        settings.click_event or showings.names_clicks(rows["event"])
    )
    if has_click_rows:
        is_click = showings.are_click_events(rows, settings.click_event, settings.shown_event)
        rows = reading.keep(rows, is_click.notna(), "of other events")
        rows["click"] = is_click.dropna().astype(float)
    elif "click" in rows:
        rows["click"] = _clicks(rows["click"], reading)
    else:
        raise UserError(
            "it has no click column. Set data.columns.click or, where a click is a row of its own, "
            "data.columns.event and experiment.click_event."
        )
    if "revenue" in rows:
        rows["revenue"] = _revenue(rows, others, settings, reading)
    if "showings" in rows:
        counts, _ = as_amounts(rows["showings"], "showings", settings.decimal)
        settings.check("max_rows", counts.sum())
        return showings.one_row_each(rows, counts), reading
    if has_click_rows or "showing_id" in rows:
        rows = showings.joined(rows, rows["click"] > 0, reading)
    return rows, reading


def _arms(column: pd.Series, reading: Reading) -> pd.Series:
    """Names that differ only in case are one arm. NULL is none, unless the test needs it as one."""
    arms = as_ids(column, reading.columns["arm"])
    spellings = arms.value_counts().sort_index().index.to_series()
    arms = arms.map(spellings.groupby(spellings.str.casefold()).transform("last")).astype("str")
    named = without_nulls(arms)
    return named if named.nunique() > 1 else arms


def _clicks(column: pd.Series, reading: Reading) -> pd.Series:
    """Each row's number of clicks. A column of times has one wherever it is filled."""
    text = without_nulls(column.astype("str"))
    if text.notna().any() and are_times(text.replace("0", None)):
        is_clicked = text.notna() & (text != "0")
        refuse_first(text, is_clicked & ~text.str.contains(r"\d"), "is no time of a click")
        return is_clicked.astype(float)
    text = text.str.lower()
    counts = parse_numbers(text).fillna(text.map(WORDS))
    refuse_first(text, text.notna() & ~(counts >= 0), "is no click, such as 0 or 1. Mend that row")
    if empty := counts.isna().sum():
        name = reading.columns["click"]
        reading.cautions.append(f"{empty:,} rows have no {name}, and count as not clicked.")
    return counts.fillna(0)


def _revenue(
    rows: pd.DataFrame, others: pd.DataFrame, settings: ExperimentSettings, reading: Reading
) -> pd.Series:
    column = rows["revenue"]
    values = as_money(column, "revenue", decimal_mark([column], settings), others, settings)
    name = reading.columns["revenue"]
    if missing := (values.isna() & (rows["click"] > 0)).sum():
        reading.cautions.append(f"{missing:,} clicks have no {name}, and add nothing.")
    if returns := (values < 0).sum():
        reading.cautions.append(
            f"{returns:,} rows have a negative {name}, as returns do, and are taken off revenue."
        )
    return values.fillna(0)
