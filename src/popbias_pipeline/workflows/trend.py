"""Lists that were served over time, each period's scored against what its users did next."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.data.cut import DAY, IN_TIME, SplitSettings
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.bootstrap import shown_draws
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.metrics import ACCURACY, NEED_TEST
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.log import read_log
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Table
from popbias_pipeline.selection.folds import Protocol
from popbias_pipeline.workflows.audit import check_names
from popbias_pipeline.workflows.blocks import whole_lists
from popbias_pipeline.workflows.checks import faults, list_checks

log = logging.getLogger(__name__)

PERIODS = {"day": "D", "week": "W", "month": "M"}  # weeks start on Monday, and all is in UTC
NEARLY_WHOLE = 0.9
FEWEST_USERS = 20
FEWEST_PERIODS = 3  # a line through two leaves no scatter to measure
FEWEST_HITS = 20  # with fewer, the bootstrap's intervals of the Gini and the gap are too narrow
MOST_UNKNOWN = 0.5  # of a period's rows, for its figures to be about the model
LEAST_ERROR = 1e-4  # so that a figure with no spread does not outweigh all others


def trend_of_files(
    train: Table, test: Table | None, tables: Mapping[str, Table], by: str, options: Options
) -> tuple[pd.DataFrame, list[Reading]]:
    """The trend of each system's dated lists, and the account of the files."""
    check_names(tables)
    rows, readings = read_dated_log(train, test, options)
    served = {}
    for name, table in tables.items():
        served[name], reading = whole_lists(source_of(table, name), options, rows, dated=True)
        readings.append(reading)
    return trend(rows, served, by, options.protocol), readings


def read_dated_log(
    train: Table, test: Table | None, options: Options
) -> tuple[pd.DataFrame, list[Reading]]:
    """All the rows that periods are cut from."""
    if options.data.order != "time":
        raise UserError("--by needs the log's times, so leave data.order at time.")
    later = None if test is None else source_of(test, "test")
    found = read_log(source_of(train, "train"), later, options.data)
    rows = pd.concat([found.rows, found.given_test], ignore_index=True)
    return rows.drop(columns=IN_TIME, errors="ignore"), found.readings


def trend(
    rows: pd.DataFrame, served: Mapping[str, pd.DataFrame], by: str, protocol: Protocol
) -> pd.DataFrame:
    """One row a system, period and metric, with the audit's checks of that period's lists.

    A user's first list of a period is scored, on their rows from then until one period's length
    later. Popularity, and what a user already has, come from before the period. `whole` is false
    where the log ends too early, and `thin` is true where a figure rests on too little.
    """
    tables = []
    for name, lists in served.items():
        require_match(f"item of {name}", lists["item_id"], rows["item_id"], "the log")
        periods = pd.to_datetime(lists["time"], unit="s").dt.to_period(PERIODS[by])
        for period, own in progress(list(lists.groupby(periods)), by):
            if (table := _of_period(rows, own, period, protocol)) is not None:
                tables.append(table.assign(cell=name)[["cell", *table]])
            else:
                start = period.start_time.date()
                log.warning(
                    "%s: the log has nothing before %s, so that %s is left out", name, start, by
                )
    if not any(table["test_rows"].any() for table in tables):
        raise UserError(
            "No user who was served a list has a row in the log just after it. "
            "Give a log that spans the lists' times, with the same ids."
        )
    return pd.concat(tables, ignore_index=True)


def _of_period(
    rows: pd.DataFrame, lists: pd.DataFrame, period: pd.Period, protocol: Protocol
) -> pd.DataFrame | None:
    times = rows["timestamp"]
    start = period.start_time.timestamp()
    length = (period + 1).start_time.timestamp() - start
    first = lists.groupby("user_id")["time"].min()
    lists = lists[lists["time"] == lists["user_id"].map(first)]
    end_of_log = times.max()
    if (
        len(hours := (times % DAY).unique()) == 1
    ):  # a log of dates: a list counts from its day's start
        first -= (first - hours[0]) % DAY
        start = min(start, first.min())
        end_of_log += DAY
    past = rows[times < start]
    if past.empty:
        return None
    waited = times - rows["user_id"].map(first)
    parts = hold_out(past, SplitSettings(), rows[(waited >= 0) & (waited < length)])
    train, test, *_ = parts
    if protocol.repeats == "drop":
        test = test.merge(train[["user_id", "item_id"]], how="left_anti")
    if protocol.evaluation.users == "known":
        test = test[test["user_id"].isin(train["user_id"])]

    k = protocol.evaluation.k
    fold = Fold(protocol.dataset_of(parts), test, lists["user_id"])
    top = fold.match(lists).top(k)
    draws = shown_draws(fold, top, k, protocol.evaluation.resamples)
    found = Estimate.of_draws(draws.to_numpy())
    figures = {"metric": draws.columns, "k": k, "value": found.value}
    table = pd.DataFrame({"period": period.start_time} | figures)
    hits = int(top.hit.sum())
    test_users = test["user_id"].nunique()
    checks = list_checks(fold, lists, k)
    # An item that the log has only later is new, and no sign of other ids.
    checks["unknown_items"] = int((~lists["item_id"].isin(rows["item_id"])).sum())
    is_thin = pd.Series(len(first) < FEWEST_USERS, table.index)
    is_thin |= table["metric"].isin(NEED_TEST) & (test_users < FEWEST_USERS)
    lacks_hits = table["metric"].isin(set(NEED_TEST) - set(ACCURACY)) & (hits < FEWEST_HITS)
    is_open = lacks_hits & table["metric"].isin(["opportunity_gini", "opportunity_gap"])
    lowest = np.where(table["metric"] == "opportunity_gap", -1, 0)
    return table.assign(
        low=np.where(is_open, lowest, found.low),
        high=np.where(is_open, 1, found.high),
        error=found.error,
        users=len(first),
        test_rows=len(test),
        hits=hits,
        whole=np.clip((end_of_log - first) / length, 0, 1).mean() >= NEARLY_WHOLE,
        thin=is_thin | lacks_hits,
        known=checks["unknown_items"] <= MOST_UNKNOWN * len(lists),
        faults=", and ".join(faults(checks, len(lists), test_users, k)),
    )


class Course(NamedTuple):
    """How one metric went: its slope over `steady` periods, and those that stood out and ended."""

    steady: pd.DataFrame
    slope: Estimate
    peaks: pd.DataFrame
    dips: pd.DataFrame


def course(periods: pd.DataFrame, tests: int = 1) -> Course | None:
    """From one metric's rows. None unless three periods are whole, known and not thin.

    Periods differ by more than their own users' luck, so their scatter around the line counts too.
    A peak allows for so many `tests` of the same page, and for every period.
    """
    periods = periods[periods["whole"] & periods["known"] & ~periods["thin"]]
    periods = periods.dropna(subset=["value", "error"]).reset_index(drop=True)
    if len(periods) < FEWEST_PERIODS:
        return None
    values = periods["value"].to_numpy()
    weights = np.maximum(periods["error"].to_numpy(), LEAST_ERROR) ** -2
    days = ((periods["period"] - periods["period"][0]).dt.days).to_numpy(float)
    sides = np.zeros(len(values))
    for at in range(1, len(values) - 1) if len(values) > FEWEST_PERIODS else ():
        others = np.arange(len(values)) != at
        line = _Line.through(days[others], values[others], weights[others])
        departure = line.departure(days[at], values[at], weights[at])
        if departure.is_clear_among(tests * len(values)):
            sides[at] = np.sign(departure.value)
    is_steady = sides == 0
    if is_steady.sum() < FEWEST_PERIODS:
        return None
    line = _Line.through(days[is_steady], values[is_steady], weights[is_steady])
    return Course(periods[is_steady], line.slope, periods[sides > 0], periods[sides < 0])


class _Line(NamedTuple):
    """A weighted least-squares line, whose errors grow with the scatter that weights leave out."""

    mean_day: float
    level: Estimate  # on that day
    slope: Estimate
    scatter: float  # against what the weights say, and never less

    @classmethod
    def through(cls, days: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "_Line":
        mean_day = np.average(days, weights=weights)
        level = np.average(values, weights=weights)
        centred = days - mean_day
        spread = weights @ centred**2
        slope = weights @ (centred * values) / spread
        freedom = len(days) - 2
        scatter = max(weights @ (values - level - slope * centred) ** 2 / freedom, 1)
        errors = np.sqrt(scatter / np.array([weights.sum(), spread]))
        return cls(
            mean_day,
            Estimate(level, errors[0], freedom),
            Estimate(slope, errors[1], freedom),
            scatter,
        )

    def departure(self, day: float, value: float, weight: float) -> Estimate:
        """How far another period lies above the line."""
        distance = day - self.mean_day
        variance = self.scatter / weight + self.level.error**2 + (distance * self.slope.error) ** 2
        expected = self.level.value + distance * self.slope.value
        return Estimate(value - expected, np.sqrt(variance), self.slope.degrees_of_freedom)
