"""Popularity compensation (Zhu et al., 2021)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.data.history import History
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import Reranker, best_by


class Compensation(Reranker):
    """`s + alpha * C * |s| / |C|` with `C = (beta * s + 1 - beta) / popularity`.

    The norms run over the user's candidates. An item that training never saw counts as seen once.
    """

    kind: str = "compensation"
    alpha: float = Field(0.5, ge=0)
    beta: float = Field(0.5, ge=0, le=1)
    uses_history: ClassVar[bool] = False

    def choose(self, candidates: Lists, history: History, prices: np.ndarray, k: int) -> Lists:
        real = candidates.scores > -np.inf
        scores = np.where(real, candidates.scores, 0).astype(float)
        popularity = np.maximum(history.popularity[candidates.items], 1)
        lift = real * (self.beta * scores + 1 - self.beta) / popularity
        score_norm, lift_norm = (np.linalg.norm(x, axis=1, keepdims=True) for x in (scores, lift))
        scale = score_norm / np.where(lift_norm > 0, lift_norm, 1)
        return best_by(candidates, scores + self.alpha * lift * scale, k)
