"""The clean rows of one file or table of interactions."""

from typing import Literal, NamedTuple

import pandas as pd

from popbias_pipeline.core.ids import random_times
from popbias_pipeline.data.cut import EARLIEST_DATE, IN_TIME, Task, without_strays
from popbias_pipeline.data.repeats import AMOUNTS, COLUMNS, expanded
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LOG
from popbias_pipeline.io.columns.tables import Source, only_products, raw_cells, read_table
from popbias_pipeline.io.columns.times import SMALLEST, as_seconds, offsets_of
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.query import queried
from popbias_pipeline.io.formats.settings import Columns, DataSettings
from popbias_pipeline.io.formats.values import parse_numbers, refuse_first
from popbias_pipeline.io.inputs import checks
from popbias_pipeline.io.inputs.choices import are_liked, of_chosen_events
from popbias_pipeline.io.inputs.order_lines import (
    in_order_of_cart,
    spare_column,
    with_fields_of_orders,
)
from popbias_pipeline.io.inputs.purchases import with_amounts
from popbias_pipeline.io.inputs.requests import by_order
from popbias_pipeline.io.inputs.titles import titles_beside, titles_in

TRAIN, VALIDATION, TEST = range(3)  # of two rows of one pair, the earlier part's is kept
TRUE = "true", "t", "1", "1.0"  # as files and databases write it
KEYS_OF_A_SPLIT = "user_id", "item_id", "timestamp"
OWN_SETTINGS = {VALIDATION: "validation_file", TEST: "test_file"}
# A `log` has times, and the columns that its filters need. `likes` have no times. Another system's
# `split` may have been filtered already. Times that cannot be read stop only a `timed split`.
Kind = Literal["log", "likes", "split", "timed split"]


class Role(NamedTuple):
    """What a file is to the log that is read."""

    part: int
    kind: Kind
    task: Task
    needs_times: bool
    dislikes: bool  # whether rows under `min_rating` stay
    follows_split: bool  # whether train is one that a split wrote


def read_rows(source: Source, settings: DataSettings, role: Role) -> tuple[pd.DataFrame, Reading]:
    """The rows of one part of a log, and how they were read."""
    own_settings = OWN_SETTINGS.get(role.part)
    settings = settings.of_file(own_settings) if own_settings else settings
    with blamed_on(source, f"data.{own_settings}" if own_settings else "data"):
        try:
            return _rows(source, settings, role, with_times=role.kind != "likes")
        except UserError as error:
            if role.kind != "split":
                raise
            rows, reading = _rows(source, settings, role, with_times=False)
            caution = f"its times are not used, so popularity is for all time: {error.message}"
            reading.cautions.append(caution)
            return rows, reading


def _rows(
    source: Source, settings: DataSettings, role: Role, with_times: bool
) -> tuple[pd.DataFrame, Reading]:
    part, kind, task, *_ = role
    layout = LOG if settings.labels == "use" else LOG.without("label")
    by_time = with_times and settings.order == "time"
    cells = raw_cells(source, layout if by_time else layout.without("time"), settings)
    is_split = IN_TIME in cells and bool(cells[IN_TIME].notna().all())
    is_ours = is_split or (role.follows_split and _is_test_of_a_split(cells))
    if is_ours:
        settings = for_a_split(settings, cells)
        by_time = with_times if is_split else by_time
    cells = queried(cells, settings)
    is_raw_train = part == TRAIN and not is_split
    is_checked = is_raw_train and settings.checks
    if is_checked:
        checks.check_no_row_is_a_child(cells)
    has_orders_as_users = task != "user" and not is_ours
    keyed = by_order(cells, settings, kind == "log") if has_orders_as_users else settings
    table = read_table(cells, layout if by_time else layout.without("time"), keyed)
    if by_time and role.needs_times and "time" not in table.rows:
        raise UserError(
            "it has no time column. Set data.columns.time, or split without times: "
            "data.order=row takes later rows as later, data.order=random shuffles."
        )
    if not is_ours:
        named = spare_column(table.others, "session", settings)
        table = with_fields_of_orders(table, table.rows["user"] if has_orders_as_users else named)
    rows, others, _, reading = table
    if part == TRAIN and kind != "likes":
        reading.titles = (
            titles_beside(source) if is_split else titles_in(rows["item"], others, settings)
        )
    if kind == "split" and "time" in rows:
        refuse_first(rows["item"], rows["time"].isna(), "has no time. Mend that row")
    rows = _usable(rows, settings, reading, task, is_raw_train)
    rows = of_chosen_events(rows, settings, reading, is_raw_train and kind in ("log", "likes"))

    pairs = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"]})
    if "time" in rows and len(rows):
        pairs["timestamp"] = _times_of(rows["time"], settings, role, reading)
    elif settings.order == "random" or (by_time and part == TRAIN and kind != "split"):
        pairs["timestamp"] = random_times(pairs)
    else:
        pairs["timestamp"] = rows.index.to_numpy()
    if is_checked:
        _check(pairs, others, settings, reading, task)
    positions = spare_column(others, "position", settings)
    if has_orders_as_users and positions is not None:
        pairs["timestamp"] = in_order_of_cart(pairs["timestamp"], pairs["user_id"], positions)

    pairs = with_amounts(pairs, rows, others, settings, reading)
    rows = rows.loc[pairs.index] if len(pairs) < len(rows) else rows
    counts_repeats = settings.repeats != "drop" and ("time" in rows or kind == "split")
    if "repeat_times" in others and counts_repeats:
        pairs["repeat_times"] = others["repeat_times"]
    if is_split:
        pairs[IN_TIME] = others[IN_TIME].astype("str").str.lower().isin(TRUE)
    liked, reason = are_liked(rows, settings, reading)
    kept = pairs.assign(liked=liked) if role.dislikes else reading.keep(pairs, liked, reason)
    return expanded(kept), reading


def _is_test_of_a_split(cells: pd.DataFrame) -> bool:
    names = set(cells.columns)
    if not set(KEYS_OF_A_SPLIT) <= names <= {*KEYS_OF_A_SPLIT, *AMOUNTS, *COLUMNS, "liked"}:
        return False
    times = parse_numbers(cells["timestamp"].head(checks.FEWEST_ROWS))
    return bool(times.between(0, SMALLEST[0]).all())


def _usable(
    rows: pd.DataFrame, settings: DataSettings, reading: Reading, task: Task, is_whole: bool
) -> pd.DataFrame:
    """The rows that have a user, a product and any time. The `whole` log has each non-product."""
    if absent := is_whole and [i for i in settings.not_products if not (rows["item"] == i).any()]:
        reading.cautions.append(f"data.not_products names {absent[0]}, which no row has.")
    nouns = {} if task == "user" else {"user": "order"}
    for role in rows.columns.intersection(["user", "item", "time"]):
        rows = reading.keep(rows, rows[role].notna(), f"with no {nouns.get(role, role)}")
    return only_products(rows, settings, reading)


def _times_of(column: pd.Series, settings: DataSettings, role: Role, reading: Reading) -> pd.Series:
    times = as_seconds(column, settings.time_format)
    reading.offsets = offsets_of(column, times)
    if role.kind != "log" and role.part == TRAIN:
        times, caution = without_strays(times)
        reading.cautions += [caution] if caution else []
    reading.dates = _dates_of(times)
    return times


def _check(
    pairs: pd.DataFrame, others: pd.DataFrame, settings: DataSettings, reading: Reading, task: Task
) -> None:
    users = pairs["user_id"]
    checks.check_items_recur(pairs["item_id"], reading.columns["item"])
    if task == "user":
        checks.check_no_user_is_a_crowd(users, reading.columns["user"])
    elif reading.dates:
        customers = spare_column(others, "user", settings)
        checks.check_orders_are_single(
            users, pairs["timestamp"], customers, reading.columns["user"]
        )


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
    return settings.model_copy(update=own | {"query": None})
