"""Popularity compensation (Zhu et al., 2021)."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.models import Scorer
from popbias_pipeline.rerankers.base import Reranker, best_by


class Compensation(Reranker):
    """`s + alpha * C * |s| / |C|` with `C = (beta * s + 1 - beta) / popularity`.

    The norms run over all of a user's unseen items or, for outside scores, over the candidates.
    An item that training never saw counts as seen once.
    """

    kind: str = "compensation"
    alpha: float = Field(0.5, ge=0)
    beta: float = Field(0.5, ge=0, le=1)
    uses_history: ClassVar[bool] = False
    rescores: ClassVar[bool] = True

    def compensated(self, scores: np.ndarray, popularity: np.ndarray) -> np.ndarray:
        real = scores > -np.inf
        scores = np.where(real, scores, 0).astype(float)
        lift = real * (self.beta * scores + 1 - self.beta) / np.maximum(popularity, 1)
        score_norm, lift_norm = (np.linalg.norm(x, axis=1, keepdims=True) for x in (scores, lift))
        return scores + self.alpha * lift * (score_norm / np.where(lift_norm > 0, lift_norm, 1))

    def rescorer(self, scorer: Scorer, history: Dataset) -> Scorer:
        def score(users: np.ndarray) -> np.ndarray:
            scores = scorer(users)
            scores[history.excluded.seen[users].nonzero()] = -np.inf
            return self.compensated(scores, history.popularity).astype(np.float32)

        return score

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        popularity = history.popularity[candidates.items]
        return best_by(candidates, self.compensated(candidates.scores, popularity), k)
