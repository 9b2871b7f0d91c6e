"""Models that learn embeddings from mined examples by gradient steps."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.lazy import Tensor
from popbias_pipeline.errors import UserError
from popbias_pipeline.models.base import Fit, Model, Task, Weights, loss_table
from popbias_pipeline.models.trainer import Trainer


class SampledModel(Model):
    """Weights named `user...` or `item...` have one row each; the others are shared."""

    factors: int = Field(64, ge=1, le=4096)
    epochs: int = Field(20, ge=1)
    learning_rate: float = Field(0.1, gt=0)
    l2: float = Field(0.005, ge=0)
    batch_size: int = Field(256, ge=1, le=2**16)  # (observed, unobserved) pairs
    takes: ClassVar = ("mining", "objective", "recency")

    def initial_weights(self, n_users: int, n_items: int, rng: np.random.Generator) -> Weights:
        return {
            "user": rng.random((n_users, self.factors), np.float32),
            "item": rng.random((n_items, self.factors), np.float32),
        }

    def l2_of(self, weight: str) -> float:
        return self.l2

    @abstractmethod
    def forward(self, weights: dict[str, Tensor]) -> Tensor:
        """Scores (rows, 1 + t), from user rows (rows, 1, d) and item rows (rows, 1 + t, d)."""

    @abstractmethod
    def pair_loss(self, observed: Tensor, unobserved: Tensor, replicated: bool) -> Tensor:
        """The loss of each pair, (rows, t)."""

    def trainer(self, task: Task) -> Trainer:
        history, replicated = task.history, task.miner.replicates or task.objective.replicates
        return Trainer(
            self.initial_weights(
                history.n_users, history.n_items, np.random.default_rng([0, 1, task.seed])
            ),
            self.forward,
            lambda batch: task.objective.terms(
                batch, lambda i, j: self.pair_loss(i, j, replicated)
            ),
            task.objective.item_values(history.popularity),
            rows=max(self.batch_size // task.miner.negatives, 1),
            learning_rate=self.learning_rate,
            l2=self.l2_of,
        )

    def fit(self, task: Task) -> Fit:
        trainer, losses = self.trainer(task), []
        for epoch in progress(range(self.epochs), "epoch"):
            losses.append(trainer.epoch(task.examples[epoch % len(task.examples)]))
            if not (np.isfinite(losses[-1]).all() and trainer.is_finite()):
                raise UserError(
                    f"The {self.kind} model's loss turned NaN in epoch {epoch + 1}. "
                    f"Lower the model's learning_rate (now {self.learning_rate:g}) or l2."
                )
        return Fit(trainer.weights(), loss_table(losses))
