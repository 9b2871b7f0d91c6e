"""From the user's files to clean interactions, with a count of every row that is dropped."""

import logging
from collections import Counter
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from popbias_pipeline.data import movielens
from popbias_pipeline.data.columns import (
    ITEMS,
    LOG,
    Table,
    as_numbers,
    parse_numbers,
    read_frame,
    read_table,
)
from popbias_pipeline.data.files import blamed_on, check_size, digest
from popbias_pipeline.data.ids import pair_hash
from popbias_pipeline.data.settings import Columns, DataSettings
from popbias_pipeline.data.times import as_seconds
from popbias_pipeline.errors import UserError

log = logging.getLogger(__name__)

SAMPLE = Path(__file__).parent / "sample" / "ratings.parquet"
Source: TypeAlias = Path | pd.DataFrame


class Log(NamedTuple):
    """Clean rows. `given_test` is None unless the user brought a test file."""

    rows: pd.DataFrame
    given_test: pd.DataFrame | None
    dropped: Counter[str]
    how: dict[str, str]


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
    dropped: Counter[str] = Counter()
    rows, table = _read(source, settings, dropped, timed)
    rows = rows.assign(held_out=False)
    if test is not None:
        later, its = _read(test, settings, dropped, timed, is_test=True)
        if "time" not in its.rows and len(rows):
            later["timestamp"] += rows["timestamp"].max()
        rows = pd.concat([rows, later.assign(held_out=True)])
    rows = _k_core(_earliest(rows.reset_index(drop=True), dropped), settings.k_core, dropped)
    for reason, count in (+dropped).items():
        log.info("Dropped %d rows: %s", count, reason)
    held_out = rows.pop("held_out")
    train, given_test = (rows[side].reset_index(drop=True) for side in (~held_out, held_out))
    if train.empty or (test is not None and given_test.empty):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in (+dropped).items())
        raise UserError(f"No {'' if train.empty else 'test '}rows are left. Dropped: {reasons}.")
    how = {"format": table.form, **table.sources}
    return Log(train, None if test is None else given_test, +dropped, how)


def _read(
    source: Source,
    settings: DataSettings,
    dropped: Counter[str],
    timed: bool,
    is_test: bool = False,
) -> tuple[pd.DataFrame, Table]:
    with blamed_on(source):
        by_time = timed and settings.order == "time"
        layout = LOG if by_time else LOG.without("time")
        table = read_table(source, layout, settings)
        rows = table.rows
        if by_time and "time" not in rows and not is_test:
            raise UserError(
                "it has no time column. Set data.columns.time, or split without times: "
                "data.order=row takes later rows as later, data.order=random shuffles."
            )
        for role in ("user", "item", "time"):
            if role in rows:
                rows = keep(rows, rows[role].notna(), f"with no {role}", dropped)
        if settings.min_rating is not None and ((timed and not is_test) or "rating" in rows):
            if "rating" not in rows:
                raise UserError("data.min_rating needs a rating column. Set data.columns.rating.")
            high = as_numbers(rows["rating"], "rating") >= settings.min_rating
            rows = keep(
                rows, high, f"not rated {settings.min_rating:g} or more (data.min_rating)", dropped
            )
        pairs = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"]})
        if "time" in rows and len(rows):
            _refuse_ratings_as_times(table, settings)
            return pairs.assign(timestamp=as_seconds(rows["time"], settings.time_format)), table
        if settings.order == "random":
            return pairs.assign(timestamp=(pair_hash(pairs, 1) % 10**9).astype(np.int64)), table
        return pairs.assign(timestamp=rows.index.to_numpy()), table


def _refuse_ratings_as_times(table: Table, settings: DataSettings) -> None:
    """Three unnamed columns are as often user, item and rating as user, item and time."""
    guessed = table.sources["time"].startswith("column ") and settings.columns.time is None
    if guessed and (parse_numbers(table.rows["time"]) <= 100).all():
        raise UserError(
            f"it has no header, and {table.sources['time']} looks like ratings, not times. "
            "Set data.columns.time to the time's position from 0, or data.order=row or random."
        )


def keep(
    rows: pd.DataFrame, wanted: pd.Series | np.ndarray, reason: str, dropped: Counter[str]
) -> pd.DataFrame:
    if wanted.all():
        return rows
    dropped[reason] += int((~wanted).sum())
    return rows[wanted]


def _earliest(rows: pd.DataFrame, dropped: Counter[str]) -> pd.DataFrame:
    """One row a (user, item) pair: the earliest, and one of train before one of test."""
    users, items = (pd.factorize(rows[column])[0] for column in ("user_id", "item_id"))
    pairs = pd.Series(users * (len(rows) + 1) + items)
    repeats = rows[pairs.duplicated(keep=False)].sort_values(["held_out", "timestamp"]).index
    later = repeats[pairs[repeats].duplicated()]
    return keep(rows, ~rows.index.isin(later), "repeats of a user and item", dropped)


def _k_core(rows: pd.DataFrame, k: int, dropped: Counter[str]) -> pd.DataFrame:
    if k == 1:
        return rows
    users, items = (pd.factorize(rows[column])[0] for column in ("user_id", "item_id"))
    inside, before = np.ones(len(rows), bool), -1
    while inside.sum() != before:
        before = inside.sum()
        inside &= (np.bincount(users, inside)[users] >= k) & (
            np.bincount(items, inside)[items] >= k
        )
    return keep(rows, inside, f"outside the {k}-core (data.k_core)", dropped)


def read_titles(settings: DataSettings) -> pd.DataFrame:
    """`item_id` and `title` from the optional items file."""
    if settings.items is None:
        return pd.DataFrame({"item_id": [], "title": []}, dtype="str")
    own = {
        "columns": Columns(title=settings.columns.title),
        "header": None,
        "separator": None,
        "sheet": None,
    }
    with blamed_on(settings.items):
        rows = read_table(settings.items, ITEMS, settings.model_copy(update=own)).rows
    rows = rows.dropna().drop_duplicates("item").astype("str")
    return rows.rename(columns={"item": "item_id"}).reset_index(drop=True)
