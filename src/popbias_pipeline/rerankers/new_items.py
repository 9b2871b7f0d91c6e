"""A guaranteed share of the lists for new items.

A new item takes the last place of a known one where the logarithm of its score is above its price
and a part of the known one's.
One price for all gives them their share, and so sends each to the users who are most likely to want
it. A surcharge on those that are shown too often spreads the share.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists, top_columns

log = logging.getLogger(__name__)

MOST_OFFERS = 30  # new candidates of a user
SPREAD = 5  # a new item may get this many times an equal part of the share
PER_USER = 2  # and a user this many times
# At 1, new items would cost the least, but go to users who want little of anything.
HOLDERS_PART = 0.55
ROUNDS = 15
STEP = 0.5
NEVER = 1000.0  # a price that no score outweighs
MARGIN = 1e-3  # against rounding


class _Contest(NamedTuple):
    """Each user's new candidates that are not yet listed, and the places that they may take."""

    items: np.ndarray
    offers: np.ndarray
    places: np.ndarray  # of the known items, from the last
    holders: np.ndarray  # what those items add to the price; infinite where there is no such place

    @classmethod
    def of(cls, candidates: Lists, top: Lists, history: Dataset, share: float) -> "_Contest":
        real = candidates.scores > -np.inf
        lowest = candidates.scores.min(axis=1, where=real, initial=0, keepdims=True)
        values = np.where(real, np.log(np.maximum(candidates.scores - lowest, 1e-30)), -np.inf)
        valued = candidates._replace(scores=values)
        is_free = history.popularity[candidates.items] == 0
        listed = np.where(top.scores > -np.inf, top.items, -1)
        is_free &= (candidates.items[:, :, None] != listed[:, None]).all(axis=2)
        _, items, offers = valued.where(is_free).first(MOST_OFFERS)

        is_held = (history.popularity[top.items] > 0) & (top.scores > -np.inf)
        places = top.items.shape[1] - 1 - np.argsort(~is_held[:, ::-1], axis=1, kind="stable")
        places = places[:, : math.ceil(PER_USER * share * top.items.shape[1])]
        holders = np.where(is_held, HOLDERS_PART * valued.scores_of(top), np.inf)
        return cls(items, offers, places, np.take_along_axis(holders, places, 1))

    def margins(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best offers in order, and the least by which each and those before it win."""
        net = self.offers - prices[self.items]
        columns = top_columns(net, self.places.shape[1])
        lead = np.take_along_axis(net, columns, 1) - self.holders[:, : columns.shape[1]]
        return np.take_along_axis(self.items, columns, 1), np.minimum.accumulate(lead, axis=1)


def promoted(
    candidates: Lists, top: Lists, history: Dataset, prices: np.ndarray, share: float
) -> Lists:
    """The lists with each new item that wins a place in it. A place keeps its score."""
    contest = _Contest.of(candidates, top, history, share)
    offered, margins = contest.margins(prices)
    rows, turns = np.nonzero(margins > 0)
    items = top.items.copy()
    items[rows, contest.places[rows, turns]] = offered[rows, turns]
    return top._replace(items=items)


def quota_prices(candidates: Lists, top: Lists, history: Dataset, share: float) -> np.ndarray:
    """Prices of the new items under which `promoted` gives them `share` of the places of `top`."""
    is_new = history.popularity == 0
    unaided = np.bincount(top.shown, minlength=history.n_items) * is_new
    quota = math.ceil(share * len(top.shown))
    parts = [
        _Contest.of(candidates.block(block), top.block(block), history, share)
        for block in blocks(len(top.users), 1024)
    ]
    contest = _Contest(*map(np.concatenate, zip(*parts, strict=True)))
    surcharges = np.zeros(history.n_items)
    offered, margins = contest.margins(surcharges)
    lacking = quota - unaided.sum()
    wanted = min(lacking, np.isfinite(margins).sum())
    if wanted < lacking:
        log.warning(
            "New items can fill only %.1f%% of the places, not %g%%: too few are candidates. They "
            "come from data.items, or from another system's own candidates.",
            100 * (unaided.sum() + wanted) / len(top.shown),
            100 * share,
        )
    if wanted <= 0:
        return np.where(is_new, NEVER, 0).astype(np.float32)

    most = SPREAD * quota / len(np.unique(contest.items[contest.offers > -np.inf]))
    for _ in range(ROUNDS):
        price = _price_of(margins, wanted)
        exposure = unaided + np.bincount(offered[margins > price], minlength=history.n_items)
        surcharges = np.maximum(surcharges + STEP * np.log((exposure + 1) / (most + 1)), 0)
        offered, margins = contest.margins(surcharges)
    return np.where(is_new, surcharges + _price_of(margins, wanted), 0).astype(np.float32)


def _price_of(margins: np.ndarray, wanted: int) -> float:
    """The highest price at which so many places are won."""
    return float(np.partition(margins.ravel(), -wanted)[-wanted]) - MARGIN
