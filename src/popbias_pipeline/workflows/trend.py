"""Lists that were served over time, each period's scored against what its users did next."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import SplitSettings, cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.selection.folds import Protocol

log = logging.getLogger(__name__)

PERIODS = {"day": "D", "week": "W", "month": "M"}  # weeks start on Monday, and all is in UTC
NEARLY_WHOLE = 0.9


def trend(
    rows: pd.DataFrame,
    served: Mapping[str, pd.DataFrame],
    by: str,
    protocol: Protocol,
) -> pd.DataFrame:
    """One row a system, period and metric. `whole` is false where the log ends too early.

    A user's first list of a period is scored, on their rows from then until one period's length
    later. Popularity, and what a user already has, come from before the period.
    """
    tables = []
    evaluation = protocol.evaluation
    for name, lists in served.items():
        periods = pd.to_datetime(lists["time"], unit="s").dt.to_period(PERIODS[by])
        for period, own in progress(list(lists.groupby(periods)), by):
            start = period.start_time.timestamp()
            end = (period + 1).start_time.timestamp()
            first = own.groupby("user_id")["time"].min()
            own = own[own["time"] == own["user_id"].map(first)]
            past = rows[rows["timestamp"] < start]
            later = rows[rows["timestamp"] >= start]
            waited = later["timestamp"] - later["user_id"].map(first)
            later = later[(waited >= 0) & (waited < end - start)]
            if past.empty:
                log.warning(
                    "%s: the log has nothing before %s, so that %s is left out",
                    name,
                    period.start_time.date(),
                    by,
                )
                continue
            train, test = cut(past, SplitSettings(), later)[:2]
            if protocol.repeats == "drop":
                test = test.merge(train[["user_id", "item_id"]], how="left_anti")
            if evaluation.users == "known":
                test = test[test["user_id"].isin(train["user_id"])]
            fold = Fold(protocol.dataset_of(train), test, own["user_id"])
            draws = metric_draws(fold, own, evaluation.k, evaluation.resamples)
            found = Estimate.of_draws(draws.to_numpy())
            watched = np.clip((rows["timestamp"].max() - first) / (end - start), 0, 1).mean()
            table = {"cell": name, "period": period.start_time, "metric": draws.columns}
            table |= {
                "k": evaluation.k,
                "value": found.value,
                "low": found.low,
                "high": found.high,
            }
            table |= {"users": len(first), "test_rows": len(test), "whole": watched >= NEARLY_WHOLE}
            tables.append(pd.DataFrame(table))
    if not any(table["test_rows"].any() for table in tables):
        raise UserError(
            "No user who was served a list has a row in the log just after it. "
            "Give a log that spans the lists' times, with the same ids."
        )
    return pd.concat(tables, ignore_index=True)
