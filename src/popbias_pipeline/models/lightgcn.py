"""LightGCN (He et al., 2020)."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models.base import Task, Weights
from popbias_pipeline.models.pairwise import Pairwise
from popbias_pipeline.models.sampled import Start
from popbias_pipeline.models.trainer import Loss, Trainer, gather, ids_of

FEWEST_STEPS = 8  # of an epoch, however small the log
SIDES = "user", "item"
FIRST_MOMENT = 0.9
SECOND_MOMENT = 0.999


class LightGcn(Pairwise):
    """The pair-wise model, whose embeddings are the mean of `layers + 1` steps over the graph.

    Each step multiplies by the adjacency matrix, scaled by both degrees ** -0.5. Every batch passes
    over the whole graph, so batches are large. The stored embeddings have been propagated.
    """

    kind: str = "lightgcn"
    layers: int = Field(3, ge=0, le=8)
    epochs: int = Field(30, ge=1)
    learning_rate: float = Field(0.02, gt=0)
    l2: float = Field(1e-4, ge=0)
    batch_size: int = Field(2**16, ge=1, le=2**20)
    start: Start = "normal"
    ranges: ClassVar = {"learning_rate": {"log": [0.005, 0.05]}, "l2": {"log": [1e-5, 3e-3]}}

    def trainer(self, task: Task) -> Trainer:
        """Its batches are as large as the log allows."""
        rows = min(self.batch_size // task.miner.negatives, len(task.history.items) // FEWEST_STEPS)
        return GraphTrainer(
            self, self.starting_weights(task), self.loss(task), task.history, max(rows, 1)
        )


def adjacency(history: Dataset) -> sparse.coo_array:
    """Users, then items, on both axes."""
    degrees = np.diff(history.starts)[history.users] * history.popularity[history.items]
    links = history.matrix(degrees.astype(np.float32) ** -0.5)
    return sparse.block_array([[None, links], [links.T, None]], format="csr").tocoo()


class GraphTrainer(Trainer):
    """Adam on every weight. Propagation is linear and symmetric, so it also carries gradients back.

    As in the authors' code, L2 is on the batch's embeddings before propagation.
    """

    def __init__(
        self, model: LightGcn, weights: Weights, loss: Loss, history: Dataset, rows: int
    ) -> None:
        super().__init__(
            weights, loss, rows=rows, learning_rate=model.learning_rate, l2=model.l2_of
        )
        self.moments = {name: tf.Variable(np.zeros_like(w)) for name, w in weights.items()}
        self.accumulators = {name: tf.Variable(np.zeros_like(w)) for name, w in weights.items()}
        graph = adjacency(history)
        self._layers = model.layers
        self._count = tf.Variable(0.0)
        self._graph = tf.raw_ops.SparseTensorToCSRSparseMatrix(
            indices=np.column_stack(graph.coords).astype(np.int64),
            values=graph.data,
            dense_shape=graph.shape,
        )
        # XLA has no sparse product, so the parts on either side of it are compiled apart.
        self._backward = tf.function(self._gradients, jit_compile=True, autograph=False)
        self._adam = tf.function(self._apply, jit_compile=True, autograph=False)

    def _propagated(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        total = layer = tf.concat([weights[side] for side in SIDES], 0)
        for _ in range(self._layers):
            layer = tf.raw_ops.SparseMatrixMatMul(a=self._graph, b=layer)
            total += layer
        parts = tf.split(total / (self._layers + 1), [weights[side].shape[0] for side in SIDES])
        return weights | dict(zip(SIDES, parts, strict=True))

    def weights(self) -> Weights:
        """The embeddings after propagation."""
        return {name: value.numpy() for name, value in self._propagated(self.variables).items()}

    def epoch(self, examples: np.ndarray) -> list[float]:
        """One pass, in order. Returns the mean loss terms."""
        terms = []
        for block in blocks(len(examples), self._rows):
            batch = examples.take(np.arange(self._rows) + block.start, axis=0, mode="wrap")
            found, gradients = self._backward(batch, self._propagated(self.variables))
            self._adam(batch, self._propagated(gradients))
            terms.append(found)
        return list(np.mean(terms, axis=0))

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
        for name, variable in self.variables.items():
            uses = 1.0
            moment = self.moments[name]
            square = self.accumulators[name]
            if (ids := ids_of(name, batch)) is not None:  # t negatives count as one
                shares = tf.ones(ids.shape) * (
                    [1.0] + [1 / max(ids.shape[1] - 1, 1)] * (ids.shape[1] - 1)
                )
                uses = tf.math.unsorted_segment_sum(shares, ids, variable.shape[0])[:, None]
            gradient = gradients[name] + self._l2(name) / self._rows * uses * variable
            moment.assign_add((1 - FIRST_MOMENT) * (gradient - moment))
            square.assign_add((1 - SECOND_MOMENT) * (gradient * gradient - square))
            variable.assign_sub(rate * moment / (tf.sqrt(square) + 1e-10))
