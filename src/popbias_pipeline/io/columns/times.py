"""A column of times becomes Unix seconds. What cannot be known is refused, never guessed."""

import re

import numpy as np
import pandas as pd

from popbias_pipeline.data.cut import DAY
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.values import parse_numbers, refuse_first

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The smallest time in ms, us and ns. Each is 1973 in its unit, and the year 5138 in the one before.
SMALLEST = 1e11, 1e14, 1e17
EXCEL_DAYS_TO_1970 = 25569
EXCEL_DAYS = 30_000, 60_000  # 1982 to 2064
NOT_A_TIME = "is not a time like the others. Mend that row, or set data.time_format"
# Without a year, the parser would fill in today's.
HAS_A_YEAR = r"\d{4}|\d\d?[./ -](?:\d\d?|[A-Za-z]{3,})[./ -]\d\d(?:$|[^:\d])"
OFFSET = r":\d\d.*([+-])(\d\d?):?(\d\d)?$"
NUMERIC_DATE = r"^(\d{1,2})[./ -](\d{1,2})(?:[./-]|, |\. | )(\d{4}|\d{2})\b"


def as_seconds(column: pd.Series, time_format: str | None) -> pd.Series:
    """Whole numbers where the times allow it, and never float32. No zone means UTC."""
    if column.dtype.kind == "M":
        seconds = _since_1970(pd.to_datetime(column.astype("str"), format="ISO8601", utc=True))
    elif time_format and time_format not in (*UNITS, "excel"):
        seconds = _since_1970(_formatted(column.astype("str"), time_format))
    else:
        numbers = parse_numbers(column)
        if time_format or numbers.notna().mean() >= 0.5:
            refuse_first(column, ~np.isfinite(numbers), NOT_A_TIME)
            seconds = _from_numbers(column, numbers, time_format)
        else:
            seconds = _since_1970(_from_text(column.astype("str")))
    return seconds.astype("int64") if (seconds % 1 == 0).all() else seconds


def offsets_of(column: pd.Series, seconds: pd.Series) -> pd.Series | None:
    """How far the clock of these times is ahead of UTC, from each day's first time on.

    It is None where they are written in UTC, or in no zone.
    """
    if pd.api.types.is_numeric_dtype(column):
        return None
    firsts = seconds.groupby(seconds // DAY).idxmin()
    parts = column[firsts].astype("str").str.extract(OFFSET)
    hours = parts[1].astype(float) + parts[2].astype(float).fillna(0) / 60
    offsets = (3600 * hours.where(parts[0] == "+", -hours)).fillna(0).set_axis(seconds[firsts])
    return offsets if offsets.any() else None


def on_the_clock(seconds: pd.Series, offsets: pd.Series | None) -> pd.Series:
    """Unix times, moved so that their days and hours are those of a clock with these offsets."""
    if offsets is None:
        return seconds
    latest = offsets.index.searchsorted(seconds, side="right") - 1
    return seconds + offsets.to_numpy()[np.maximum(latest, 0)]


def _since_1970(times: pd.Series) -> pd.Series:
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()


def _formatted(text: pd.Series, time_format: str) -> pd.Series:
    try:
        times = pd.to_datetime(text, format=time_format, utc=True, errors="coerce")
    except ValueError as error:
        raise UserError(f"data.time_format is not a format: {error}.") from None
    refuse_first(
        text, times.isna(), f"does not fit {time_format}. Mend that row or data.time_format"
    )
    return times


def _from_numbers(column: pd.Series, numbers: pd.Series, unit: str | None) -> pd.Series:
    if unit == "excel":
        return ((numbers - EXCEL_DAYS_TO_1970) * DAY).round(3)
    if unit:
        return numbers / UNITS[unit]
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("str")
        if text.str.fullmatch(r"\d[.,]\d{1,5}[eE]\+\d+|\d[eE]\+\d+").all():
            refuse_first(text, numbers.notna(), "has lost its digits. Export times unrounded")
    if numbers.between(*EXCEL_DAYS).all():
        raise UserError(
            f"times such as {column.iloc[0]} could be a spreadsheet's days, or seconds. "
            "Set data.time_format to excel or s."
        )
    for digits, compact in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if numbers.between(1.9 * 10 ** (digits - 1), 2.1 * 10 ** (digits - 1)).all():
            times = pd.to_datetime(
                numbers.astype("int64").astype("str"), format=compact, utc=True, errors="coerce"
            )
            if times.notna().all():
                return _since_1970(times)
    units = pd.Series(np.searchsorted(SMALLEST, numbers.abs(), side="right"), numbers.index)
    usual = int(units.median())
    refuse_first(column, units != usual, NOT_A_TIME + " to its unit: s, ms, us or ns")
    return numbers / list(UNITS.values())[usual]


def _from_text(text: pd.Series) -> pd.Series:
    text = text.str.strip().str.replace(r"\s+(UTC|GMT)$", "", regex=True)
    # Read as written, GMT+2 is two hours ahead; the parser would take it as two behind.
    text = text.str.replace(r"\s*(?:UTC|GMT)([+-]\d)", r" \1", regex=True)
    refuse_first(text, ~text.str.contains(HAS_A_YEAR), NOT_A_TIME)
    named_zone = text.str.contains(r"\d:\d\d(?: ?[AP]M)? (?:[A-Z]{3,5})\b")
    refuse_first(
        text, named_zone, "names a zone, and such names are ambiguous. Export offsets, like +01:00"
    )
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    if times.isna().any():
        local = _year_first(text[times.isna()])
        parsed = pd.to_datetime(local, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
        slow = pd.to_datetime(local[parsed.isna()], format="mixed", utc=True, errors="coerce")
        times = times.fillna(parsed).fillna(slow.dt.as_unit("us"))
    refuse_first(text, times.isna(), NOT_A_TIME)
    return times


def _year_first(text: pd.Series) -> pd.Series:
    """Rewrite dates such as 13/12/2023, taking the order of day and month from the whole column."""
    parts = text.str.extract(NUMERIC_DATE).dropna()
    if parts.empty:
        return text
    first = parts[0].astype(int)
    second = parts[1].astype(int)
    year = parts[2].astype(int)
    day_first = first > 12
    month_first = second > 12
    if day_first.any() and month_first.any():
        rarer = min(day_first, month_first, key=pd.Series.sum)
        refuse_first(
            text, rarer, "has day and month in another order than other rows. Mend that row"
        )
    short = parts[2].str.len() == 2
    could_start_with_year = short & text[parts.index].str.contains(r"^\d\d-") & ~month_first.any()
    if could_start_with_year.any() or not (
        day_first.any() or month_first.any() or first.equals(second)
    ):
        example = text[(first != second).idxmax()]
        raise UserError(
            f"{example!r} could have the day or the month first, and no row settles it. "
            f"Set data.time_format, for instance to {_format_like(example)}."
        )
    day, month = (first, second) if day_first.any() else (second, first)
    year = year.mask(short, year + np.where(year < 69, 2000, 1900))
    rest = text[parts.index].str.replace(NUMERIC_DATE + ",?", "", regex=True)
    month, day = (number.astype("str").str.zfill(2) for number in (month, day))
    dates = year.astype("str") + "-" + month + "-" + day
    return (dates + rest).reindex(text.index).fillna(text)


def _format_like(example: str) -> str:
    """The two formats that an ambiguous example may have."""
    formats = []
    for order in (("%d", "%m"), ("%m", "%d")):
        year = "%Y" if re.search(r"\d{4}", example) else "%y"
        hour = "%I" if re.search(r"(?i)[ap]m", example) else "%H"
        codes = iter([*order, year, hour, "%M", "%S", "%f"])
        pattern = re.sub(r"\d+", lambda _: next(codes, ""), example)  # noqa: B023
        formats.append(repr(re.sub(r"(?i)(?<!%)[ap]m", "%p", pattern)))
    return " or ".join(formats)
