"""What a serving call is given, indexed: candidates, a history, and what to hold back."""

import logging
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup, place_in_run
from popbias_pipeline.data.cut import IN_TIME
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.repeats import AMOUNTS, COLUMNS, collapsed
from popbias_pipeline.data.request import Basket, Request, passed_over
from popbias_pipeline.data.split import in_history_order
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.values import as_list, as_texts
from popbias_pipeline.io.inputs.exclusions import requested_exclusions
from popbias_pipeline.io.inputs.list_order import MASK
from popbias_pipeline.io.inputs.lists import LARGEST
from popbias_pipeline.io.inputs.log_rows import read_history
from popbias_pipeline.io.inputs.serving import read_shown
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.rerankers.outliers import without_outliers

log = logging.getLogger(__name__)

MAX_SLOTS = 200_000_000  # users x the longest list
LONG_LIST = 512
OF_EVERY_SPLIT = {"user_id", "item_id", "timestamp", IN_TIME}
OF_ANY_SPLIT = {*OF_EVERY_SPLIT, *AMOUNTS, *COLUMNS}
NO_CANDIDATES = "", "-1"


def indexed(candidates: pd.DataFrame, dataset: Dataset) -> tuple[Dataset, Lists]:
    """The data set with room for the candidates' users and items, and the candidates as arrays."""
    rows = candidates[candidates["item_id"] != ""].sort_values(["user_id", "rank"])
    rows = rows.drop_duplicates(["user_id", "item_id"])
    dataset = dataset.with_new_ids(rows["user_id"], rows["item_id"])
    line, users = pd.factorize(rows["user_id"])
    place = place_in_run(line)
    shape = len(users), int(place.max()) + 1
    if shape[0] * shape[1] > MAX_SLOTS:
        raise UserError(
            f"{shape[0]:,} users with up to {shape[1]:,} candidates are past the limit of "
            f"{MAX_SLOTS:,} places. Keep a few hundred candidates for each user."
        )
    items = np.zeros(shape, np.int32)
    items[line, place] = lookup(rows["item_id"], dataset.item_ids)
    scores = np.full(shape, -np.inf)
    scores[line, place] = rows["score"]
    return dataset, Lists(lookup(users, dataset.user_ids), items, without_outliers(scores))


def by_length(candidates: pd.DataFrame) -> list[pd.DataFrame]:
    """Groups of whole users with lists of like length, since an array is as wide as its longest."""
    users = pd.factorize(candidates["user_id"])[0]
    doublings = np.ceil(np.log2(np.maximum(np.bincount(users) / LONG_LIST, 1)))
    if not doublings.any():
        return [candidates]
    return [rows for _, rows in candidates.groupby(doublings[users])]


def as_scores(scores: Any) -> np.ndarray:
    """One user's scores. A masked entry becomes NaN, which is no candidate."""
    if type(scores) is not np.ndarray or scores.ndim != 1:
        scores = as_list(scores, "scores")
    try:
        return np.asarray(scores, float)
    except (TypeError, ValueError):
        raise UserError("Scores must be numbers.") from None


def best_first(ids: list[str], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a request's real candidates by falling score, and those scores."""
    order = (-scores).argsort(kind="stable")
    scores = scores[order]
    distinct = set(ids)
    is_clean = len(distinct) == len(ids) and distinct.isdisjoint(NO_CANDIDATES)
    if ids and is_clean and scores[-1] > MASK and scores[0] <= LARGEST:
        return order, scores  # the usual case, which needs no pandas
    is_kept = (scores > MASK) & ~pd.Index(ids)[order].duplicated()
    is_kept &= ~np.isin(ids, NO_CANDIDATES)[order]
    return order[is_kept], scores[is_kept].clip(max=LARGEST)


def basket_of(history: Any, dataset: Dataset, schema: Schema) -> tuple[Basket, int]:
    """One user's known items, from ids oldest first or from rows; and how many were unknown.

    As in training, an item stands where it came last if repeats count, and else where it came
    first.
    """
    if isinstance(history, pd.DataFrame):
        ids, counts, times = _of_rows(history, dataset.repeatable, schema)
    else:
        given = as_texts(as_list(history, "history"))
        counted = Counter(reversed(given)) if dataset.repeatable else dict.fromkeys(given, 1)
        order = slice(None, None, -1 if dataset.repeatable else 1)
        ids = list(counted)[order]
        counts = np.fromiter(counted.values(), np.int32)[order]
        times = None
    items = dataset.catalog.indexer.of(ids)
    is_known = items >= 0
    times = times and (times[0][is_known], times[1][is_known])
    basket = Basket(items[is_known], counts[is_known], times)
    return basket, len(ids) - len(basket.items)


def _of_rows(
    rows: pd.DataFrame, repeatable: bool, schema: Schema
) -> tuple[list[str], np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
    """Rows of a split's `train` are taken as they stand. Others are read as the fit's log was."""
    has_times = True
    if len(rows) and not _is_as_split(rows):
        repeats = "keep" if repeatable else "drop"
        settings = schema.options.data.model_copy(update={"repeats": repeats})
        rows, has_times = read_history(rows, settings)
        rows = collapsed(in_history_order(rows, 0))
    if len(rows) and len(users := rows["user_id"].unique()) > 1:
        raise UserError(
            f"A history is one user's, and these rows have {len(users):,} users. Give that user's "
            "rows alone."
        )
    if rows.empty:
        return [], np.zeros(0, np.int32), None
    first = rows["timestamp"].to_numpy()
    last = rows["last_time"].to_numpy() if "last_time" in rows else first
    counts = rows["count"].to_numpy() if "count" in rows else np.ones(len(rows), np.int32)
    order = last.argsort(kind="stable")
    times = (first[order], last[order]) if has_times else None
    return rows["item_id"].to_numpy()[order].tolist(), counts[order], times


def _is_as_split(rows: pd.DataFrame) -> bool:
    """Whether the rows still have the columns and the types that a split gave them."""
    types = dict(zip(rows.columns, rows.dtypes, strict=True))
    if not OF_EVERY_SPLIT <= types.keys() <= OF_ANY_SPLIT:
        return False
    numbers = [types[name] for name in ("timestamp", "last_time", "count") if name in types]
    return types["item_id"] == "str" and all(kind.kind in "if" for kind in numbers)


def with_request(
    dataset: Dataset,
    exclude: Any,
    shown: Any,
    time: Any,
    is_one_user: bool,
    spare: Mapping[str, int] | None = None,
) -> Dataset:
    """These histories, with the rest of a serving call as their request.

    `spare` has the indices that a request's own new items were given.
    """
    if exclude is None and shown is None and time is None:
        return dataset
    indexer = dataset.catalog.indexer
    ids = [] if exclude is None else requested_exclusions(exclude, dataset.item_ids)
    excluded = indexer.of(ids)
    unseen = None
    if shown is not None and (rows := read_shown(shown, not is_one_user)) is not None:
        items = indexer.of(rows["item"])
        if spare:
            named = zip(rows["item"], items, strict=True)
            items = np.array([spare.get(name, index) for name, index in named])
        users = np.zeros(len(rows), int) if is_one_user else lookup(rows["user"], dataset.user_ids)
        shape = dataset.n_users, dataset.n_items
        unseen = passed_over(users, items, rows["rank"].to_numpy(), shape)
    return dataset.asked(Request(excluded[excluded >= 0], unseen, _as_seconds(time)))


def _as_seconds(time: Any) -> float | None:
    """A request's time: Unix seconds, a datetime or ISO text. With no offset it is in UTC."""
    if time is None or isinstance(time, Real):
        return None if time is None else float(time)
    try:
        return pd.Timestamp(time).timestamp()
    except (TypeError, ValueError):
        raise UserError(f"The time must be a datetime or Unix seconds, not {time!r}.") from None


def without_items(candidates: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    """A table of candidates less these items, with its ranks closed up."""
    if not ids:
        return candidates
    kept = candidates[~candidates["item_id"].isin(ids)]
    if kept.empty:
        raise UserError("Every candidate is excluded. Check the items to exclude.")
    return kept.assign(rank=kept.groupby("user_id")["rank"].rank().astype(np.int64))


def without_longest_tails(candidates: pd.DataFrame) -> pd.DataFrame:
    """All lists are fitted at the length of the longest, so the few that are far longer are cut."""
    lengths = candidates["user_id"].value_counts()
    depth = max(LONG_LIST, 4 * int(lengths.mean()))
    if lengths.max() <= depth:
        return candidates
    log.info("Fitting on each user's best %d candidates. All of them can be served.", depth)
    return candidates[candidates.groupby("user_id")["rank"].rank(method="first") <= depth]
