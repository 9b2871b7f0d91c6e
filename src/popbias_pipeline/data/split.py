"""The temporal split."""

import logging
import math
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import has_order, lookup, pair_codes, pair_hash, place_in_run
from popbias_pipeline.data.cut import EARLIEST_DATE, IN_TIME, Cut, SplitSettings, without_strays
from popbias_pipeline.data.orders import NO_REQUESTS, as_requests, recent_requests
from popbias_pipeline.data.repeats import collapsed, expanded
from popbias_pipeline.errors import UserError

log = logging.getLogger(__name__)

LEAST_RETURNING = 0.5


class Split(NamedTuple):
    """Train and test have each pair once, as `collapsed` writes it, and only what users liked.

    `set_aside` has train's repeats and dislikes. `rated` has the test's pairs, liked or not, if
    only those are to be ranked. `unused` counts the rows that are in neither table, by cause.
    For pages and carts, `requests` has the items that each of the test's users stands for.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    set_aside: pd.DataFrame
    rated: pd.DataFrame
    unused: Counter[str]
    cut: Cut
    requests: pd.DataFrame = NO_REQUESTS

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


def in_core(rows: pd.DataFrame, k: int) -> np.ndarray:
    """Drop users and items with fewer than k pairs, again and again, until none is left to drop."""
    users = pd.factorize(rows["user_id"])[0]
    items = pd.factorize(rows["item_id"])[0]
    is_first = ~pair_codes(rows).duplicated().to_numpy()
    inside = np.ones(len(rows), bool)
    size = -1
    while inside.sum() != size:
        size = inside.sum()
        counted = inside & is_first
        for ids in (users, items):
            inside &= np.bincount(ids, counted)[ids] >= k
    return inside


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


def _early_and_late(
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
    elif not settings.is_by_time:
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


def hold_out(
    rows: pd.DataFrame,
    settings: SplitSettings,
    given_test: pd.DataFrame | None = None,
    users: str = "all",
    given_validation: pd.DataFrame | None = None,
) -> Split:
    """The rows to train on, in history order, and the rows to score on: of `known` users, or all.

    Validation rows are cut from train as test rows are cut from the log, unless they are given.
    """
    in_time = _is_in_time(rows, settings, has_test_file=given_test is not None)
    rule = settings.within_train
    if in_time:
        rule = rule.model_copy(update={"by": "global"})
    at = None if settings.score_on == "validation" else settings.at_seconds
    cut = Cut(rule=rule, ordered=has_order(rows), in_time=in_time, at=at)

    if settings.score_on == "nothing":
        everything = pd.concat([rows, given_validation, given_test])
        if in_time and IN_TIME not in rows:  # a cut would have left any stray dates to the test
            everything["timestamp"], caution = without_strays(everything["timestamp"])
            if caution:
                log.warning("%s", caution)
        parts = _split_of(in_history_order(everything, settings.seed), rows[:0], cut, users)
        if rule.task == "user":
            return parts
        return parts._replace(requests=recent_requests(parts.train, rule.task, rule.test_share))
    if settings.at and given_test is not None:
        raise UserError("Give split.at or a test file, not both.")
    before, after = _before_and_after(rows, settings, given_test, is_validation=False)
    if settings.score_on == "validation":
        before, after = _before_and_after(before, rule, given_validation, is_validation=True)
    return _split_of(before, after, cut, users)


def hold_out_again(rows: pd.DataFrame, cut: Cut, given: pd.DataFrame | None, users: str) -> Split:
    """Cut training rows as they were themselves cut, unless the later rows are `given`."""
    before, after = _before_and_after(rows, cut.rule, given, is_validation=True)
    return _split_of(before, after, cut.model_copy(update={"at": None}), users)


def _is_in_time(rows: pd.DataFrame, settings: SplitSettings, has_test_file: bool) -> bool:
    """The leak rule: whether all that training will be judged on comes after all of its rows."""
    # The reader of a test file, or the split that made these rows, has compared the times.
    is_shown = IN_TIME in rows and bool(rows[IN_TIME].all())
    if settings.last or settings.balanced:
        return False
    if has_test_file:
        return is_shown
    if settings.is_by_time:
        return True
    if settings.score_on != "nothing":  # each user's latest rows are held out
        return False
    if IN_TIME in rows:
        return is_shown
    # Nothing is held out, so no future can leak.
    return settings.by is None and _can_be_cut_by_date(rows, settings.test_share)


def _can_be_cut_by_date(rows: pd.DataFrame, share: float) -> bool:
    """Whether the rows have dates, and most of the latest share are of users who came before.

    Where users come once and never return, a fold in time would have nobody to learn from.
    """
    times = rows["timestamp"]
    if times.max() < EARLIEST_DATE or not has_order(rows):
        return False
    is_late = times > times.quantile(1 - share)
    returns = lookup(rows["user_id"][is_late], pd.Index(rows["user_id"][~is_late].unique())) >= 0
    return bool(returns.any() and returns.mean() >= LEAST_RETURNING)


def _before_and_after(
    rows: pd.DataFrame, settings: SplitSettings, given: pd.DataFrame | None, is_validation: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if given is None:
        return _early_and_late(rows, settings, is_validation)
    return in_history_order(rows, settings.seed), in_history_order(given, settings.seed)


def _split_of(before: pd.DataFrame, after: pd.DataFrame, cut: Cut, users: str) -> Split:
    """From the rows on each side of a cut, in history order."""
    before = before.drop(columns=IN_TIME, errors="ignore")
    after = after.drop(columns=IN_TIME, errors="ignore")
    is_liked = _is_liked(before)
    liked = before[is_liked].drop(columns="liked", errors="ignore")
    wanted = after[_is_liked(after)].drop(columns="liked", errors="ignore")
    train = collapsed(liked)
    test = collapsed(wanted)
    repeats = len(wanted) - len(test)
    requests = NO_REQUESTS
    no_request: Counter[str] = Counter()
    is_of_orders = cut.rule.task != "user"
    if is_of_orders and len(test):
        requests, test, no_request = as_requests(test, train, cut.rule.task)
        if requests.empty:
            raise UserError("No later order has two items. Check data.columns.session.")
    is_new = np.zeros(len(test), bool)
    if users == "known" and not is_of_orders:
        is_new = lookup(test["user_id"], train["user_id"]) < 0
    if len(after) and is_new.all():
        raise UserError("No test row is left. Check evaluation.users and data.min_rating.")

    set_aside = before[~is_liked]
    if len(train) < len(liked):
        set_aside = before[~is_liked | pair_codes(before).where(is_liked).duplicated()]
    rated = after[["user_id", "item_id"]]
    rated = rated.drop_duplicates() if "liked" in after else rated.iloc[:0]
    unused = {
        "repeats within test, which count once": repeats,
        "test rows of users new to training (evaluation.users)": int(is_new.sum()),
        "training rows under data.min_rating": len(before) - len(liked),
    }
    end = float(liked["timestamp"].max()) if len(liked) else None
    return Split(
        train.assign(**{IN_TIME: cut.in_time}),
        test[~is_new].reset_index(drop=True),
        set_aside.reset_index(drop=True),
        rated.reset_index(drop=True),
        Counter(unused) + no_request,
        cut.model_copy(update={"end": end}),
        requests,
    )


def _is_liked(rows: pd.DataFrame) -> pd.Series:
    return rows["liked"] if "liked" in rows else pd.Series(True, rows.index)
