"""The log of an online test: a row for each item that was shown."""

import re

import pandas as pd
from pydantic import Field, PositiveFloat

from popbias_pipeline.core.spec import Share
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.files import blamed_on
from popbias_pipeline.io.reading import Reading
from popbias_pipeline.io.roles import IMPRESSIONS
from popbias_pipeline.io.settings import Column, FileSettings, ListColumns, Text
from popbias_pipeline.io.tables import Source, read_table
from popbias_pipeline.io.values import (
    as_ids,
    parse_numbers,
    parse_prices,
    refuse_first,
    without_nulls,
)

WORDS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}


class ImpressionColumns(ListColumns):
    """A name, or a position from 0. A column that is left out is found by its usual names."""

    arm: Column = None
    click: Column = None
    revenue: Column = None


class ExperimentSettings(FileSettings):
    """How an online test's log is read, and what was planned."""

    columns: ImpressionColumns = ImpressionColumns()
    control: Text | None = None  # unless set, the first arm in sorted order
    sizes: dict[Text, PositiveFloat] = Field({})  # each arm's planned weight; unless set, equal
    max_click_loss: Share = 0.03
    max_revenue_loss: Share = 0.03


def read_impressions(source: Source, settings: ExperimentSettings) -> tuple[pd.DataFrame, Reading]:
    """`item_id`, `arm` and `click` and, where the log has them, `user_id` and `revenue`."""
    with blamed_on(source):
        try:
            rows, _, _, reading = read_table(source, IMPRESSIONS, settings)
        except UserError as error:
            raise UserError(re.sub(r"\bdata\.(?=\w)", "experiment.", error.message)) from None
        rows["arm"] = as_ids(rows["arm"], reading.columns["arm"])
        if "user" in rows and rows["user"].isna().all():
            rows = rows.drop(columns="user")
        for role in rows.columns.intersection(["user", "item", "arm"]):
            rows = reading.keep(rows, rows[role].notna(), f"with no {role}")
        rows["click"] = _clicks(rows["click"], reading)
        if "revenue" in rows:
            rows["revenue"] = _revenue(rows["revenue"], rows["click"], reading)
    reading.announce()
    return rows.rename(columns={"user": "user_id", "item": "item_id"}), reading


def _clicks(column: pd.Series, reading: Reading) -> pd.Series:
    text = without_nulls(column.astype("str")).str.lower()
    counts = parse_numbers(text).fillna(text.map(WORDS))
    refuse_first(text, text.notna() & ~(counts >= 0), "is no click, such as 0 or 1. Mend that row")
    if empty := counts.isna().sum():
        name = reading.columns["click"]
        reading.cautions.append(f"{empty:,} rows have no {name}, and count as not clicked.")
    return counts > 0


def _revenue(column: pd.Series, clicks: pd.Series, reading: Reading) -> pd.Series:
    values = parse_prices(column)
    name = reading.columns["revenue"]
    is_expected = clicks | without_nulls(column).notna()
    if missing := (values.isna() & is_expected).sum():
        reading.cautions.append(f"{missing:,} rows have no number as {name}, and add nothing.")
    if returns := (values < 0).sum():
        reading.cautions.append(
            f"{returns:,} rows have a negative {name}, as returns do, and are taken off revenue."
        )
    return values.fillna(0)
