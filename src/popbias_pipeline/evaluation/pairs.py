"""How a model orders pairs of items: the paper's Table 2, and scores against popularity."""

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.popularity import GROUPS, HEAD, MID
from popbias_pipeline.evaluation.bootstrap import draws
from popbias_pipeline.evaluation.measures import ratio
from popbias_pipeline.models import Scorer
from popbias_pipeline.models.ranking import SCORES_PER_BLOCK, scored_blocks

# The group of the observed item, then that of the unobserved one, in the paper's order.
PAIRS = ("head/any", "mid/any", "head/head", "head/mid", "mid/head", "mid/mid")
USERS_FOR_SCORES = 500


def pair_accuracy(scorer: Scorer, fold: Fold, resamples: int) -> pd.DataFrame:
    """Bootstrap draws of the share of unobserved items that a test item outscores."""
    dataset = fold.dataset
    relevant = fold.relevant[: dataset.n_users, : dataset.n_items]
    edges = np.searchsorted(dataset.groups, range(len(GROUPS) + 1))
    sums, counts = np.zeros((2, fold.shape[0], len(PAIRS)))
    for block, scores in scored_blocks(scorer, dataset, np.arange(dataset.n_users)):
        users, items = relevant[block].nonzero()
        own = scores[users, items]
        scores[users, items] = scores[dataset.seen[block].nonzero()] = -np.inf
        wins, rivals = np.zeros((2, len(GROUPS), len(users)))
        for group in np.flatnonzero(np.diff(edges)):
            ordered = np.sort(scores[:, edges[group] : edges[group + 1]], axis=1)
            observed = np.count_nonzero(ordered == -np.inf, axis=1)[users]
            below = _count_below(ordered, users, own)
            not_above = _count_below(ordered, users, np.nextafter(own, np.inf))
            wins[group] = (below + not_above) / 2 - observed
            rivals[group] = ordered.shape[1] - observed
        shares = {GROUPS[group]: ratio(wins[group], rivals[group]) for group in (HEAD, MID)}
        shares["any"] = ratio(wins.sum(axis=0), rivals.sum(axis=0))
        for column, pair in enumerate(PAIRS):
            side, rival = pair.split("/")
            counted = (dataset.groups[items] == GROUPS.index(side)) & ~np.isnan(shares[rival])
            size = len(scores)
            sums[block, column] = np.bincount(users[counted], shares[rival][counted], size)
            counts[block, column] = np.bincount(users[counted], minlength=size)
    return draws(
        lambda weights: dict(zip(PAIRS, ratio(weights @ sums, weights @ counts).T, strict=True)),
        fold.shape,
        resamples,
    )


def _count_below(ordered: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`searchsorted` of each value in its own row, all at once."""
    width = ordered.shape[1]
    count = np.zeros(len(rows), np.int64)
    for bit in reversed(range(width.bit_length())):
        further = np.minimum(count + 2**bit, width)
        count = np.where(ordered[rows, further - 1] < values, further, count)
    return count


def item_scores(scorer: Scorer, dataset: Dataset) -> pd.DataFrame:
    """Each item's mean score, standardised by user, over evenly spaced users who lack it."""
    users = np.arange(0, dataset.n_users, -(-dataset.n_users // USERS_FOR_SCORES))
    sums, counts = np.zeros((2, dataset.n_items))
    for _, scores in scored_blocks(scorer, dataset, users):
        # Masked arrays make several copies, so a large catalog's rows go a few at a time.
        for rows in blocks(len(scores), SCORES_PER_BLOCK // dataset.n_items):
            unseen = np.ma.masked_invalid(scores[rows])
            standard = (unseen - unseen.mean(1, keepdims=True)) / unseen.std(1, keepdims=True)
            sums += standard.filled(0).sum(axis=0)
            counts += standard.count(axis=0)
    return pd.DataFrame({"item_id": dataset.item_ids, "mean_score": ratio(sums, counts)})
