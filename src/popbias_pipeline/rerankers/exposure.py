"""Exposure calibration."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, in_threads, progress
from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import USERS_PER_BLOCK, best_by
from popbias_pipeline.rerankers.power import PopularityPower

kernels = Lazy("popbias_pipeline.rerankers.kernels")


class ExposureCalibration(PopularityPower):
    """One price an item, taken off standardised scores, steers its exposure to a target.

    The target is in proportion to `(popularity * (1 - popularity / users)) ** beta`. Each round
    takes every user's top `k`, then adds `step * log((exposure + 1) / (target + 1))` to the price.
    `strength` below 1 charges only that part of the price. A `power` applies before all that.

    With `by: group` each supplier or category has the price, and the target is its popularity to
    the power `beta`. An item pays the mean price of its groups.
    """

    kind: str = "exposure"
    power: float = Field(0, ge=0, le=4)
    by: Literal["item", "group"] = "item"

    beta: float = Field(1.0, ge=0, le=4)
    strength: float = Field(1.0, ge=0, le=1)

    rounds: int = Field(40, ge=1, le=1000)
    step: float = Field(0.25, gt=0)
    decay: float = Field(0.95, gt=0, le=1)

    def scores(self, candidates: Lists, history: Dataset) -> np.ndarray:
        """The scores that prices are taken off: after any power, and standardised."""
        return standardised(super().scores(candidates, history))

    def prices(self, candidates: Lists, history: Dataset) -> np.ndarray:
        """An item that training lacks has no demand to aim at, so it has no price and no target."""
        is_known = history.popularity > 0
        audience = 1 - history.popularity / history.training.n_users
        demand = (history.popularity * audience) ** self.beta
        demand[~is_known] = 0
        demand[history.request.unavailable] = 0
        members = sparse.eye_array(history.n_items, dtype=np.float32, format="csr")
        if self.by == "group":
            members = history.catalog.membership.shares.astype(np.float32)
            on_sale = history.popularity.copy()
            on_sale[history.request.unavailable] = 0
            demand = (on_sale @ members) ** self.beta
        share = demand / (demand.sum() or 1)

        users, width = candidates.items.shape
        k = min(self.k or 10, width)
        items = np.require(candidates.items, np.int32, ["C", "W"])
        parts = [candidates.block(block) for block in blocks(users, USERS_PER_BLOCK)]
        scores = np.vstack([self.scores(part, history) for part in parts])
        member_prices = np.zeros(len(share), np.float32)
        prices = np.zeros(history.n_items, np.float32)

        def show(block: slice) -> np.ndarray:
            return kernels.shown_items(items[block], scores[block], prices, k)

        for done in progress(range(self.rounds), "round"):
            shown = np.concatenate(in_threads(show, users, 4 * USERS_PER_BLOCK, "block of users"))
            shown = shown[is_known[shown]]
            exposure = np.bincount(shown, minlength=history.n_items) @ members
            step = self.step * self.decay**done
            member_prices += step * np.log((exposure + 1) / (share * len(shown) + 1))
            prices[is_known] = (members @ member_prices)[is_known]
        return self.strength * prices

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """The best k by score less price."""
        return best_by(candidates, self.scores(candidates, history) - prices[candidates.items], k)


def standardised(scores: np.ndarray) -> np.ndarray:
    """Mean 0 and deviation 1 over each user's candidates; the filler of a short list stays."""
    real = scores > -np.inf
    count = np.maximum(np.add.reduce(real, 1, keepdims=True), 1)
    centred = np.where(real, scores, np.float64(0))
    centred -= np.add.reduce(centred, 1, keepdims=True) / count
    centred *= real
    deviation = np.sqrt(np.add.reduce(centred * centred, 1, keepdims=True) / count)
    return np.where(real, centred / np.where(deviation > 0, deviation, 1), -np.inf).astype("f4")
