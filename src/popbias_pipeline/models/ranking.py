"""Rank every item of the training catalog, less the user's own, a block of users at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from popbias_pipeline.core.blocks import blocks, progress
from popbias_pipeline.data.history import History
from popbias_pipeline.data.lists import Lists, top_columns
from popbias_pipeline.models.base import Scorer

SCORES_PER_BLOCK = 2**20
MIN_USERS_PER_BLOCK = 64  # below this, a matrix product waits for memory
BANDS = 8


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
