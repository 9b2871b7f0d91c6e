"""Our re-rankers on another system's scored candidates."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from popbias_pipeline.data.history import History
from popbias_pipeline.data.ids import lookup, place_in_run
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.outside_lists import require_match
from popbias_pipeline.data.popularity import TAIL
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.truth import extended
from popbias_pipeline.rerankers import Reranker

log = logging.getLogger(__name__)

MAX_SLOTS = 200_000_000  # users x the longest list
ROOM_ABOVE, ROOM_BELOW = 30, 5  # in spreads


def repair(history: History, candidates: pd.DataFrame, reranker: Reranker, k: int) -> pd.DataFrame:
    """New lists of k. An item that training never saw belongs to the tail."""
    if k < 1:
        raise UserError(f"k must be 1 or more, not {k}.")
    require_match(
        "user of the candidates", candidates["user_id"], history.user_ids, "the training data"
    )
    require_match(
        "item of the candidates", candidates["item_id"], history.item_ids, "the training data"
    )
    rows = candidates[candidates["item_id"] != ""].sort_values(["user_id", "rank"])
    rows = rows.drop_duplicates(["user_id", "item_id"])
    if len(rows) < len(candidates):
        log.info("Dropped %d candidates that are blank or repeated", len(candidates) - len(rows))
    history = _with_strangers(history, rows)
    lists = _as_lists(rows, history)
    if lists.items.shape[1] <= k:
        log.warning("No user has more than %d candidates, so lists can only change their order", k)
    lists = reranker.rerank(lists, history, reranker.for_length(k).prices(lists, history), k)
    return lists.frame(history.user_ids, history.item_ids)


def _with_strangers(history: History, rows: pd.DataFrame) -> History:
    item_ids = extended(history.item_ids, rows["item_id"])
    new = 0, len(item_ids) - history.n_items
    return replace(
        history,
        user_ids=extended(history.user_ids, rows["user_id"]),
        item_ids=item_ids,
        popularity=np.pad(history.popularity, new),
        groups=np.pad(history.groups, new, constant_values=TAIL),
    )


def _as_lists(rows: pd.DataFrame, history: History) -> Lists:
    line, users = pd.factorize(rows["user_id"])
    place = place_in_run(line)
    shape = len(users), int(place.max()) + 1
    if shape[0] * shape[1] > MAX_SLOTS:
        raise UserError(
            f"{shape[0]:,} users with up to {shape[1]:,} candidates are past the limit of "
            f"{MAX_SLOTS:,} places. Keep a few hundred candidates for each user."
        )
    items, scores = np.zeros(shape, np.int32), np.full(shape, -np.inf)
    items[line, place], scores[line, place] = (
        lookup(rows["item_id"], history.item_ids),
        rows["score"],
    )
    return Lists(lookup(users, history.user_ids), items, tamed(scores))


def tamed(scores: np.ndarray) -> np.ndarray:
    """Falling scores whose outliers are drawn in, still in order, so that they set no scale.

    A row's spread is its median step times its number of steps, which no few outliers can move.
    A step far beyond that shrinks: to one spread near the top, where scores often stand apart, and
    to a usual step below.
    """
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(scores[:, :-1] - scores[:, 1:], posinf=0)
    if not steps.size:
        return scores
    count, rows = np.count_nonzero(steps, axis=1, keepdims=True), np.arange(len(steps))[:, None]
    usual = np.sort(steps, axis=1)[rows, np.minimum(-count + (count - 1) // 2, -1)]
    upper = np.cumsum(steps > 0, axis=1) <= count // 2
    wild = steps > usual * count * np.where(upper, ROOM_ABOVE, ROOM_BELOW)
    if not wild.any():
        return scores
    drops = np.pad(
        np.cumsum(np.where(wild, usual * np.where(upper, count, 1), steps), axis=1),
        ((0, 0), (1, 0)),
    )
    middle = upper.sum(axis=1, keepdims=True)
    drawn_in = scores[rows, middle] + drops[rows, middle] - drops
    return np.where(wild.any(axis=1, keepdims=True) & (scores > -np.inf), drawn_in, scores)
