"""Exposure calibration."""

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import blocks, progress
from popbias_pipeline.data.history import History
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import USERS_PER_BLOCK, Reranker, best_by


class ExposureCalibration(Reranker):
    """One price an item, taken off standardised scores, steers its exposure to a target.

    The target is in proportion to `(popularity * (1 - popularity / users)) ** beta`. Each round
    takes every user's top `k`, then adds `step * log((exposure + 1) / (target + 1))` to the price.
    `strength` below 1 charges only that part of the price.
    """

    kind: str = "exposure"
    beta: float = Field(1.0, ge=0, le=4)
    strength: float = Field(1.0, ge=0, le=1)
    k: int = Field(10, ge=1)
    rounds: int = Field(40, ge=1, le=1000)
    step: float = Field(0.25, gt=0)
    decay: float = Field(0.95, gt=0, le=1)

    def prices(self, candidates: Lists, history: History) -> np.ndarray:
        demand = (history.popularity * (1 - history.popularity / history.n_users)) ** self.beta
        share = demand / (demand.sum() or 1)
        parts = [
            candidates.block(block) for block in blocks(len(candidates.users), USERS_PER_BLOCK)
        ]
        parts = [part._replace(scores=standardised(part.scores)) for part in parts]
        prices = np.zeros(history.n_items, np.float32)
        for done in progress(range(self.rounds), "round"):
            shown = [best_by(part, part.scores - prices.take(part.items), self.k) for part in parts]
            items = np.concatenate([lists.items[lists.scores > -np.inf] for lists in shown])
            exposure = np.bincount(items, minlength=history.n_items)
            prices += (
                self.step * self.decay**done * np.log((exposure + 1) / (share * len(items) + 1))
            )
        return self.strength * prices

    def choose(self, candidates: Lists, history: History, prices: np.ndarray, k: int) -> Lists:
        return best_by(candidates, standardised(candidates.scores) - prices[candidates.items], k)


def standardised(scores: np.ndarray) -> np.ndarray:
    """Mean 0 and deviation 1 over each user's candidates; the filler of a short list stays."""
    real = scores > -np.inf
    count = np.maximum(real.sum(axis=1, keepdims=True), 1)
    values = np.where(real, scores, 0).astype(float)
    centred = real * (values - values.sum(axis=1, keepdims=True) / count)
    deviation = np.sqrt((centred**2).sum(axis=1, keepdims=True) / count)
    return np.where(real, centred / np.where(deviation > 0, deviation, 1), -np.inf).astype("f4")
