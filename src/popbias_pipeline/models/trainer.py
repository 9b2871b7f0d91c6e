"""The training loop of every sampled model: thousands of sparse steps in one XLA call."""

from collections.abc import Callable

import numpy as np

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.models.base import Weights
from popbias_pipeline.objectives import Batch, Terms

ROWS_PER_CALL = 2**17
INITIAL_ACCUMULATOR = 0.01
SHARED_RATE = 0.2  # shared weights move at every step, so they take smaller ones


class Trainer:
    """Row-wise Adagrad on the rows that a batch touches, so a step's cost ignores the catalog.

    A step minimises `rows * loss + l2 / 2 * |w|^2`, where w is each gathered row and the shared
    weights. An id that repeats in a batch adds up its gradients, as in plain autodiff; its
    accumulator grows by the mean square of each of them.
    """

    def __init__(
        self,
        weights: Weights,
        forward: Callable[[dict[str, Tensor]], Tensor],
        loss: Callable[[Batch], Terms],
        item_values: np.ndarray,
        *,
        rows: int,
        learning_rate: float,
        l2: Callable[[str], float],
    ) -> None:
        self._forward, self._loss = forward, loss
        self._rows, self._rate, self._l2 = rows, learning_rate, l2
        self._item_values = tf.Variable(item_values.astype(np.float32))
        self.variables = {name: tf.Variable(value) for name, value in weights.items()}
        self.accumulators = {
            name: tf.Variable(tf.fill([len(value)], INITIAL_ACCUMULATOR))
            for name, value in weights.items()
        }
        self._compiled = tf.function(self._steps, jit_compile=True, autograph=False)

    def weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def is_finite(self) -> bool:
        return all(np.isfinite(variable.numpy()).all() for variable in self.accumulators.values())

    def epoch(self, examples: np.ndarray) -> list[float]:
        """One pass, in order; the first rows fill the last batch. Returns the mean loss terms."""
        steps = -(-len(examples) // self._rows)
        per_call = min(steps, ROWS_PER_CALL // self._rows)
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
        sides = {"user": batch[:, :1], "item": batch[:, 1:]}
        ids = {name: sides.get(name.partition("_")[0]) for name in self.variables}
        gathered = {
            name: variable.read_value() if ids[name] is None else tf.gather(variable, ids[name])
            for name, variable in self.variables.items()
        }
        values = tf.gather(self._item_values, sides["item"])
        sizes = [1, batch.shape[1] - 2]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(gathered)
            scores = self._forward(gathered)
            terms = self._loss(Batch(*tf.split(scores, sizes, 1), *tf.split(values, sizes, 1)))
            total = self._rows * terms.total
        for name, gradient in tape.gradient(total, gathered).items():
            self._update(name, ids[name], gradient + self._l2(name) * gathered[name])
        return tf.stack(terms)

    def _update(self, name: str, ids: Tensor | None, gradient: Tensor) -> None:
        variable, accumulator = self.variables[name], self.accumulators[name]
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
