"""One user's history at serving. A request cannot wait for all that the reader of a log asks."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import hash_of_pairs
from popbias_pipeline.data.cut import IN_TIME
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.amounts import NEGATIVE
from popbias_pipeline.io.columns.roles import LOG, positions
from popbias_pipeline.io.columns.times import SMALLEST, UNITS, as_seconds
from popbias_pipeline.io.formats.query import queried
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import as_list, as_texts
from popbias_pipeline.io.inputs.choices import NO_WORDS
from popbias_pipeline.io.inputs.log_rows import KEYS_OF_A_SPLIT, for_a_split

HISTORY = LOG._replace(required=("item",), optional=("user", *LOG.without("cost").optional))
EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=UTC)
UNIX_TIMES = 3e8, 1e10  # from 1979 to 2286, in any unit: no date in digits lies between


class History(NamedTuple):
    """Distinct items, oldest first, with their counts and any first and last times."""

    ids: list[str]
    counts: np.ndarray
    times: tuple[np.ndarray, np.ndarray] | None = None


class HistoryReader:
    """Reads histories as a log was read under these settings.

    As in training, an item stands where it came last if repeats count, and else where it came
    first. The columns are found once for each header.
    """

    def __init__(self, settings: DataSettings, repeatable: bool) -> None:
        self._settings = settings
        self._repeatable = repeatable
        self._roles = lru_cache(maxsize=16)(self._find_roles)

    def read(self, history: Any) -> History:
        """From item ids, oldest first; or from one user's rows, as a DataFrame or as records."""
        if isinstance(history, pd.DataFrame):
            if len(history) and self._needs_query(history.columns):
                history = queried(history, self._settings)
            if not len(history):
                return self.read([])
            return self._of_rows(history.columns.tolist(), partial(_cells_of, history))
        entries = as_list(history, "history")
        if entries and all(isinstance(entry, dict) for entry in entries):
            names = list(dict.fromkeys(name for entry in entries for name in entry))
            if self._needs_query(names):
                return self.read(pd.DataFrame(entries))
            return self._of_rows(names, partial(_fields_of, entries))
        ids = as_texts(entries)
        if barred := self._settings.not_products:
            ids = [item for item in ids if item not in barred]
        if not self._repeatable:
            distinct = list(dict.fromkeys(ids))
            return History(distinct, np.ones(len(distinct), np.int32))
        counted = Counter(reversed(ids))
        return History(list(counted)[::-1], np.fromiter(counted.values(), np.int32)[::-1])

    def _needs_query(self, names: Iterable[str]) -> bool:
        """Rows with no columns but ours are past any query."""
        if self._settings.query is None:
            return False
        return IN_TIME not in names and not set(names) <= set(KEYS_OF_A_SPLIT)

    def _find_roles(self, names: tuple[str, ...]) -> dict[str, str]:
        header = pd.DataFrame(columns=list(names))
        settings = self._settings
        layout = HISTORY
        if IN_TIME in names:  # a split has no returns
            settings = for_a_split(settings, header)
            layout = layout.without("quantity")
        layout = layout if settings.order == "time" else layout.without("time")
        layout = layout if settings.labels == "use" else layout.without("label")
        try:
            found = positions(header, layout, settings, {})
        except UserError as error:
            raise UserError(f"Cannot use the history: {error.message}") from None
        return {role: names[at] for role, at in found.items()}

    def _of_rows(self, names: list[str], column: Callable[[str], np.ndarray]) -> History:
        cells = {role: column(name) for role, name in self._roles(tuple(names)).items()}
        ids = as_texts(cells["item"])
        users = set(cells["user"].tolist()) if "user" in cells else {"the user"}
        if len(users) > 1:
            raise UserError(
                f"A history is one user's, and these rows have {len(users):,} users. Give that "
                "user's rows alone."
            )
        is_split = IN_TIME in names
        first = last = np.full(len(ids), np.nan)
        if "time" in cells:
            first = last = _seconds(cells["time"], None if is_split else self._settings.time_format)
        counts = np.ones(len(ids), np.int32)
        if self._repeatable and "last_time" in names and "count" in names:  # as in a split
            last = _seconds(column("last_time"), None)
            counts = column("count").astype(float).astype(np.int32)
        order = np.arange(len(ids))
        if has_times := not np.isnan(last).all():  # a row with no time comes first
            ties = order if is_split else hash_of_pairs(as_texts(users)[0], ids, seed=0)
            order = np.lexsort((ties, np.fmax(last, -np.inf)))
        is_kept = self._are_choices(cells)
        if barred := self._settings.not_products:
            is_kept &= [item not in barred for item in ids]
        order = order[is_kept[order]]
        ids = [ids[row] for row in order.tolist()]
        counts, first, last = counts[order], first[order], last[order]
        if len(set(ids) - {""}) < len(ids):  # some are repeated or empty
            ids, counts, first, last = self._by_item(ids, counts, first, last)
        return History(ids, counts, (first, last) if has_times else None)

    def _by_item(self, ids: list[str], *columns: np.ndarray) -> tuple[Any, ...]:
        """One entry an item, from rows in order, with their counts and first and last times."""
        found: dict[str, tuple[float, float, float]] = {}
        for item, count, first, last in zip(ids, *(own.tolist() for own in columns), strict=True):
            if item and (self._repeatable or item not in found):
                total, earliest, _ = found.pop(item, (0, first, 0))
                found[item] = total + count, earliest, last
        totals, firsts, lasts = np.reshape(list(found.values()), (-1, 3)).T
        return list(found), totals.astype(np.int32), firsts, lasts

    def _are_choices(self, cells: dict[str, np.ndarray]) -> np.ndarray:
        """Which rows are no returns, and pass the log's filters on events, labels and ratings."""
        settings = self._settings
        events = {event.casefold() for event in settings.events}
        least = settings.min_rating
        tests = {
            "event": lambda cell: not events or str(cell).strip().casefold() in events,
            "label": lambda cell: not (str(cell).lower() in NO_WORDS or _number(cell) <= 0),
            "rating": lambda cell: least is None or _number(cell) >= least,
        } | dict.fromkeys(("quantity", "price", "total"), _is_no_return)
        is_choice = np.ones(len(cells["item"]), bool)
        for role in tests.keys() & cells.keys():
            is_choice &= np.fromiter(map(tests[role], cells[role].tolist()), bool)
        return is_choice


def _cells_of(rows: pd.DataFrame, name: str) -> np.ndarray:
    column = rows[name]
    return (
        column.to_numpy("datetime64[us]") if column.dtype.kind == "M" else np.asarray(column.array)
    )


def _fields_of(records: list[dict[str, Any]], name: str) -> np.ndarray:
    fields = [record.get(name) for record in records]
    if not {list, dict}.isdisjoint(map(type, fields)):
        raise UserError(f"The history's {name} must be one value in each record.")
    return np.fromiter(fields, object)


def _is_no_return(cell: Any) -> bool:
    return not (cell < 0 if isinstance(cell, int | float) else NEGATIVE.search(str(cell)))


def _number(cell: Any) -> float:
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        return math.nan


def _seconds(cells: np.ndarray, time_format: str | None) -> np.ndarray:
    """Unix seconds, and NaN for an empty cell. A rare form goes to the reader of logs."""
    if cells.dtype.kind == "M":
        return (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if cells.dtype.kind in "if" and UNIX_TIMES[0] <= cells.min() <= cells.max() < UNIX_TIMES[1]:
        return cells.astype(float)
    try:
        return np.array([_plain_seconds(cell, time_format) for cell in cells.tolist()], float)
    except (TypeError, ValueError):
        column = pd.Series(cells.tolist(), range(1, len(cells) + 1)).replace("", None)
        return as_seconds(column.dropna(), time_format).reindex(column.index).to_numpy(float)


def _plain_seconds(cell: Any, time_format: str | None) -> float:
    if cell is None or cell is pd.NaT or cell is pd.NA or cell != cell or cell == "":
        return math.nan
    if isinstance(cell, str) and not cell.isdecimal():
        cell = datetime.strptime(cell, time_format) if time_format else datetime.fromisoformat(cell)
    if isinstance(cell, datetime):
        return (cell - (UTC_EPOCH if cell.tzinfo else EPOCH)).total_seconds()
    number = float(cell)
    seconds = number / 1000 ** bisect(SMALLEST, number)
    if (time_format and time_format not in UNITS) or not UNIX_TIMES[0] <= seconds < UNIX_TIMES[1]:
        raise ValueError("it is no plain Unix time")
    return seconds
