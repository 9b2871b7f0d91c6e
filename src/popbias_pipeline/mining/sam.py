"""Balanced example mining (Boratto, Fenu and Marras, 2021)."""

import logging
from typing import ClassVar

import numpy as np
from pydantic import field_validator

from popbias_pipeline.core.spec import WholeShare
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.mining.base import Miner, Sampler
from popbias_pipeline.mining.unobserved import Unobserved

log = logging.getLogger(__name__)


class Sam(Miner):
    """Half the negatives are strictly less popular than the observed item, half strictly more.

    An empty side is replaced by the other. When both are empty, all that the user has not seen
    is exactly as popular as the observed item, and the draw is from those.
    """

    kind: str = "sam"
    share: WholeShare = 1  # of the examples, that are balanced; the rest are uniform
    replicates: ClassVar[bool] = True

    @field_validator("negatives")
    @classmethod
    def _even(cls, negatives: int) -> int:
        if negatives % 2:
            raise ValueError("sam draws half from each side, so it needs an even number")
        return negatives

    def sampler(self, history: Dataset) -> Sampler:
        """Each pair has two stretches of its user's line to draw from: less and more popular."""
        line = Unobserved(history)
        end = line.length[history.users].astype(np.int32)
        more_end = _place_of_ties(history, "left")
        less_start = _place_of_ties(history, "right")
        has_more = more_end > 0
        has_less = less_start < end
        lopsided = np.count_nonzero(~(has_more & has_less) & (end > 0))
        log.info("sam: %d of %d observed pairs have an empty side", lopsided, len(end))

        first_low = np.where(has_less, less_start, 0)
        low = np.stack([first_low, np.where(has_more, 0, first_low)], axis=1)
        high = np.stack(
            [np.where(has_more & ~has_less, more_end, end), np.where(has_more, more_end, end)], 1
        )

        def sample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            lows = low[rows].repeat(self.negatives // 2, axis=1)
            highs = high[rows].repeat(self.negatives // 2, axis=1)
            if self.share < 1:
                is_uniform = rng.random(len(rows)) >= self.share
                lows[is_uniform] = 0
                highs[is_uniform] = end[rows[is_uniform], None]
            return line.draw(history.users[rows, None], lows, highs, rng)

        return sample


def _place_of_ties(history: Dataset, side: str) -> np.ndarray:
    """Where, on the user's line, the items as popular as the observed one begin or end."""
    falling = -history.popularity
    edge = falling.searchsorted(falling, side)[history.items]  # type: ignore[call-overload]
    offset = history.users.astype(np.int64) * history.n_items
    seen = np.searchsorted(offset + history.items, offset + edge) - history.starts[history.users]
    return (edge - seen).astype(np.int32)
