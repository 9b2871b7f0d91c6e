"""The temporal split."""

import logging
import math
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from popbias_pipeline.core.ids import lookup, pair_codes, pair_hash, place_in_run
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.repeats import collapsed, expanded
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.inputs.log import IN_TIME, IS_CLEAN

log = logging.getLogger(__name__)
RULE = "popbias_rule"  # in train's `attrs`: the settings by which a fold of it is cut
IS_TRAIN = "popbias_is_train"  # in the `attrs` of rows that validation is to be cut from
UNTIL = "popbias_until"  # and the time of its cut, where that is a date


class SplitSettings(Spec):
    """Which rows are held out, and which of them are scored."""

    by: Literal["user", "global"] = "user"
    at: datetime | None = None
    last: int | None = Field(None, ge=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    balanced: bool = False  # whether every item gives `per_item` rows, drawn at random
    per_item: int = Field(1, ge=1)  # more would leave out more of the rare items
    score_on: Literal["test", "validation", "nothing"] = "test"

    @model_validator(mode="after")
    def _one_rule(self) -> "SplitSettings":
        if self.last and (self.at or self.by == "global"):
            raise ValueError("last cuts each user's history, so leave out at and by")
        if self.balanced and (self.last or self.at or self.by == "global"):
            raise ValueError("balanced draws rows from every item, so leave out at, by and last")
        return self

    @property
    def at_seconds(self) -> float | None:
        """`at` in Unix seconds. With no offset it is in UTC."""
        if self.at is None:
            return None
        return self.at.replace(tzinfo=self.at.tzinfo or UTC).timestamp()

    @property
    def within_train(self) -> "SplitSettings":
        """How validation is cut. Train ends at the date, so one share of it stands in."""
        by = "global" if self.at else self.by
        return self.model_copy(update={"at": None, "by": by, "score_on": "test"})


class Split(NamedTuple):
    """Train and test have each pair once, as `collapsed` writes it, and only what users liked.

    `set_aside` has train's repeats and dislikes. `rated` has the test's pairs, liked or not, if
    only those are to be ranked. `unused` counts the rows that are in neither table, by cause.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    set_aside: pd.DataFrame
    rated: pd.DataFrame
    unused: Counter[str]

    @property
    def rated_test(self) -> pd.DataFrame:
        """For another system and its audit: the test, with any rated pairs that were not liked."""
        if self.rated.empty:
            return self.test
        return self.rated.merge(self.test.assign(liked=True), how="left").fillna({"liked": False})

    def announced(self) -> "Split":
        """Log the counts of unused rows."""
        for reason, count in self.unused.items():
            log.info("%d rows not used: %s", count, reason)
        return self


def rejoined(train: pd.DataFrame, set_aside: pd.DataFrame | None = None) -> pd.DataFrame:
    """All the rows of the log that a split made `train` of: repeats and dislikes too."""
    rows = expanded(train)
    if set_aside is None or "liked" not in set_aside:
        return rows
    return pd.concat([rows.assign(liked=True), set_aside[~set_aside["liked"]]])


def in_history_order(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Sort by user, then time. A hash orders equal times, so the file's order plays no part."""
    users, _ = pd.factorize(rows["user_id"], sort=True)
    order = np.lexsort((pair_hash(rows, seed), rows["timestamp"].to_numpy(), users))
    return rows.take(order).reset_index(drop=True)


def _balanced(rows: pd.DataFrame, settings: SplitSettings, is_validation: bool) -> np.ndarray:
    """Which rows are held out: `per_item` users of each item that keeps a user to train on.

    An item gives rows to the test only if it can give as many to validation.
    """
    is_liked = _is_liked(rows).to_numpy()
    luck = pd.Series(pair_hash(rows, settings.seed + 3) >> 11)[is_liked]  # floats hold 53 bits
    items = rows["item_id"][is_liked]
    places = luck.groupby(items).rank(method="dense")
    needed = settings.per_item * (1 if is_validation else 2)
    has_enough = places.groupby(items).transform("max") > needed
    is_held_out = np.zeros(len(rows), bool)
    is_held_out[is_liked] = has_enough & (places <= settings.per_item)
    if few := items[~has_enough].nunique():
        part = "validation" if is_validation else "test"
        log.info("%d items have at most %d users, and give the %s no row", few, needed, part)
    return is_held_out


def _hold_out(
    rows: pd.DataFrame, settings: SplitSettings, is_validation: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split off the latest share, rounded down, of each user's rows or of the whole log."""
    rows = in_history_order(rows, settings.seed)
    share = Fraction(settings.test_share).limit_denominator(10**6)
    if settings.balanced:
        late = _balanced(rows, settings, is_validation)
        cause = "no item has enough users for split.per_item"
    elif settings.at:
        late = rows["timestamp"].to_numpy() >= settings.at_seconds
        if late.all() or not late.any():
            first, last = pd.to_datetime(rows["timestamp"].agg(["min", "max"]), unit="s")
            raise UserError(f"split.at must lie within the log, which runs from {first} to {last}.")
    elif settings.by == "user":
        users, _ = pd.factorize(rows["user_id"])
        lengths = np.bincount(users)
        quota = lengths * share.numerator // share.denominator
        if settings.last:  # a user keeps at least one row to train on
            quota = np.where(lengths > settings.last, settings.last, 0)
        late = place_in_run(users[::-1])[::-1] < quota[users]
        fewest = settings.last + 1 if settings.last else math.ceil(1 / share)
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
    before, after = _before_and_after(rows, settings, given_test, given_validation)
    is_liked = _is_liked(before)
    liked = before[is_liked].drop(columns="liked", errors="ignore")
    wanted = after[_is_liked(after)].drop(columns="liked", errors="ignore")
    train = collapsed(liked)
    test = collapsed(wanted)
    is_new = np.zeros(len(test), bool)
    if users == "known":
        is_new = lookup(test["user_id"], train["user_id"]) < 0
    if len(after) and is_new.all():
        raise UserError("No test row is left. Check evaluation.users and data.min_rating.")

    set_aside = before[~is_liked]
    if len(train) < len(liked):
        set_aside = before[~is_liked | pair_codes(before).where(is_liked).duplicated()]
    rated = after[["user_id", "item_id"]]
    rated = rated.drop_duplicates() if "liked" in after else rated.iloc[:0]
    unused = {
        "repeats within test, which count once": len(wanted) - len(test),
        "test rows of users new to training (evaluation.users)": int(is_new.sum()),
        "training rows under data.min_rating": len(before) - len(liked),
    }
    train.attrs = _how_cut(settings, given_test is not None, rows.attrs.get(IN_TIME, False))
    return Split(
        train,
        test[~is_new].reset_index(drop=True),
        set_aside.reset_index(drop=True),
        rated.reset_index(drop=True),
        +Counter(unused),
    )


def _before_and_after(
    rows: pd.DataFrame,
    settings: SplitSettings,
    given_test: pd.DataFrame | None,
    given_validation: pd.DataFrame | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if settings.score_on == "nothing":
        everything = pd.concat([rows, given_validation, given_test])
        return in_history_order(everything, settings.seed), rows.iloc[:0]
    if given_test is None:
        before, after = _hold_out(rows, settings, rows.attrs.get(IS_TRAIN, False))
    elif settings.at:
        raise UserError("Give split.at or a test file, not both.")
    else:
        before = in_history_order(rows, settings.seed)
        after = in_history_order(given_test, settings.seed)
    if settings.score_on == "test":
        return before, after
    if given_validation is None:
        rule = _how_cut(settings, given_test is not None, rows.attrs.get(IN_TIME, False))[RULE]
        return _hold_out(before, SplitSettings(**rule), is_validation=True)
    return before, in_history_order(given_validation, settings.seed)


def _is_liked(rows: pd.DataFrame) -> pd.Series:
    return rows["liked"] if "liked" in rows else pd.Series(True, rows.index)


def _how_cut(
    settings: SplitSettings, has_given_test: bool, given_rows_follow: bool
) -> dict[str, Any]:
    """What train's `attrs` record, so that any fold of it is cut as it was.

    Given rows tell by their times whether the cut is in time. Otherwise the settings do.
    """
    rule = settings.within_train
    is_given = has_given_test or settings.score_on == "nothing"
    in_time = is_given and given_rows_follow and not (rule.last or rule.balanced)
    in_time |= not has_given_test and rule.by == "global"
    if in_time:
        rule = rule.model_copy(update={"by": "global"})
    until = settings.at_seconds if settings.score_on != "validation" else None
    return {IS_CLEAN: True, IN_TIME: in_time, RULE: rule.model_dump(), UNTIL: until}


def split(
    rows: pd.DataFrame, settings: SplitSettings, given_test: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test alone, of all that `cut` gives."""
    return cut(rows, settings, given_test)[:2]
