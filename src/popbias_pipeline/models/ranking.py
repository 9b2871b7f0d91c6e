"""Rank every item of the training catalog, less the user's own, a block of users at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np

from popbias_pipeline.core.blocks import blocks, in_threads, progress
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.models.base import Scorer, Shortlister
from popbias_pipeline.models.sparse import band_columns, ranking_kernels

SCORES_PER_BLOCK = 2**20
MIN_USERS_PER_BLOCK = 64  # below this, a matrix product waits for memory
USERS_PER_SHORTLIST = 512


def _block_size(history: Dataset) -> int:
    return max(SCORES_PER_BLOCK // history.n_items, MIN_USERS_PER_BLOCK)


def scored_blocks(
    scorer: Scorer, history: Dataset, users: np.ndarray, block_size: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Each block of `users` with its scores, in which excluded items are minus infinity."""
    for block in progress(blocks(len(users), block_size or _block_size(history)), "block of users"):
        # BLAS rounds a product of one row otherwise than one of many.
        alone = block.stop - block.start == 1
        scores = scorer(users[block].repeat(2))[:1] if alone else scorer(users[block])
        if scores.shape != (block.stop - block.start, history.n_items):
            raise ValueError(f"a scorer must give users x items, not the shape {scores.shape}")
        scores[history.excluded.seen[users[block]].nonzero()] = -np.inf
        scores[:, history.request.unavailable] = -np.inf
        if history.pool is not None:
            scores[~history.pool[users[block]].toarray()] = -np.inf
        yield block, scores


def rank(
    scorer: Scorer,
    history: Dataset,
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
    edges = history.catalog.bands if banded else np.array([0, history.n_items])
    columns = band_columns(edges, k)
    shape = len(users), columns[-1]
    lists = Lists(users, np.empty(shape, np.int32), np.empty(shape, np.float32))

    def store(block: slice, items: np.ndarray, scores: np.ndarray) -> None:
        lists.items[block] = items
        lists.scores[block] = scores
        if len(history.request.unavailable):  # a plug-in's shortlist may not know of them
            lists.scores[block][np.isin(items, history.request.unavailable)] = -np.inf
        ranking_kernels.sort_rows(lists.items[block], lists.scores[block])

    if history.pool is None and hasattr(scorer, "best"):

        def shortlist(block: slice) -> None:
            store(block, *cast(Shortlister, scorer).best(users[block], edges, k))

        in_threads(shortlist, len(users), block_size or USERS_PER_SHORTLIST, "block of users")
        return lists
    for block, scores in scored_blocks(scorer, history, users, block_size):
        best = lists.items[block], lists.scores[block]
        ranking_kernels.best_of_rows(
            np.ascontiguousarray(scores, np.float32), edges, columns, *best
        )
        store(block, *best)
    return lists


def narrowed(candidates: Lists, history: Dataset, k: int) -> Lists:
    """From banded candidates, those that `rank` would have given for a smaller k."""
    edges = history.catalog.bands
    width = band_columns(edges, k)[-1]
    if candidates.items.shape[1] <= width:
        return candidates
    keep = np.zeros(candidates.items.shape, bool)
    for low, high in pairwise(edges):
        inside = (candidates.items >= low) & (candidates.items < high)
        keep |= inside & (inside.cumsum(axis=1, dtype=np.int32) <= k)
    return candidates.where(keep).first(width)


def discounted(candidates: Lists, history: Dataset, are_chances: bool) -> Lists:
    """With lower scores for what a user passed over, by m, the chance that it went unseen.

    By Bayes' rule a chance p becomes `p m / (1 - p + p m)`. Other scores are multiplied by m,
    counted from the user's lowest where that is negative.
    """
    if history.request.passed_over is None:
        return candidates
    users, items, scores = candidates
    is_real = scores > -np.inf
    rows = np.broadcast_to(users[:, None], items.shape)
    unseen = np.exp(history.request.passed_over[rows.ravel(), items.ravel()]).reshape(items.shape)
    real = np.where(is_real, scores, 0)
    if are_chances:
        lowered = real * unseen / (1 - real + real * unseen + 1e-30)
    else:
        lowest = real.min(axis=1, initial=0, keepdims=True)
        lowered = lowest + (real - lowest) * unseen
    scores = np.where(is_real & (unseen < 1), lowered, scores).astype(scores.dtype)
    return Lists(users, items, scores).by_score()
