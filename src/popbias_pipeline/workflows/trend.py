"""Lists that were served over time, each period's scored against what its users did next."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.data.cut import DAY, IN_TIME, SplitSettings
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out, in_core
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.metrics import ACCURACY, NEED_TEST, item_results
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.columns.times import on_the_clock
from popbias_pipeline.io.inputs.log import read_log
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Table
from popbias_pipeline.recommender.reading import read_candidates
from popbias_pipeline.workflows.audit import check_names
from popbias_pipeline.workflows.checks import faults, list_checks

log = logging.getLogger(__name__)

PERIODS = {"day": "D", "week": "W", "month": "M"}  # weeks start on Monday
NEARLY_WHOLE = 0.9
FEWEST_USERS = 20
FEWEST_HITS = 20  # with fewer, the bootstrap's intervals of the Gini and the gap are too narrow
MOST_UNKNOWN = 0.5  # of a period's rows, for its figures to be about the model


def trend_of_files(
    train: Table, test: Table | None, tables: Mapping[str, Table], by: str, options: Options
) -> tuple[pd.DataFrame, list[Reading]]:
    """The trend of each system's dated lists, and the account of the files."""
    check_names(tables)
    rows, readings, options = read_dated_log(train, test, options)
    served = {}
    for name, table in tables.items():
        lists, reading = read_candidates(source_of(table, name), options, rows, dated=True)
        served[name] = on_the_logs_clock(lists.rows, readings[0])
        readings.append(reading)
    return trend(rows, served, by, options), readings


def read_dated_log(
    train: Table, test: Table | None, options: Options
) -> tuple[pd.DataFrame, list[Reading], Options]:
    """All the rows that periods are cut from, with times as the log's own clock shows them.

    Each period takes its own k-core, of its past. The options come back as the log settled them.
    """
    if options.split.task != "user":
        raise UserError("--by follows lists for users, so leave out split.task.")
    if options.data.order != "time":
        raise UserError("--by needs the log's times, so leave data.order at time.")
    later = None if test is None else source_of(test, "test")
    found = read_log(
        source_of(train, "train"), later, options.data.model_copy(update={"k_core": 1})
    )
    rows = pd.concat([found.rows, found.given_test], ignore_index=True)
    if found.given_test is not None:  # whose days may have other offsets
        offsets = [own.offsets for own in found.readings if own.offsets is not None]
        found.readings[0].offsets = pd.concat(offsets).sort_index() if offsets else None
    rows["timestamp"] = on_the_clock(rows["timestamp"], found.readings[0].offsets)
    return rows.drop(columns=IN_TIME, errors="ignore"), found.readings, options.as_read(found)


def on_the_logs_clock(lists: pd.DataFrame, of_log: Reading) -> pd.DataFrame:
    """Dated lists whose `time` is as the log's clock shows it. `made` keeps the Unix time."""
    return lists.assign(time=on_the_clock(lists["time"], of_log.offsets), made=lists["time"])


class Period(NamedTuple):
    """The first list that each user got in a day, week or month, and when it counts from."""

    start: pd.Timestamp
    since: float  # the time of its first list, at which the rows before it end
    length: float  # in seconds
    lists: pd.DataFrame
    first: pd.Series  # by user
    is_whole: bool  # false where the log ends too early

    def past(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows before it."""
        return rows[rows["timestamp"] < self.since]

    def waited(self, rows: pd.DataFrame) -> pd.Series:
        """How long after its user's list each row came. It is NaN for a user with none."""
        return rows["timestamp"] - rows["user_id"].map(self.first)


def periods_of(rows: pd.DataFrame, lists: pd.DataFrame, by: str, name: str) -> list[Period]:
    """The periods of a system's dated lists that the log has rows before."""
    require_match(f"item of {name}", lists["item_id"], rows["item_id"], "the log")
    times = rows["timestamp"]
    hours = (times % DAY).unique()
    has_dates_only = len(hours) == 1
    end_of_log = times.max() + (DAY if has_dates_only else 0)
    labels = pd.to_datetime(lists["time"], unit="s").dt.to_period(PERIODS[by])
    found = []
    for label, own in lists.groupby(labels):
        length = ((label + 1).start_time - label.start_time).total_seconds()
        first = own.groupby("user_id")["time"].min()
        own = own[own["time"] == own["user_id"].map(first)]
        if has_dates_only:  # a list counts from its day's start
            first -= (first - hours[0]) % DAY
        start = first.min()
        if times.min() >= start:
            date = label.start_time.date()
            log.warning("%s: the log has nothing before %s, so that %s is left out", name, date, by)
            continue
        is_whole = np.clip((end_of_log - first) / length, 0, 1).mean() >= NEARLY_WHOLE
        found.append(Period(label.start_time, start, length, own, first, is_whole))
    return found


def trend(
    rows: pd.DataFrame, served: Mapping[str, pd.DataFrame], by: str, options: Options
) -> pd.DataFrame:
    """One row a system, period and metric, with the audit's checks of that period's lists.

    A user's first list of a period is scored, on their rows from then until one period's length
    later. Popularity, and what a user already has, come from before the period's first list.
    `whole` is false
    where the log ends too early, and `thin` is true where a figure rests on too little.
    """
    tables = []
    for name, lists in served.items():
        for period in progress(periods_of(rows, lists, by, name), by):
            fold = fold_of(period, rows, options)
            tables.append(scored(name, period, fold, rows, options.evaluation).table)
    return joined(tables)


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The trend, from its periods' tables. It is refused if none had a row to be scored on."""
    if not any(table["test_rows"].any() for table in tables):
        raise UserError(
            "No user who was served a list has a row in the log just after it. "
            "Give a log that spans the lists' times, with the same ids."
        )
    return pd.concat(tables, ignore_index=True)


def fold_of(period: Period, rows: pd.DataFrame, options: Options) -> Fold:
    """The rows before a period, and those that followed each of its lists."""
    waited = period.waited(rows)
    return fold_between(period, rows, rows[(waited >= 0) & (waited < period.length)], options)


def fold_between(
    period: Period,
    rows: pd.DataFrame,
    later: pd.DataFrame,
    options: Options,
    item_table: pd.DataFrame | None = None,
) -> Fold:
    """The rows before a period as a data set that is cut in time, with these `later` rows."""
    past = period.past(rows).assign(**{IN_TIME: True})
    if (k := options.data.k_core) > 1 and (past := past[in_core(past, k)]).empty:
        raise UserError(f"No row before {period.start.date()} is in the {k}-core (data.k_core).")
    parts = hold_out(past, SplitSettings(seed=options.split.seed), later)
    train, test, *_ = parts
    if options.data.repeats == "drop":
        test = test.merge(train[["user_id", "item_id"]], how="left_anti")
    if options.evaluation.users == "known":
        test = test[test["user_id"].isin(train["user_id"])]
    return Fold(options.protocol.dataset_of(parts, item_table), test, period.lists["user_id"])


class Scored(NamedTuple):
    """One system's rows of the trend for one period, their draws, and its results by item."""

    table: pd.DataFrame
    draws: pd.DataFrame
    items: pd.DataFrame


def scored(
    name: str, period: Period, fold: Fold, rows: pd.DataFrame, evaluation: EvaluationSettings
) -> Scored:
    """A period's lists on its fold. `rows` is the whole log."""
    k = evaluation.k
    lists = period.lists
    first = period.first
    test = fold.test
    shown = fold.match(lists)
    top = shown.top(k)
    draws = metric_draws(fold, top, k, evaluation.resamples)
    found = Estimate.of_draws(draws.to_numpy())
    figures = {"metric": draws.columns, "k": k, "value": found.value}
    table = pd.DataFrame({"cell": name, "period": period.start} | figures)
    hits = int(top.hit.sum())
    test_users = test["user_id"].nunique()
    checks = list_checks(fold, shown, k)
    # An item that the log has only later is new, and no sign of other ids.
    checks["unknown_items"] = int((~lists["item_id"].isin(rows["item_id"])).sum())
    is_thin = pd.Series(len(first) < FEWEST_USERS, table.index)
    is_thin |= table["metric"].isin(NEED_TEST) & (test_users < FEWEST_USERS)
    lacks_hits = table["metric"].isin(set(NEED_TEST) - set(ACCURACY)) & (hits < FEWEST_HITS)
    is_open = lacks_hits & table["metric"].isin(["opportunity_gini", "opportunity_gap"])
    lowest = np.where(table["metric"] == "opportunity_gap", -1, 0)
    table = table.assign(
        low=np.where(is_open, lowest, found.low),
        high=np.where(is_open, 1, found.high),
        error=found.error,
        users=len(first),
        test_users=test_users,
        test_rows=len(test),
        hits=hits,
        whole=period.is_whole,
        thin=is_thin | lacks_hits,
        known=checks["unknown_items"] <= MOST_UNKNOWN * len(lists),
        faults=", and ".join(faults(checks, len(lists), test_users, k)),
    )
    return Scored(table, draws, item_results(fold, top, k).query("popularity > 0"))
