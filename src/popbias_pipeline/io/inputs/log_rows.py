"""The clean rows of one file or table of interactions."""

from typing import Literal

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import random_times
from popbias_pipeline.data.cut import DAY, EARLIEST_DATE, IN_TIME, Task
from popbias_pipeline.data.repeats import expanded
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LOG
from popbias_pipeline.io.columns.tables import Source, cells_of, read_table
from popbias_pipeline.io.columns.times import as_seconds, has_offsets
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import Columns, DataSettings
from popbias_pipeline.io.formats.values import refuse_first
from popbias_pipeline.io.inputs.choices import are_liked, of_chosen_events
from popbias_pipeline.io.inputs.purchases import with_amounts
from popbias_pipeline.io.inputs.requests import by_order
from popbias_pipeline.io.inputs.titles import titles_beside, titles_in

TRAIN, VALIDATION, TEST = range(3)  # of two rows of one pair, the earlier part's is kept
MOST_STRAYS = 1000  # one row in so many
FEWEST_ROWS = 100  # among which a stray can be told
LONGEST_GAP = 7 * DAY
TRUE = "true", "t", "1", "1.0"  # as files and databases write it
OWN_SETTINGS = {VALIDATION: "validation_file", TEST: "test_file"}
# A `log` has times, and the columns that its filters need. `likes` have no times. Another system's
# `split` may have been filtered already. Times that cannot be read stop only a `timed split`.
Kind = Literal["log", "likes", "split", "timed split"]


def read_rows(
    source: Source,
    settings: DataSettings,
    part: int,
    kind: Kind,
    needs_times: bool,
    dislikes: bool,
    task: Task = "user",
) -> tuple[pd.DataFrame, Reading]:
    """The rows of one `part` of a log, and how they were read."""
    arguments = source, settings, part, kind, needs_times, dislikes, task
    try:
        return _rows(*arguments, with_times=kind != "likes")
    except UserError as error:
        if kind != "split":
            raise
        rows, reading = _rows(*arguments, with_times=False)
        cause = error.message.partition(": ")[2]
        reading.cautions.append(f"its times are not used, so popularity is for all time: {cause}")
        return rows, reading


def _rows(
    source: Source,
    settings: DataSettings,
    part: int,
    kind: Kind,
    needs_times: bool,
    dislikes: bool,
    task: Task,
    with_times: bool,
) -> tuple[pd.DataFrame, Reading]:
    own_settings = OWN_SETTINGS.get(part)
    settings = settings.of_file(own_settings) if own_settings else settings
    with blamed_on(source, own_settings):
        layout = LOG if settings.labels == "use" else LOG.without("label")
        by_time = with_times and settings.order == "time"
        cells = cells_of(source, layout if by_time else layout.without("time"), settings)
        is_split = IN_TIME in cells and bool(cells[IN_TIME].notna().all())
        if is_split:
            settings = for_a_split(settings, cells)
            by_time = with_times
        elif task != "user":
            settings = by_order(cells, settings, is_raw_log=kind == "log")
        layout = layout if by_time else layout.without("time")
        rows, others, _, reading = read_table(cells, layout, settings)
        if by_time and needs_times and "time" not in rows:
            raise UserError(
                "it has no time column. Set data.columns.time, or split without times: "
                "data.order=row takes later rows as later, data.order=random shuffles."
            )
        if part == TRAIN and kind != "likes":
            reading.titles = (
                titles_beside(source) if is_split else titles_in(rows["item"], others, settings)
            )
        if kind == "split" and "time" in rows:
            refuse_first(rows["item"], rows["time"].isna(), "has no time. Mend that row")
        nouns = {} if task == "user" else {"user": "order"}
        for role in ("user", "item", "time"):
            if role in rows:
                rows = reading.keep(rows, rows[role].notna(), f"with no {nouns.get(role, role)}")
        must_filter = kind in ("log", "likes") and part == TRAIN and not is_split
        rows = of_chosen_events(rows, settings, reading, must_filter)

        pairs = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"]})
        if "time" in rows and len(rows):
            pairs["timestamp"] = as_seconds(rows["time"], settings.time_format)
            if kind != "log" and part == TRAIN:
                pairs["timestamp"] = _without_strays(pairs["timestamp"], reading)
            reading.has_offsets = has_offsets(rows["time"])
            reading.dates = _dates_of(pairs["timestamp"])
        elif settings.order == "random" or (by_time and part == TRAIN and kind != "split"):
            pairs["timestamp"] = random_times(pairs)
        else:
            pairs["timestamp"] = rows.index.to_numpy()
        pairs = with_amounts(pairs, rows, others, settings, reading)
        rows = rows.loc[pairs.index] if len(pairs) < len(rows) else rows
        counts_repeats = settings.repeats == "keep" and ("time" in rows or kind == "split")
        if "repeat_times" in others and counts_repeats:
            pairs["repeat_times"] = others["repeat_times"]

        if is_split:
            pairs[IN_TIME] = others[IN_TIME].astype("str").str.lower().isin(TRUE)
        liked, reason = are_liked(rows, settings, reading)
        kept = pairs.assign(liked=liked) if dislikes else reading.keep(pairs, liked, reason)
        return expanded(kept), reading


def _without_strays(times: pd.Series, reading: Reading) -> pd.Series:
    """A few rows that are dated far past all others would make all others look old."""
    latest = np.sort(times.to_numpy())[-max(len(times) // MOST_STRAYS, 1) - 1 :]
    gaps = np.flatnonzero(np.diff(latest) > LONGEST_GAP)
    if len(times) < FEWEST_ROWS or latest[0] < EARLIEST_DATE or not len(gaps):
        return times
    end = latest[gaps[0]]
    reading.cautions.append(
        f"{(times > end).sum():,} rows are dated over a week after all others, up to "
        f"{pd.Timestamp(latest[-1], unit='s').year}. They count as of the others' last day."
    )
    return times.clip(upper=end)


def _dates_of(times: pd.Series) -> tuple[str, str] | None:
    """The first and the last date, where the times are dates."""
    if not times.min() >= EARLIEST_DATE:
        return None
    first, last = pd.to_datetime([times.min(), times.max()], unit="s").strftime("%Y-%m-%d")
    return first, last


def for_a_split(settings: DataSettings, cells: pd.DataFrame) -> DataSettings:
    """A split writes our own columns. A filter still applies where its column was joined back."""
    present = {role: name for role, name in settings.columns if name in cells}
    user = "user_id" if "user_id" in cells else None  # one user's history needs none
    columns = Columns(**present | {"user": user, "item": "item_id", "time": None})
    own = {"columns": columns, "time_format": "s", "order": "time", "shape": "rows", "decimal": "."}
    return settings.model_copy(update=own)
