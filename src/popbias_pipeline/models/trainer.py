"""The training loop of every sampled model: thousands of sparse steps in one XLA call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.models.base import Weights
from popbias_pipeline.objectives import Terms

# From a batch's rows `(user, observed, unobserved...)` and the weights gathered for it.
Loss = Callable[[Tensor, dict[str, Tensor]], Terms]

ROWS_PER_CALL = 2**17
INITIAL_ACCUMULATOR = 0.01
FIRST_MOMENT = 0.9
SECOND_MOMENT = 0.999
SHARED_RATE = 0.2  # shared weights move at every step, so they take smaller ones


def ids_of(weight: str, batch: Tensor) -> Tensor | None:
    """The rows of a weight that a batch touches, or None where it is shared."""
    return {"user": batch[:, :1], "item": batch[:, 1:]}.get(weight.partition("_")[0])


def gather(weights: dict[str, Tensor], batch: Tensor) -> dict[str, Tensor]:
    """The rows of each weight that a batch touches, and the shared weights whole."""
    return {
        name: tf.identity(value) if (ids := ids_of(name, batch)) is None else tf.gather(value, ids)
        for name, value in weights.items()
    }


class Trainer:
    """Row-wise Adagrad on the rows that a batch touches, so a step's cost ignores the catalog.

    A step minimises `rows * loss + l2 / 2 * |w|^2`, where w is each gathered row and the shared
    weights. An id that repeats in a batch adds up its gradients, as in plain autodiff; its
    accumulator grows by the mean square of each of them.
    """

    def __init__(
        self,
        weights: Weights,
        loss: Loss,
        *,
        rows: int,
        learning_rate: float,
        l2: Callable[[str], float],
    ) -> None:
        self._loss = loss
        self._rows = rows
        self._rate = learning_rate
        self._l2 = l2
        self.variables = {name: tf.Variable(value) for name, value in weights.items()}
        self.accumulators = {
            name: tf.Variable(tf.fill([len(value)], INITIAL_ACCUMULATOR))
            for name, value in weights.items()
        }
        self._compiled = tf.function(self._steps, jit_compile=True, autograph=False)

    def weights(self) -> Weights:
        """The weights so far, as arrays."""
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def is_finite(self) -> bool:
        """Whether no gradient has overflowed."""
        return all(np.isfinite(variable.numpy()).all() for variable in self.accumulators.values())

    def epoch(self, examples: np.ndarray) -> list[float]:
        """One pass, in order; the first rows fill the last batch. Returns the mean loss terms."""
        steps = -(-len(examples) // self._rows)
        per_call = min(steps, max(ROWS_PER_CALL // self._rows, 1))
        sums = np.zeros(len(Terms._fields))
        for call in blocks(steps, per_call):
            # Every call has one shape, so the loop is compiled once.
            rows = np.arange(per_call * self._rows) + call.start * self._rows
            batches = examples.take(rows, axis=0, mode="wrap").reshape(per_call, self._rows, -1)
            sums += self._compiled(batches, tf.constant(call.stop - call.start)).numpy()
        return list(sums / steps)

    def _steps(self, batches: Tensor, steps: Tensor) -> Tensor:
        return tf.while_loop(
            lambda step, _: step < steps,
            lambda step, sums: (step + 1, sums + self._step(batches[step])),
            (0, tf.zeros(len(Terms._fields))),
        )[1]

    def _step(self, batch: Tensor) -> Tensor:
        gathered = gather(self.variables, batch)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(gathered)
            terms = self._loss(batch, gathered)
            total = self._rows * terms.total
        gradients = tape.gradient(total, gathered, unconnected_gradients="zero")
        for name, gradient in gradients.items():
            self._update(name, ids_of(name, batch), gradient + self._l2(name) * gathered[name])
        return tf.stack(terms)

    def _update(self, name: str, ids: Tensor | None, gradient: Tensor) -> None:
        variable = self.variables[name]
        accumulator = self.accumulators[name]
        width = variable.shape[1]
        gradient = tf.reshape(gradient, [-1, width])
        # XLA runs a product with a vector faster than the same reduction.
        squares = tf.linalg.matvec(gradient * gradient, tf.fill([width], 1 / width))
        if ids is None:
            scale = SHARED_RATE * self._rate * tf.math.rsqrt(accumulator.assign_add(squares))
            variable.assign_sub(gradient * scale[:, None])
        else:
            ids = tf.reshape(ids, [-1, 1])
            accumulator.scatter_nd_add(ids, squares)
            scale = -self._rate * tf.math.rsqrt(tf.gather(accumulator, ids))
            variable.scatter_nd_add(ids, gradient * scale)


class AdamTrainer(Trainer):
    """Adam on every weight at every step, as most published code has it.

    L2 is on the batch's own embeddings, and t negatives count as one.
    """

    def __init__(self, weights: Weights, loss: Loss, **settings: Any) -> None:
        super().__init__(weights, loss, **settings)
        self.moments = {name: tf.Variable(np.zeros_like(w)) for name, w in weights.items()}
        self.accumulators = {name: tf.Variable(np.zeros_like(w)) for name, w in weights.items()}
        self._count = tf.Variable(0.0)
        self._rate_left = tf.Variable(1.0)  # the share of the learning rate that is in force

    def _step(self, batch: Tensor) -> Tensor:
        terms, gradients = self._gradients(batch, self.variables)
        self._apply(batch, gradients)
        return terms

    def _gradients(
        self, batch: Tensor, weights: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            terms = self._loss(batch, gather(weights, batch))
        gradients = tape.gradient(terms.total, weights, unconnected_gradients="zero")
        return tf.stack(terms), {name: tf.convert_to_tensor(g) for name, g in gradients.items()}

    def _apply(self, batch: Tensor, gradients: dict[str, Tensor]) -> None:
        count = self._count.assign_add(1)
        rate = self._rate * tf.sqrt(1 - SECOND_MOMENT**count) / (1 - FIRST_MOMENT**count)
        rate *= self._rate_left
        for name, variable in self.variables.items():
            uses = 1.0
            moment = self.moments[name]
            square = self.accumulators[name]
            if (ids := ids_of(name, batch)) is not None:
                negatives = ids.shape[1] - 1
                shares = tf.ones(ids.shape) * ([1.0] + [1 / max(negatives, 1)] * negatives)
                uses = tf.math.unsorted_segment_sum(shares, ids, variable.shape[0])[:, None]
            gradient = gradients[name] + self._l2(name) / self._rows * uses * variable
            moment.assign_add((1 - FIRST_MOMENT) * (gradient - moment))
            square.assign_add((1 - SECOND_MOMENT) * (gradient * gradient - square))
            variable.assign_sub(rate * moment / (tf.sqrt(square) + 1e-10))
