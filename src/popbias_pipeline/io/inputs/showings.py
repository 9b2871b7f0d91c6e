"""The ways in which an online test is logged, each turned into one row a showing."""

import re

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import place_in_run
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.formats.values import as_ids, refuse_first

SHOWN_EVENTS = r"\w*(impression|view|show|display|expos|serve)\w*"
CLICK_EVENTS = r"\w*(click|tap|select)\w*"
WHO_AND_WHAT = ["user", "item", "arm"]


def without_repeated_events(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Less the rows that were delivered twice. Without an id, equal rows are two showings."""
    ids = rows.columns.intersection(["event_id", "showing_id"])
    if ids.empty:
        return rows
    same = (
        rows.columns.intersection([*WHO_AND_WHAT, "event_id"])
        if "event_id" in ids
        else rows.columns
    )
    is_repeat = rows.duplicated(list(same)) & rows[ids].notna().any(axis=1)
    return reading.keep(rows, ~is_repeat, "delivered twice")


def are_click_events(rows: pd.DataFrame, click: str | None, shown: str | None) -> pd.Series:
    """True for a click's row, False for a showing's, and NaN for an unused event."""
    events = as_ids(rows["event"], "the event").str.casefold()
    words = events.str.replace(r"\W", "", regex=True)
    is_click = events == click.casefold() if click else words.str.fullmatch(CLICK_EVENTS)
    is_shown = events == shown.casefold() if shown else words.str.fullmatch(SHOWN_EVENTS)
    is_other = ~(is_click | is_shown)
    if is_other.any() and not (click and shown):
        raise UserError(
            f"its events are {', '.join(map(str, events.unique()[:8]))}. Set "
            "experiment.shown_event and experiment.click_event to the two that count."
        )
    return is_click.astype("boolean").mask(is_other)


def names_clicks(events: pd.Series) -> bool:
    """Whether a column of events has clicks as rows of their own."""
    words = (re.sub(r"\W", "", str(event)).casefold() for event in events.dropna().unique())
    return any(re.fullmatch(CLICK_EVENTS, word) for word in words)


def joined(rows: pd.DataFrame, is_click_row: pd.Series, reading: Reading) -> pd.DataFrame:
    """With each click's row merged into its showing's, by their id or else by user and item.

    A click with no showing stands for both.
    """
    key = list(rows.columns.intersection([*WHO_AND_WHAT, "showing_id"]))
    turn = rows.groupby([*(rows[name] for name in key), is_click_row], dropna=False).cumcount()
    if "showing_id" in rows:
        turn = turn.where(rows["showing_id"].isna(), 0)
    groups = rows.groupby([*(rows[name] for name in key), turn], dropna=False)
    merged = rows.assign(click=groups["click"].transform("max"))
    if "revenue" in rows:
        merged["revenue"] = groups["revenue"].transform("sum")
    return reading.keep(merged, groups.cumcount() == 0, "that add to another row's showing")


def one_row_each(rows: pd.DataFrame, counts: pd.Series) -> pd.DataFrame:
    """From rows that each stand for so many showings, with their number of clicks."""
    refuse_first(counts, ~((counts >= 0) & (counts % 1 == 0)), "is no count of showings")
    refuse_first(rows["click"], rows["click"] > counts, "is more clicks than showings")
    source = np.arange(len(rows)).repeat(counts.astype(int))
    places = place_in_run(source)
    each = rows.take(source).reset_index(drop=True)
    each["click"] = (places < each["click"]).astype(float)
    if "revenue" in each:
        each["revenue"] = each["revenue"].where(places == 0, 0)
    return each
