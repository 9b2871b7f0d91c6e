"""One user's history at serving. A request cannot wait for all that the reader of a log asks."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import hash_of_pairs
from popbias_pipeline.data.cut import IN_TIME
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.amounts import NEGATIVE
from popbias_pipeline.io.columns.roles import LOG, positions
from popbias_pipeline.io.columns.times import SMALLEST, UNITS, as_seconds
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import as_list, as_texts
from popbias_pipeline.io.inputs.choices import NO_WORDS
from popbias_pipeline.io.inputs.log_rows import for_a_split

HISTORY = LOG._replace(required=("item",), optional=("user", *LOG.optional))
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
            names = history.columns.tolist()
            return self._of_rows(dict(zip(names, history.to_numpy(object).T.tolist(), strict=True)))
        entries = as_list(history, "history")
        if entries and all(isinstance(entry, dict) for entry in entries):
            names = list(dict.fromkeys(name for entry in entries for name in entry))
            return self._of_rows({name: [entry.get(name) for entry in entries] for name in names})
        ids = as_texts(entries)
        if not self._repeatable:
            distinct = list(dict.fromkeys(ids))
            return History(distinct, np.ones(len(distinct), np.int32))
        counted = Counter(reversed(ids))
        return History(list(counted)[::-1], np.fromiter(counted.values(), np.int32)[::-1])

    def _find_roles(self, names: tuple[str, ...]) -> dict[str, str]:
        header = pd.DataFrame(columns=list(names))
        settings = for_a_split(self._settings, header) if IN_TIME in names else self._settings
        layout = HISTORY if settings.order == "time" else HISTORY.without("time")
        layout = layout if settings.labels == "use" else layout.without("label")
        try:
            return {role: names[at] for role, at in positions(header, layout, settings, {}).items()}
        except UserError as error:
            raise UserError(f"Cannot use the history: {error.message}") from None

    def _of_rows(self, columns: dict[str, list[Any]]) -> History:
        if not any(columns.values()):
            return self.read([])
        cells = {role: columns[name] for role, name in self._roles(tuple(columns)).items()}
        ids = as_texts(cells["item"])
        users = set(as_texts(cells.get("user", ["the user"])))
        if len(users) > 1:
            raise UserError(
                f"A history is one user's, and these rows have {len(users):,} users. Give that "
                "user's rows alone."
            )
        is_kept = self._are_choices(cells) & np.fromiter(map(bool, ids), bool)
        time_format = None if IN_TIME in columns else self._settings.time_format
        first = _seconds(cells.get("time", [None] * len(ids)), time_format)
        last = first
        counts = [1] * len(ids)
        if self._repeatable and "last_time" in columns and "count" in columns:  # as in a split
            last = _seconds(columns["last_time"], None)
            counts = columns["count"]
        order = np.arange(len(ids))
        if has_times := not np.isnan(last).all():  # a row with no time comes first
            ties = hash_of_pairs(list(users), ids, seed=0)
            order = np.lexsort((ties, np.nan_to_num(last, nan=-np.inf)))

        found: dict[str, tuple[float, float, float]] = {}
        firsts = first.tolist()
        lasts = last.tolist()
        for row in order[is_kept[order]].tolist():
            if self._repeatable or ids[row] not in found:
                count, earliest, _ = found.pop(ids[row], (0, firsts[row], 0))
                found[ids[row]] = count + float(counts[row]), earliest, lasts[row]
        totals, first, last = np.reshape(list(found.values()), (-1, 3)).T
        return History(list(found), totals.astype(np.int32), (first, last) if has_times else None)

    def _are_choices(self, cells: dict[str, list[Any]]) -> np.ndarray:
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
            is_choice &= np.fromiter(map(tests[role], cells[role]), bool)
        return is_choice


def _is_no_return(cell: Any) -> bool:
    return not (cell < 0 if isinstance(cell, int | float) else NEGATIVE.search(str(cell)))


def _number(cell: Any) -> float:
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        return math.nan


def _seconds(cells: Sequence[Any], time_format: str | None) -> np.ndarray:
    """Unix seconds, and NaN for an empty cell. A rare form goes to the reader of logs."""
    try:
        return np.array([_plain_seconds(cell, time_format) for cell in cells], float)
    except (TypeError, ValueError):
        column = pd.Series(cells, range(1, len(cells) + 1)).replace("", None)
        return as_seconds(column.dropna(), time_format).reindex(column.index).to_numpy(float)


def _plain_seconds(cell: Any, time_format: str | None) -> float:
    if cell is None or cell is pd.NaT or cell is pd.NA or cell != cell or cell == "":
        return math.nan
    if isinstance(cell, pd.Timestamp):
        return cell.timestamp()
    if isinstance(cell, str) and not cell.isdecimal():
        cell = datetime.strptime(cell, time_format) if time_format else datetime.fromisoformat(cell)
    if isinstance(cell, datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).timestamp()
    number = float(cell)
    seconds = number / list(UNITS.values())[sum(number >= least for least in SMALLEST)]
    if time_format not in (None, *UNITS) or not UNIX_TIMES[0] <= seconds < UNIX_TIMES[1]:
        raise ValueError("it is no plain Unix time")
    return seconds
