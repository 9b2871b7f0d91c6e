"""Popularity compensation (Zhu et al., 2021)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.models import Scorer
from popbias_pipeline.rerankers.base import Reranker, best_by


class Compensation(Reranker):
    """`s + alpha * C * |s| / |C|` with `C = (beta * s + 1 - beta) / popularity`.

    The norms run `over` all unseen items of the catalog or, as for outside scores, the candidates.
    An item that training never saw counts as seen once.
    """

    kind: str = "compensation"
    alpha: float = Field(0.5, ge=0)
    beta: float = Field(0.5, ge=0, le=1)
    over: Literal["catalog", "candidates"] = "catalog"
    uses_history: ClassVar[bool] = False

    @property
    def rescores(self) -> bool:
        """It does, unless its norms or its further steps are over the candidates."""
        return self.over == "catalog" and not self.shapes_first_k

    def compensated(self, scores: np.ndarray, popularity: np.ndarray) -> np.ndarray:
        """The formula, over each row's real scores."""
        real = scores > -np.inf
        scores = np.where(real, scores, 0).astype(float)
        lift = np.where(real, self.beta * scores + 1 - self.beta, 0) / np.maximum(popularity, 1)
        score_norm = np.linalg.norm(scores, axis=1, keepdims=True)
        lift_norm = np.linalg.norm(lift, axis=1, keepdims=True)
        return scores + self.alpha * lift * (score_norm / np.where(lift_norm > 0, lift_norm, 1))

    def rescorer(self, scorer: Scorer, history: Dataset) -> Scorer:
        """The model's scorer, compensated over all of a user's unseen items."""
        if not self.rescores:
            return scorer

        def score(users: np.ndarray) -> np.ndarray:
            scores = scorer(users)
            scores[history.excluded.seen[users].nonzero()] = -np.inf
            return self.compensated(scores, history.popularity).astype(np.float32)

        return score

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """The best k, compensated over the candidates."""
        popularity = history.popularity[candidates.items]
        return best_by(candidates, self.compensated(candidates.scores, popularity), k)
