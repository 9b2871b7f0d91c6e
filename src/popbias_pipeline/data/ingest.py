"""From the user's files to clean interactions, with a count of every row that is dropped."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data import movielens
from popbias_pipeline.data.files import blamed_on, check_size, digest
from popbias_pipeline.data.header import read_frame
from popbias_pipeline.data.ids import pair_codes, pair_hash
from popbias_pipeline.data.reading import Reading
from popbias_pipeline.data.roles import LOG
from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.data.tables import Source, read_table
from popbias_pipeline.data.times import as_seconds
from popbias_pipeline.data.values import as_ids, as_numbers, parse_numbers
from popbias_pipeline.errors import UserError

SAMPLE = Path(__file__).parent / "sample" / "ratings.parquet"
REPEATS = "repeats of a user and item"


class Log(NamedTuple):
    """Clean rows. `given_test` is None unless the user brought a test file."""

    rows: pd.DataFrame
    given_test: pd.DataFrame | None
    readings: list[Reading]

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


def ingest(settings: DataSettings) -> Log:
    return read_log(read_raw(settings), settings.test, settings)


def read_log(
    source: Source, test: Source | None, settings: DataSettings, timed: bool = True
) -> Log:
    """Read a log, or train and test. Times are read only if `timed`. Test rows may lack them."""
    rows, reading = _read(source, settings, timed)
    rows, readings = rows.assign(held_out=False), [reading]
    if test is not None:
        later, its = _read(test, settings, timed, is_test=True)
        if "time" not in its.columns and len(rows):
            later["timestamp"] += rows["timestamp"].max()
        rows, readings = pd.concat([rows, later.assign(held_out=True)]), [reading, its]

    def keep(rows: pd.DataFrame, wanted: np.ndarray, reason: str) -> pd.DataFrame:
        for is_test, reading in enumerate(readings):
            reading.unused[reason] += int((~wanted & (rows["held_out"] == is_test)).sum())
        return rows if wanted.all() else rows[wanted]

    rows = rows.reset_index(drop=True)
    if settings.repeats == "drop":
        rows = keep(rows, _is_earliest(rows), REPEATS)
    if (k := settings.k_core) > 1:
        rows = keep(rows, _in_core(rows, k), f"outside the {k}-core (data.k_core)")
    held_out = rows.pop("held_out")
    train, given_test = (rows[side].reset_index(drop=True) for side in (~held_out, held_out))
    log = Log(train, None if test is None else given_test, readings)
    for reading in readings:
        reading.announce()
    if train.empty or (test is not None and given_test.empty):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in log.dropped.items())
        raise UserError(f"No {'' if train.empty else 'test '}rows are left. Dropped: {reasons}.")
    return log


def _read(
    source: Source, settings: DataSettings, timed: bool, is_test: bool = False
) -> tuple[pd.DataFrame, Reading]:
    with blamed_on(source):
        by_time = timed and settings.order == "time"
        rows, _, _, reading = read_table(source, LOG if by_time else LOG.without("time"), settings)
        if by_time and "time" not in rows and not is_test:
            raise UserError(
                "it has no time column. Set data.columns.time, or split without times: "
                "data.order=row takes later rows as later, data.order=random shuffles."
            )
        for role in ("user", "item", "time"):
            if role in rows:
                rows = reading.keep(rows, rows[role].notna(), f"with no {role}")
        # A file that `popbias split` wrote has been filtered already, and lacks those columns.
        rows = _that_count(rows, settings, reading, must_filter=timed and not is_test)
        pairs = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"]})
        if "time" in rows and len(rows):
            return pairs.assign(timestamp=as_seconds(rows["time"], settings.time_format)), reading
        if settings.order == "random":
            return pairs.assign(timestamp=(pair_hash(pairs, 1) % 10**9).astype(np.int64)), reading
        return pairs.assign(timestamp=rows.index.to_numpy()), reading


def _that_count(
    rows: pd.DataFrame, settings: DataSettings, reading: Reading, must_filter: bool
) -> pd.DataFrame:
    """The rows of the chosen events and ratings, with a caution where some look like no choice."""
    asked = {"rating": settings.min_rating is not None, "event": bool(settings.events)}
    for role, key in (("rating", "min_rating"), ("event", "events")):
        if asked[role] and role not in rows and must_filter:
            raise UserError(f"data.{key} needs a column of each {role}. Set data.columns.{role}.")
    if asked["rating"] and "rating" in rows:
        high = as_numbers(rows["rating"], "rating") >= settings.min_rating
        rows = reading.keep(
            rows, high, f"not rated {settings.min_rating:g} or more (data.min_rating)"
        )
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
    repeats = rows[pairs.duplicated(keep=False)].sort_values(["held_out", "timestamp"]).index
    return ~rows.index.isin(repeats[pairs[repeats].duplicated()])


def _in_core(rows: pd.DataFrame, k: int) -> np.ndarray:
    users, items = (pd.factorize(rows[column])[0] for column in ("user_id", "item_id"))
    first, inside, before = ~pair_codes(rows).duplicated().to_numpy(), np.ones(len(rows), bool), -1
    while inside.sum() != before:
        before, counted = inside.sum(), inside & first
        for ids in (users, items):
            inside &= np.bincount(ids, counted)[ids] >= k
    return inside
