"""From the user's files to clean interactions, with a count of every row that is dropped."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import pair_codes, random_times
from popbias_pipeline.errors import UserError
from popbias_pipeline.io import movielens
from popbias_pipeline.io.files import blamed_on, check_size, digest
from popbias_pipeline.io.header import read_frame
from popbias_pipeline.io.reading import Reading
from popbias_pipeline.io.roles import LOG
from popbias_pipeline.io.settings import DataSettings
from popbias_pipeline.io.tables import Source, read_table
from popbias_pipeline.io.times import as_seconds
from popbias_pipeline.io.values import as_ids, as_numbers, parse_numbers

SAMPLE = Path(__file__).parent / "sample" / "ratings.parquet"
REPEATS = "repeats of a user and item"


class Log(NamedTuple):
    """Clean rows, and those of the test and validation files if the user brought any."""

    rows: pd.DataFrame
    given_test: pd.DataFrame | None
    readings: list[Reading]
    given_validation: pd.DataFrame | None = None

    @property
    def dropped(self) -> Counter[str]:
        return sum((reading.unused for reading in self.readings), Counter())


def located(settings: DataSettings) -> DataSettings:
    """The same settings with `path` filled in: the user's file, a download, or the sample."""
    if settings.name:
        path, items = movielens.fetch(settings.name, settings.base_url, settings.cache)
        return settings.model_copy(
            update={"name": None, "path": path, "items": settings.items or items}
        )
    return settings.model_copy(update={"path": settings.path or SAMPLE})


def data_digest(settings: DataSettings, *paths: Path | None) -> str:
    """The SHA-256 of input files, taken only if they are within the limit on size."""
    for path in filter(None, paths):
        with blamed_on(path):
            check_size(path, settings)
    return digest(*filter(None, paths))


def read_raw(settings: DataSettings) -> pd.DataFrame:
    path = located(settings).path
    assert path is not None
    with blamed_on(path):
        return read_frame(path, LOG, settings)


def ingest(settings: DataSettings, dislikes: bool = False) -> Log:
    return read_log(read_raw(settings), settings.test, settings, dislikes=dislikes)


def read_log(
    source: Source,
    test: Source | None,
    settings: DataSettings,
    timed: bool = True,
    dislikes: bool = False,
    validation: Source | None = None,
) -> Log:
    """Read a log, or train and held-out files. Times are read only if `timed`.

    Held-out rows may lack times. With a test file so may train, whose order is then random.
    With `dislikes`, rows under `min_rating` stay, and a column `liked` tells them apart.
    """
    validation = settings.validation if validation is None else validation
    sources = {
        name: file for name, file in enumerate((source, validation, test)) if file is not None
    }
    parts: list[pd.DataFrame] = []
    readings = {}
    for part, file in sources.items():
        rows, readings[part] = _read(file, settings, timed, part > 0, test is not None, dislikes)
        if part and "time" not in readings[part].columns and len(parts[0]):
            rows["timestamp"] += parts[0]["timestamp"].max()
        parts.append(rows.assign(part=part))
    rows = pd.concat(parts)

    def keep(rows: pd.DataFrame, wanted: np.ndarray, reason: str) -> pd.DataFrame:
        for part, reading in readings.items():
            reading.unused[reason] += int((~wanted & (rows["part"] == part)).sum())
        return rows if wanted.all() else rows[wanted]

    rows = rows.reset_index(drop=True)
    if settings.repeats == "drop":
        rows = keep(rows, _is_earliest(rows), REPEATS)
    if (k := settings.k_core) > 1:
        rows = keep(rows, _in_core(rows, k), f"outside the {k}-core (data.k_core)")
    of_part = rows.pop("part")
    kept = {part: rows[of_part == part].reset_index(drop=True) for part in sources}
    log = Log(kept[0], kept.get(2), list(readings.values()), kept.get(1))
    for reading in log.readings:
        reading.announce()
    for part, left in kept.items():
        if left.empty:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in log.dropped.items())
            which = ("", "validation ", "test ")[part]
            raise UserError(f"No {which}rows are left. Dropped: {reasons}.")
    return log


def _read(
    source: Source, settings: DataSettings, timed: bool, held_out: bool, fixed: bool, dislikes: bool
) -> tuple[pd.DataFrame, Reading]:
    with blamed_on(source):
        by_time = timed and settings.order == "time"
        layout = LOG if dislikes else LOG.without("liked")
        rows, _, _, reading = read_table(
            source, layout if by_time else layout.without("time"), settings
        )
        if by_time and "time" not in rows and not (held_out or fixed):
            raise UserError(
                "it has no time column. Set data.columns.time, or split without times: "
                "data.order=row takes later rows as later, data.order=random shuffles."
            )
        for role in ("user", "item", "time"):
            if role in rows:
                rows = reading.keep(rows, rows[role].notna(), f"with no {role}")
        # A file that `popbias split` wrote has been filtered already, and lacks those columns.
        rows = _that_count(rows, settings, reading, must_filter=timed and not held_out)
        pairs = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"]})
        if "time" in rows and len(rows):
            pairs["timestamp"] = as_seconds(rows["time"], settings.time_format)
        elif settings.order == "random" or (by_time and not held_out):
            pairs["timestamp"] = random_times(pairs)
        else:
            pairs["timestamp"] = rows.index.to_numpy()
        liked = pd.Series(True, rows.index)
        if dislikes and "liked" in rows:
            liked = ~rows["liked"].astype("str").str.lower().isin(["false", "0"])
        if settings.min_rating is not None and "rating" in rows:
            liked = as_numbers(rows["rating"], "rating") >= settings.min_rating
        if dislikes:
            return pairs.assign(liked=liked), reading
        reason = f"not rated {settings.min_rating or 0:g} or more (data.min_rating)"
        return reading.keep(pairs, liked, reason), reading


def _that_count(
    rows: pd.DataFrame, settings: DataSettings, reading: Reading, must_filter: bool
) -> pd.DataFrame:
    """The rows of the chosen events, with a caution where some look like no choice."""
    asked = {"rating": settings.min_rating is not None, "event": bool(settings.events)}
    for role, key in (("rating", "min_rating"), ("event", "events")):
        if asked[role] and role not in rows and must_filter:
            raise UserError(f"data.{key} needs a column of each {role}. Set data.columns.{role}.")
    if "event" in rows:
        events, name = as_ids(rows["event"], "the event").str.casefold(), reading.columns["event"]
        found, chosen = events.value_counts().index, [event.casefold() for event in settings.events]
        known = ", ".join(found[:12])
        if (absent := [event for event in chosen if event not in found]) and must_filter:
            raise UserError(f"{name} has no event {absent[0]!r}. data.events may have {known}.")
        if chosen:
            rows = reading.keep(rows, events.isin(chosen), "of other events (data.events)")
        elif len(found) > 1:
            reading.cautions.append(
                f"{name} has {known}, and every one counts as a choice of the item. "
                "Set data.events to those that should."
            )
    if "quantity" in rows and (returns := (parse_numbers(rows["quantity"]) < 0).sum()):
        name = reading.columns["quantity"]
        reading.cautions.append(
            f"{returns:,} rows with a negative {name} count as purchases. Leave them out with "
            f"data.events, or with data.columns.rating={name} and data.min_rating=0."
        )
    return rows


def _is_earliest(rows: pd.DataFrame) -> np.ndarray:
    """One row a (user, item) pair: the earliest, and one of train before one of test."""
    pairs = pair_codes(rows)
    repeats = rows[pairs.duplicated(keep=False)].sort_values(["part", "timestamp"]).index
    return ~rows.index.isin(repeats[pairs[repeats].duplicated()])


def _in_core(rows: pd.DataFrame, k: int) -> np.ndarray:
    users, items = (pd.factorize(rows[column])[0] for column in ("user_id", "item_id"))
    first, inside, before = ~pair_codes(rows).duplicated().to_numpy(), np.ones(len(rows), bool), -1
    while inside.sum() != before:
        before, counted = inside.sum(), inside & first
        for ids in (users, items):
            inside &= np.bincount(ids, counted)[ids] >= k
    return inside
