"""From the user's files to clean interactions, with a count of every row that is dropped."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import has_order, pair_codes
from popbias_pipeline.data.cut import DAY, EARLIEST_DATE, IN_TIME, Task
from popbias_pipeline.data.items import titles_of
from popbias_pipeline.data.split import in_core
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.header import read_frame
from popbias_pipeline.io.columns.matching import mismatches
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LOG
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.formats import movielens
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.files import blamed_on, check_size, digest
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log_rows import TEST, TRAIN, VALIDATION, Kind, Role, read_rows

SAMPLE = Path(__file__).parents[1] / "sample" / "ratings.parquet"
SAMPLE_ITEMS = SAMPLE.with_name("items.parquet")
NO_SALES = pd.Series()
COMMON = 0.05  # the share of rows bought again, from which a log is a shop's
REPEATS = "repeats of a user and item"


class Log(NamedTuple):
    """Clean rows, and those of the test and validation files if the user brought any."""

    rows: pd.DataFrame
    given_test: pd.DataFrame | None
    readings: list[Reading]
    given_validation: pd.DataFrame | None = None
    last_sales: pd.Series = NO_SALES  # in a split's train with dates, the time of each item's last
    repeats: str = "drop"  # what was done with them

    @property
    def dropped(self) -> Counter[str]:
        """The rows of all files that were not used, by cause."""
        return sum((reading.unused for reading in self.readings), Counter())

    def titles(self, item_table: pd.DataFrame) -> pd.DataFrame:
        """`item_id` and `title`: from the item table, and else from the log itself."""
        both = pd.concat([titles_of(item_table), self.readings[0].titles])
        return both.drop_duplicates("item_id", ignore_index=True)

    def cut_at(self, at: datetime | None) -> "Log":
        """Say where `split.at` cuts, if it names no zone although the log's times do."""
        if at and at.tzinfo is None and self.readings[0].offsets is not None:
            caution = (
                f"its times have offsets, but split.at has none, so it cuts at {at} in UTC. "
                f"For local time give one, as in split.at={at.isoformat()}+01:00."
            )
            self.readings[0].warn([caution])
        return self


def located(settings: DataSettings) -> DataSettings:
    """The same settings with `path` filled in: the user's file, a download, or the sample."""
    if settings.name:
        path, items = movielens.fetch(settings.name, settings.base_url, settings.cache)
        return settings.model_copy(
            update={"name": None, "path": path, "items": settings.items or items}
        )
    if settings.path:
        return settings
    return settings.model_copy(update={"path": SAMPLE, "items": settings.items or SAMPLE_ITEMS})


def data_digest(settings: DataSettings, *paths: Location | None) -> str:
    """The SHA-256 of input files, taken only if they are within the limit on size."""
    for path in filter(None, paths):
        with blamed_on(path):
            check_size(path, settings)
    return digest(*filter(None, paths))


def read_raw(settings: DataSettings) -> pd.DataFrame:
    """The log's cells under its own columns, before any role is found."""
    path = located(settings).path
    assert path is not None
    with blamed_on(path):
        return read_frame(path, LOG, settings)


def ingest(settings: DataSettings, dislikes: bool = False, task: Task = "user") -> Log:
    """Read the log, and any test and validation files, that the settings name."""
    return read_log(read_raw(settings), settings.test, settings, dislikes=dislikes, task=task)


def read_log(
    source: Source,
    test: Source | None,
    settings: DataSettings,
    *,
    kind: Kind = "log",
    dislikes: bool = False,
    validation: Source | None = None,
    task: Task = "user",
) -> Log:
    """Read a log, or train and held-out files.

    Held-out rows may lack times. With a test file so may train, whose order is then random.
    With `dislikes`, rows under `min_rating` stay, and a column `liked` tells them apart.
    For a `task` of pages or carts, each order is a user.
    """
    validation = settings.validation if validation is None else validation
    given = {TRAIN: source, VALIDATION: validation, TEST: test}
    tables: dict[int, pd.DataFrame] = {}
    readings: dict[int, Reading] = {}
    for part, file in given.items():
        if file is None:
            continue
        needs_times = kind == "log" and part == TRAIN and test is None
        follows_split = part != TRAIN and IN_TIME in tables[TRAIN]
        role = Role(part, kind, task, needs_times, dislikes, follows_split)
        rows, reading = read_rows(file, settings, role)
        if part != TRAIN and len(train := tables[TRAIN]):
            if "time" not in reading.columns:
                rows["timestamp"] += train["timestamp"].max()
            for noun in ("user", "item"):
                ids = f"{noun}_id"
                reading.cautions += mismatches(noun, rows[ids], train[ids], "the training data")
        tables[part] = rows
        readings[part] = reading

    repeats = settings.repeats
    if repeats == "auto":
        repeats = "keep" if _has_repeats_to_keep(tables[TRAIN], readings[TRAIN]) else "drop"
    settings = settings.model_copy(update={"repeats": repeats})
    kept = _filtered_together(tables, readings, settings, task)
    if len(kept) > 1:
        in_time = _all_follow_train(kept, readings)
        if IN_TIME in kept[TRAIN]:  # the split that made it knows
            in_time &= bool(kept[TRAIN][IN_TIME].all())
        kept = {part: rows.assign(**{IN_TIME: in_time}) for part, rows in kept.items()}
    log = Log(kept[TRAIN], kept.get(TEST), list(readings.values()), kept.get(VALIDATION))
    log = log._replace(repeats=repeats)
    if kind in ("split", "timed split") and readings[TRAIN].dates:
        last_sales = tables[TRAIN].groupby("item_id")["timestamp"].max()
        log = log._replace(last_sales=last_sales)
    for reading in log.readings:
        reading.announce()
    for part, left in kept.items():
        if left.empty:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in log.dropped.items())
            which = {TRAIN: "", VALIDATION: "validation ", TEST: "test "}[part]
            raise UserError(f"No {which}rows are left. Dropped: {reasons}.")
    return log


def share_bought_again(rows: pd.DataFrame) -> float:
    """The share of the rows whose user had the item on an earlier day."""
    if rows.empty or rows["timestamp"].min() < EARLIEST_DATE or not has_order(rows):
        return 0
    days = rows["timestamp"] // DAY
    return float((days > days.groupby(pair_codes(rows)).transform("min")).mean())


def _has_repeats_to_keep(train: pd.DataFrame, reading: Reading) -> bool:
    """Whether buying again is common, or a split has kept it. If so, the reading says that."""
    if IN_TIME in train and pair_codes(train).duplicated().any():
        reading.remark = "repeats are kept, as its split kept them (data.repeats)"
    elif (share := share_bought_again(train)) >= COMMON:
        reading.remark = (
            f"{share:.0%} of its rows repeat a purchase on a later day, so repeats are kept "
            "(data.repeats)"
        )
    return bool(reading.remark)


def _filtered_together(
    tables: dict[int, pd.DataFrame],
    readings: dict[int, Reading],
    settings: DataSettings,
    task: Task,
) -> dict[int, pd.DataFrame]:
    """Apply the filters that look across files: repeats, and the k-core."""
    rows = pd.concat([own.assign(part=part) for part, own in tables.items()], ignore_index=True)

    def keep(rows: pd.DataFrame, wanted: np.ndarray, reason: str) -> pd.DataFrame:
        for part, reading in readings.items():
            reading.unused[reason] += int((~wanted & (rows["part"] == part)).sum())
        return rows if wanted.all() else rows[wanted]

    if settings.repeats == "drop":
        rows = keep(
            rows, _is_earliest(rows), REPEATS if task == "user" else "repeats within an order"
        )
    if (k := settings.k_core) > 1 and IN_TIME not in tables[TRAIN]:
        rows = keep(rows, in_core(rows, k), f"outside the {k}-core (data.k_core)")
    return {
        part: rows.loc[rows["part"] == part, list(own)].reset_index(drop=True)
        for part, own in tables.items()
    }


def _all_follow_train(tables: dict[int, pd.DataFrame], readings: dict[int, Reading]) -> bool:
    """Whether the held-out rows' own times show all of them to come after train."""
    if not all("time" in reading.columns for reading in readings.values()):
        return False
    end = tables[TRAIN]["timestamp"].max()
    return all(rows["timestamp"].min() >= end for part, rows in tables.items() if part != TRAIN)


def _is_earliest(rows: pd.DataFrame) -> np.ndarray:
    """One row a (user, item) pair: the earliest, and one of train before one of test."""
    pairs = pair_codes(rows)
    repeats = rows[pairs.duplicated(keep=False)].sort_values(["part", "timestamp"]).index
    return ~rows.index.isin(repeats[pairs[repeats].duplicated()])
