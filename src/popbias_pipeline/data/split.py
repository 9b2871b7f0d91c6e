"""The temporal split."""

import logging
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.ids import lookup, pair_codes, pair_hash, place_in_run
from popbias_pipeline.errors import UserError

log = logging.getLogger(__name__)


class SplitSettings(Spec):
    by: Literal["user", "global"] = "user"
    at: datetime | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    score_on: Literal["test", "validation", "nothing"] = "test"

    @property
    def within_train(self) -> "SplitSettings":
        """How validation is cut. Train ends at the date, so one share of it stands in."""
        by = "global" if self.at else self.by
        return self.model_copy(update={"at": None, "by": by, "score_on": "test"})


class Split(NamedTuple):
    """Train and test have each pair once. `repeats` has train's later rows of a pair."""

    train: pd.DataFrame
    test: pd.DataFrame
    repeats: pd.DataFrame
    unused: Counter[str]

    def announced(self) -> "Split":
        for reason, count in self.unused.items():
            log.info("%d rows not used: %s", count, reason)
        return self


def in_history_order(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Sort by user, then time. A hash orders equal times, so the file's order plays no part."""
    users, _ = pd.factorize(rows["user_id"], sort=True)
    order = np.lexsort((pair_hash(rows, seed), rows["timestamp"].to_numpy(), users))
    return rows.take(order).reset_index(drop=True)


def _hold_out(rows: pd.DataFrame, settings: SplitSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split off the latest share, rounded down: of each user's rows, or of the whole log."""
    rows = in_history_order(rows, settings.seed)
    share = Fraction(settings.test_share).limit_denominator(10**6)
    if at := settings.at:
        late = rows["timestamp"].to_numpy() >= at.replace(tzinfo=at.tzinfo or UTC).timestamp()
        if late.all() or not late.any():
            first, last = pd.to_datetime(rows["timestamp"].agg(["min", "max"]), unit="s")
            raise UserError(f"split.at must lie within the log, which runs from {first} to {last}.")
    elif settings.by == "user":
        users, _ = pd.factorize(rows["user_id"])
        quota = np.bincount(users) * share.numerator // share.denominator
        late = place_in_run(users[::-1])[::-1] < quota[users]
        cause = f"no user has {-(-1 // share)} or more interactions"
    else:
        times = rows["timestamp"].to_numpy()
        late = times > np.sort(times)[len(rows) - int(len(rows) * share) - 1]
        cause = "the latest interactions all have one time"
    if not late.any():
        raise UserError(
            f"Nothing is left to score on: {cause}. "
            "Give longer histories, or change split.test_share or split.by."
        )
    return rows[~late].reset_index(drop=True), rows[late].reset_index(drop=True)


def cut(
    rows: pd.DataFrame,
    settings: SplitSettings,
    given_test: pd.DataFrame | None = None,
    users: str = "all",
) -> Split:
    """The rows to train on, in history order, and the rows to score on: of `known` users, or all.

    Validation rows are cut from train as test rows are cut from the log.
    """
    if settings.score_on == "nothing":
        train, test = in_history_order(pd.concat([rows, given_test]), settings.seed), rows.iloc[:0]
    elif given_test is None:
        train, test = _hold_out(rows, settings)
    elif settings.at:
        raise UserError("Give split.at or a test file, not both.")
    else:
        train, test = (in_history_order(part, settings.seed) for part in (rows, given_test))
    if settings.score_on == "validation":
        train, test = _hold_out(train, settings.within_train)
    again, test_again = (pair_codes(part).duplicated().to_numpy() for part in (train, test))
    new = ~test_again & (users == "known") & (lookup(test["user_id"], train["user_id"]) < 0)
    if len(test) and (new | test_again).all():
        raise UserError("Training has none of the test's users. Set evaluation.users=all.")
    unused = {
        "repeats within train or within test": int(again.sum() + test_again.sum()),
        "test rows of users new to training (evaluation.users)": int(new.sum()),
    }
    parts = train[~again], test[~(test_again | new)], train[again]
    train, test, repeats = (part.reset_index(drop=True) for part in parts)
    return Split(train, test, repeats, +Counter(unused))


def split(
    rows: pd.DataFrame, settings: SplitSettings, given_test: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    return cut(rows, settings, given_test)[:2]
