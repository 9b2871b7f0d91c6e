"""The temporal split."""

import logging
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from popbias_pipeline.core.ids import lookup, pair_codes, pair_hash, place_in_run
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError

log = logging.getLogger(__name__)


class SplitSettings(Spec):
    by: Literal["user", "global"] = "user"
    at: datetime | None = None
    last: int | None = Field(None, ge=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    score_on: Literal["test", "validation", "nothing"] = "test"

    @model_validator(mode="after")
    def _one_rule(self) -> "SplitSettings":
        if self.last and (self.at or self.by == "global"):
            raise ValueError("last cuts each user's history, so leave out at and by")
        return self

    @property
    def within_train(self) -> "SplitSettings":
        """How validation is cut. Train ends at the date, so one share of it stands in."""
        by = "global" if self.at else self.by
        return self.model_copy(update={"at": None, "by": by, "score_on": "test"})


class Split(NamedTuple):
    """Train and test have each pair once, and only what users liked.

    `set_aside` has the rest of train's rows, which a validation split is cut with too. `rated`
    has the test's pairs, liked or not, if only those are to be ranked.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    set_aside: pd.DataFrame
    rated: pd.DataFrame
    unused: Counter[str]

    @property
    def all_of_train(self) -> pd.DataFrame:
        return rejoined(self.train, self.set_aside)

    @property
    def rated_test(self) -> pd.DataFrame:
        """For another system and its audit: the test, with any rated pairs that were not liked."""
        if self.rated.empty:
            return self.test
        return self.rated.merge(self.test.assign(liked=True), how="left").fillna({"liked": False})

    def announced(self) -> "Split":
        for reason, count in self.unused.items():
            log.info("%d rows not used: %s", count, reason)
        return self


def rejoined(train: pd.DataFrame, set_aside: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([train.assign(liked=True) if "liked" in set_aside else train, set_aside])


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
        if settings.last:  # a user keeps at least one row to train on
            quota = settings.last * (np.bincount(users) > settings.last)
        late = place_in_run(users[::-1])[::-1] < quota[users]
        fewest = settings.last + 1 if settings.last else -(-1 // share)
        cause = f"no user has {fewest} or more interactions"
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
    given_validation: pd.DataFrame | None = None,
) -> Split:
    """The rows to train on, in history order, and the rows to score on: of `known` users, or all.

    Validation rows are cut from train as test rows are cut from the log, unless they are given.
    """
    if settings.score_on == "nothing":
        train, test = (
            in_history_order(pd.concat([rows, given_validation, given_test]), settings.seed),
            rows.iloc[:0],
        )
    elif given_test is None:
        train, test = _hold_out(rows, settings)
    elif settings.at:
        raise UserError("Give split.at or a test file, not both.")
    else:
        train, test = (in_history_order(part, settings.seed) for part in (rows, given_test))
    if settings.score_on == "validation" and given_validation is not None:
        test = in_history_order(given_validation, settings.seed)
    elif settings.score_on == "validation":
        train, test = _hold_out(train, settings.within_train)
    liked, test_liked = (part.get("liked", pd.Series(True, part.index)) for part in (train, test))
    again = liked & pair_codes(train).where(liked).duplicated()
    test_again = test_liked & pair_codes(test).where(test_liked).duplicated()
    trained, wanted = liked & ~again, test_liked & ~test_again
    new = wanted & (users == "known") & (lookup(test["user_id"], train["user_id"][trained]) < 0)
    if len(test) and not (wanted & ~new).any():
        raise UserError("No test row is left. Check evaluation.users and data.min_rating.")
    unused = {
        "repeats within train or within test": again.sum() + test_again.sum(),
        "test rows of users new to training (evaluation.users)": new.sum(),
        "training rows under data.min_rating": (~liked).sum(),
    }
    rated = test[["user_id", "item_id"]][: None if "liked" in test else 0].drop_duplicates()
    scored = (
        part.drop(columns="liked", errors="ignore")
        for part in (train[trained], test[wanted & ~new])
    )
    train, test, set_aside, rated = (
        p.reset_index(drop=True) for p in (*scored, train[~trained], rated)
    )
    return Split(
        train, test, set_aside, rated, +Counter({why: int(n) for why, n in unused.items()})
    )


def split(
    rows: pd.DataFrame, settings: SplitSettings, given_test: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    return cut(rows, settings, given_test)[:2]
