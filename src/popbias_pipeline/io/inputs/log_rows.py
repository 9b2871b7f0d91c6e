"""The clean rows of one file or table of interactions."""

from typing import Literal

import pandas as pd

from popbias_pipeline.core.ids import random_times
from popbias_pipeline.data.cut import EARLIEST_DATE, IN_TIME, Task
from popbias_pipeline.data.repeats import expanded
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LOG, matches, names_of
from popbias_pipeline.io.columns.tables import Source, cells_of, read_table, source_of
from popbias_pipeline.io.columns.times import as_seconds, has_offsets
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import Columns, DataSettings
from popbias_pipeline.io.formats.values import refuse_first
from popbias_pipeline.io.inputs.choices import are_liked, of_chosen_events
from popbias_pipeline.io.inputs.purchases import with_amounts
from popbias_pipeline.io.inputs.requests import by_order
from popbias_pipeline.io.inputs.titles import titles_beside, titles_in

TRAIN, VALIDATION, TEST = range(3)  # of two rows of one pair, the earlier part's is kept
TRUE = "true", "t", "1", "1.0"  # as files and databases write it
OWN_SETTINGS = {VALIDATION: "validation_file", TEST: "test_file"}
# A `log` has times, and the columns that its filters need. `likes` have no times. Another system's
# `split` may have been filtered already. Times that cannot be read stop only a `timed split`.
Kind = Literal["log", "likes", "split", "timed split"]


def read_history(rows: pd.DataFrame, settings: DataSettings) -> tuple[pd.DataFrame, bool]:
    """One user's rows, read quietly; and whether they have times."""
    names = names_of(rows)
    if not matches(names, "user", settings):
        rows = rows.assign(user_id="the user")
    has_times = settings.order == "time" and bool(matches(names, "time", settings))
    kind: Kind = "timed split" if has_times else "split"
    found, _ = read_rows(source_of(rows, "the history"), settings, TRAIN, kind, False, False)
    if settings.repeats == "drop":
        found = found.sort_values("timestamp", kind="stable").drop_duplicates("item_id")
    return found, has_times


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
            settings = _for_a_split(settings, cells)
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


def _dates_of(times: pd.Series) -> tuple[str, str] | None:
    """The first and the last date, where the times are dates."""
    if not times.min() >= EARLIEST_DATE:
        return None
    first, last = pd.to_datetime([times.min(), times.max()], unit="s").strftime("%Y-%m-%d")
    return first, last


def _for_a_split(settings: DataSettings, cells: pd.DataFrame) -> DataSettings:
    """A split writes our own columns. A filter still applies where its column was joined back."""
    present = {role: name for role, name in settings.columns if name in cells}
    columns = Columns(**present | {"user": "user_id", "item": "item_id", "time": None})
    own = {"columns": columns, "time_format": "s", "order": "time", "shape": "rows", "decimal": "."}
    return settings.model_copy(update=own)
