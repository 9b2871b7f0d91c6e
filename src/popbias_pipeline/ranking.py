"""Rank every item of the training catalog, less the user's own, a block of users at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.blocks import blocks, progress
from popbias_pipeline.data.history import History
from popbias_pipeline.models import Scorer

SCORES_PER_BLOCK = 2**20
MIN_USERS_PER_BLOCK = 64  # below this, a matrix product waits for memory
BANDS = 8


class Lists(NamedTuple):
    """Items for each user, best first. A short list ends in scores of minus infinity."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def block(self, rows: slice | np.ndarray) -> "Lists":
        return Lists(*(array[rows] for array in self))

    def pick(self, columns: np.ndarray) -> "Lists":
        items, scores = (np.take_along_axis(a, columns, axis=1) for a in (self.items, self.scores))
        return Lists(self.users, items, scores)

    def frame(self, user_ids: pd.Index, item_ids: pd.Index) -> pd.DataFrame:
        """The `recommendations` table, with the user's own ids."""
        row, column = np.nonzero(self.scores > -np.inf)
        return pd.DataFrame(
            {
                "user_id": user_ids.take(self.users[row]),
                "item_id": item_ids.take(self.items[row, column]),
                "rank": column.astype(np.int32) + 1,
                "score": self.scores[row, column],
            }
        )


def top_columns(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k highest scores, best first. Ties go to the earlier column."""
    rows, width = scores.shape
    k = min(k, width)
    threshold = np.partition(scores, width - k, axis=1)[:, width - k, None]
    chosen = scores >= threshold
    flat = np.flatnonzero(chosen)
    if len(flat) > rows * k:
        surplus = np.bincount(flat // width, minlength=rows) - k
        crowded = np.flatnonzero(surplus)
        tied = scores[crowded] == threshold[crowded]
        from_the_end = tied[:, ::-1].cumsum(axis=1, dtype=np.int32)[:, ::-1]
        chosen[crowded] &= ~(tied & (from_the_end <= surplus[crowded, None]))
        flat = np.flatnonzero(chosen)
    columns = flat.reshape(rows, k) % width
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _block_size(history: History) -> int:
    return max(SCORES_PER_BLOCK // history.n_items, MIN_USERS_PER_BLOCK)


def whole_blocks(users: np.ndarray, history: History) -> np.ndarray:
    """The users, and all who share a block with them when everyone is ranked.

    A matrix product rounds by its shape, so only the same blocks give the same bits.
    """
    everyone, size = np.arange(history.n_users), _block_size(history)
    return everyone[np.isin(everyone // size, users // size)]


def scored_blocks(
    scorer: Scorer, history: History, users: np.ndarray, block_size: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Each block of `users` with its scores, in which the user's own items are minus infinity."""
    for block in progress(blocks(len(users), block_size or _block_size(history)), "block of users"):
        scores = scorer(users[block])
        scores[history.seen[users[block]].nonzero()] = -np.inf
        yield block, scores


def rank(
    scorer: Scorer,
    history: History,
    k: int,
    *,
    banded: bool = False,
    users: np.ndarray | None = None,
    block_size: int | None = None,
) -> Lists:
    """Each user's best k items; or, when `banded`, the best k of each band of popularity.

    Bands give a re-ranker tail items to choose from, which a biased model's top k would not.
    """
    users = np.arange(history.n_users) if users is None else users
    bands = popularity_bands(history) if banded else [slice(0, history.n_items)]
    shape = len(users), sum(min(k, band.stop - band.start) for band in bands)
    lists = Lists(users, np.empty(shape, np.int32), np.empty(shape, np.float32))
    for block, scores in scored_blocks(scorer, history, users, block_size):
        items = np.hstack([top_columns(scores[:, band], k) + band.start for band in bands])
        found = np.take_along_axis(scores, items, axis=1)
        best = Lists(users[block], items, found).pick(np.argsort(-found, axis=1, kind="stable"))
        lists.items[block], lists.scores[block] = best.items, best.scores
    return lists


def popularity_bands(history: History) -> list[slice]:
    """Runs of items, cut at each group's edge and into equal shares of sqrt(popularity)."""
    mass = np.cumsum(np.sqrt(history.popularity))
    cuts = np.searchsorted(mass, mass[-1] * np.arange(BANDS) / BANDS)
    edges = np.unique([*cuts, *np.flatnonzero(np.diff(history.groups)) + 1, history.n_items])
    return [slice(start, stop) for start, stop in pairwise(edges)]
