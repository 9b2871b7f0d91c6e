"""What a serving call is given, indexed: candidates, a history, and what to hold back."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup, place_in_run, tie_breakers
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.data.dataset import ONE_USER, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.request import Basket, Request, passed_over
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.values import as_list
from popbias_pipeline.io.inputs.exclusions import requested_exclusions
from popbias_pipeline.io.inputs.history import History
from popbias_pipeline.io.inputs.list_order import MASK, scores_of
from popbias_pipeline.io.inputs.lists import LARGEST
from popbias_pipeline.io.inputs.serving import read_shown

MAX_SLOTS = 200_000_000  # users x the longest list
LONG_LIST = 512
NO_CANDIDATES = "", "-1"
Index = Callable[[Iterable[str]], np.ndarray]  # from ids to their indices, or -1


class Occasion(NamedTuple):
    """What a serving call names beside its histories, as the caller gave it."""

    exclude: Any = None
    shown: Any = None
    time: Any = None


class Indexed(NamedTuple):
    """Candidates as arrays, over a data set of their histories that has room for every item."""

    lists: Lists
    dataset: Dataset
    indices_of: Index | None = None  # unless by the data set's catalog


def indexed(candidates: Candidates, training: Dataset) -> Indexed:
    """A table of candidates. An item that `training` lacks is new, also in a history."""
    rows = candidates.rows[candidates.rows["item_id"] != ""].sort_values(["user_id", "rank"])
    rows = rows.drop_duplicates(["user_id", "item_id"])
    line, users = pd.factorize(rows["user_id"])
    place = place_in_run(line)
    shape = len(users), int(place.max()) + 1
    if shape[0] * shape[1] > MAX_SLOTS:
        raise UserError(
            f"{shape[0]:,} users with up to {shape[1]:,} candidates are past the limit of "
            f"{MAX_SLOTS:,} places. Keep a few hundred candidates for each user."
        )
    wider = training.with_new_ids(pd.concat([rows["item_id"], candidates.histories["item_id"]]))
    dataset = wider.asked_by(candidates.histories, users.to_series())
    items = np.zeros(shape, np.int32)
    items[line, place] = lookup(rows["item_id"], dataset.item_ids)
    scores = np.full(shape, -np.inf)
    scores[line, place] = rows["score"]
    return Indexed(Lists(lookup(users, dataset.user_ids), items, scores), dataset)


def by_length(candidates: Candidates) -> Iterator[Candidates]:
    """Groups of whole lists of like length, since an array is as wide as its longest."""
    users = pd.factorize(candidates.rows["user_id"])[0]
    doublings = np.ceil(np.log2(np.maximum(np.bincount(users) / LONG_LIST, 1)))
    for _, rows in candidates.rows.groupby(doublings[users]):
        yield candidates.with_rows(rows)


def without_longest_tails(candidates: Candidates) -> Candidates:
    """All lists are fitted at the length of the longest, so the few that are far longer are cut."""
    rows = candidates.rows
    depth = max(LONG_LIST, 4 * (len(rows) // rows["user_id"].nunique()))
    return candidates.with_rows(rows[rows["rank"] <= depth])


def as_scores(scores: Any) -> np.ndarray:
    """One user's scores. A masked entry becomes NaN, which is no candidate."""
    if type(scores) is not np.ndarray or scores.ndim != 1:
        scores = as_list(scores, "scores")
    try:
        return np.asarray(scores, float)
    except (TypeError, ValueError):
        raise UserError("Scores must be numbers.") from None


def best_ranked_first(ids: list[str], ranks: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `best_first`, for a repair of ranks. With none, the items are in their order already."""
    places = np.arange(len(ids), dtype=float) if ranks is None else as_scores(ranks)
    if places.shape != (len(ids),) or (places % 1 > 0).any() or (places < 0).any():
        raise UserError(
            "This repair was fitted on ranks. Give the items best first and no scores, or give "
            "each item's rank."
        )
    order, _ = best_first(ids, -places)
    return order, scores_of(np.arange(1, len(order) + 1))


def best_first(ids: list[str], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a request's real candidates by falling score, and those scores."""
    order = (-scores).argsort(kind="stable")
    scores = scores[order]
    if np.count_nonzero(scores[1:] == scores[:-1]):
        order = order[np.lexsort((tie_breakers(ids)[order], -scores))]
    distinct = set(ids)
    is_clean = len(distinct) == len(ids) and distinct.isdisjoint(NO_CANDIDATES)
    if ids and is_clean and scores[-1] > MASK and scores[0] <= LARGEST:
        return order, scores  # the usual case, which needs no pandas
    is_kept = (scores > MASK) & ~pd.Index(ids)[order].duplicated()
    is_kept &= ~np.isin(ids, NO_CANDIDATES)[order]
    return order[is_kept], scores[is_kept].clip(max=LARGEST)


def basket_of(history: History, items: np.ndarray) -> Basket:
    """A history under these indices of its ids. Those that are -1 are skipped."""
    is_known = items >= 0
    times = history.times and (history.times[0][is_known], history.times[1][is_known])
    return Basket(items[is_known], history.counts[is_known], times)


def with_request(dataset: Dataset, occasion: Occasion, index: Index | None = None) -> Dataset:
    """These histories, with the rest of a serving call as their request."""
    exclude, shown, time = occasion
    if exclude is None and shown is None and time is None:
        return dataset
    index = index or dataset.catalog.indexer.of
    excluded = index([] if exclude is None else requested_exclusions(exclude, dataset.item_ids))
    is_one_user = dataset.user_ids is ONE_USER
    unseen = None
    if shown is not None and (rows := read_shown(shown, not is_one_user)) is not None:
        users = np.zeros(len(rows), int) if is_one_user else lookup(rows["user"], dataset.user_ids)
        shape = dataset.n_users, dataset.n_items
        unseen = passed_over(users, index(rows["item"]), rows["rank"].to_numpy(), shape)
    return dataset.asked(Request(excluded[excluded >= 0], unseen, as_seconds(time)))


def as_seconds(time: Any) -> float | None:
    """A request's time: Unix seconds, a datetime or ISO text. With no offset it is in UTC."""
    if time is None or isinstance(time, Real):
        return None if time is None else float(time)
    try:
        return pd.Timestamp(time).timestamp()
    except (TypeError, ValueError):
        raise UserError(f"The time must be a datetime or Unix seconds, not {time!r}.") from None
