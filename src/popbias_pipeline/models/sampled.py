"""Models that learn embeddings from mined examples by gradient steps."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.errors import UserError
from popbias_pipeline.models.base import Fit, Model, Task, Weights, loss_table
from popbias_pipeline.models.trainer import AdamTrainer, Loss, Trainer
from popbias_pipeline.objectives import Batch, Terms

# Of the embeddings: the paper's U[0, 1]; a deviation of 0.1, which learns sooner; or Glorot's rule.
Start = Literal["uniform", "normal", "glorot"]


class DivergedError(UserError):
    """The loss is no longer a number."""


class SampledModel(Model):
    """Weights named `user...` or `item...` have one row each; the others are shared."""

    factors: int = Field(64, ge=1, le=4096)
    epochs: int = Field(20, ge=1)
    learning_rate: float = Field(0.1, gt=0)
    l2: float = Field(0.005, ge=0)
    batch_size: int = Field(256, ge=1, le=2**18)  # (observed, unobserved) pairs
    start: Start = "uniform"
    optimiser: Literal["adagrad", "adam"] = "adagrad"
    takes: ClassVar = ("mining", "objective", "recency")
    ranges: ClassVar = {
        "factors": {"choice": [32, 64]},
        "learning_rate": {"log": [0.1, 1]},
        "l2": {"log": [0.001, 0.04]},
    }

    def initial_weights(self, n_users: int, n_items: int, rng: np.random.Generator) -> Weights:
        """Random embeddings, as `start` says."""
        weights = {}
        for side, size in {"user": n_users, "item": n_items}.items():
            shape = size, self.factors
            if self.start == "uniform":
                weights[side] = rng.random(shape, np.float32)
            else:
                deviation = 0.1 if self.start == "normal" else (2 / sum(shape)) ** 0.5
                weights[side] = deviation * rng.standard_normal(shape, np.float32)
        return weights

    def l2_of(self, weight: str) -> float:
        """The penalty on the weight with this name."""
        return self.l2

    @abstractmethod
    def forward(self, weights: dict[str, Tensor]) -> Tensor:
        """Scores (rows, 1 + t), from user rows (rows, 1, d) and item rows (rows, 1 + t, d)."""

    @abstractmethod
    def pair_loss(self, observed: Tensor, unobserved: Tensor, replicated: bool) -> Tensor:
        """The loss of each pair, (rows, t)."""

    def starting_weights(self, task: Task) -> Weights:
        """The model's, and the objective's own."""
        shape = task.history.n_users, task.history.n_items
        rng = np.random.default_rng([0, 1, task.seed])
        weights = self.initial_weights(*shape, rng)
        with task.objective.blamed():
            for name, value in task.objective.initial_parameters(*shape, self.factors, rng).items():
                rows = dict(zip(("user", "item"), shape, strict=True)).get(name.partition("_")[0])
                if name in weights or value.ndim not in (1, 2) or rows not in (None, len(value)):
                    raise ValueError(
                        f"{name} must be a vector or a matrix, with a name of its own, and a row "
                        "for each user or item if it is named after them"
                    )
                weights[name] = value.astype(np.float32).reshape(len(value), -1)
        return weights

    def _vectors(self, task: Task) -> set[str]:
        """The objective's parameters of one dimension. The trainer holds each as a column."""
        shape = task.history.n_users, task.history.n_items
        with task.objective.blamed():
            own = task.objective.initial_parameters(*shape, self.factors, np.random.default_rng(0))
        return {name for name, value in own.items() if value.ndim == 1}

    def loss(self, task: Task) -> Loss:
        """The function from a batch of examples to the objective's terms."""
        history = task.history
        objective = task.objective
        vectors = self._vectors(task)
        replicated = task.miner.replicates or objective.replicates
        with objective.blamed():
            user_values = np.asarray(objective.user_values(np.diff(history.starts)), np.float32)
            item_values = np.asarray(objective.item_values(history.popularity), np.float32)
            by_user = tf.Variable(user_values.reshape(history.n_users))
            by_item = tf.Variable(item_values.reshape(history.n_items))

        def terms(rows: Tensor, weights: dict[str, Tensor]) -> Terms:
            users = rows[:, :1]
            items = rows[:, 1:]
            sizes = [1, rows.shape[1] - 2]
            scores = self.forward(weights)
            values = tf.gather(by_item, items)
            batch = Batch(*tf.split(scores, sizes, 1), *tf.split(values, sizes, 1))
            batch.users = users
            batch.items = items
            batch.user_value = tf.gather(by_user, users)
            batch.user_embeddings = weights.get("user")
            batch.item_embeddings = weights.get("item")
            batch.parameters = weights | {name: weights[name][..., 0] for name in vectors}
            with objective.blamed():
                found = objective.terms(batch, lambda i, j: self.pair_loss(i, j, replicated))
                if not isinstance(found, Terms) or any(
                    tf.convert_to_tensor(t).shape.rank for t in found
                ):
                    raise TypeError("terms must return Terms of single numbers, such as means")
            return found

        return terms

    def trainer(self, task: Task) -> Trainer:
        """The optimiser at the starting weights, after any warm-up of the objective's own."""
        weights = self.starting_weights(task)
        if warm_up := task.objective.warm_up():
            objective, epochs = warm_up
            warming = self.trainer_from(weights, task._replace(objective=objective))
            for epoch in range(epochs):
                warming.epoch(task.examples[epoch % len(task.examples)])
            weights |= {n: w for n, w in warming.weights().items() if n not in ("user", "item")}
        return self.trainer_from(weights, task)

    def trainer_from(self, weights: Weights, task: Task) -> Trainer:
        """The optimiser, at these weights."""
        kind = AdamTrainer if self.optimiser == "adam" else Trainer
        rows = max(self.batch_size // task.miner.negatives, 1)
        return kind(
            weights, self.loss(task), rows=rows, learning_rate=self.learning_rate, l2=self.l2_of
        )

    def training(self, task: Task) -> Iterator[Callable[[], Fit]]:
        """After each epoch, a function that gives the fit so far."""
        trainer = self.trainer(task)
        vectors = self._vectors(task)
        losses: list[list[float]] = []

        def so_far() -> Fit:
            weights = trainer.weights()
            flat = {name: weights[name].ravel() for name in vectors}
            return Fit(weights | flat, loss_table(losses))

        for epoch in progress(range(self.epochs), "epoch"):
            losses.append(trainer.epoch(task.examples[epoch % len(task.examples)]))
            if not (np.isfinite(losses[-1]).all() and trainer.is_finite()):
                raise DivergedError(
                    f"The {self.kind} model's {task.objective.kind} loss turned NaN in epoch "
                    f"{epoch + 1}. Lower its learning_rate (now {self.learning_rate:g}) or l2."
                )
            yield so_far

    def fit(self, task: Task) -> Fit:
        """Train for all epochs."""
        *_, last = self.training(task)
        return last()
