"""LightGCN (He et al., 2020)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, in_threads
from popbias_pipeline.core.lazy import Tensor, tf
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models.base import Task, Weights
from popbias_pipeline.models.pairwise import Pairwise
from popbias_pipeline.models.sampled import Start
from popbias_pipeline.models.trainer import AdamTrainer, Loss, Trainer

FEWEST_STEPS = 8  # of an epoch, however small the log
SIDES = "user", "item"
NODES_PER_BLOCK = 8192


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
    optimiser: Literal["adam"] = "adam"
    anneal: bool = False  # whether the learning rate falls in a straight line, to 0 at the end
    ranges: ClassVar = {"learning_rate": {"log": [0.005, 0.05]}, "l2": {"log": [1e-5, 3e-3]}}

    def trainer_from(self, weights: Weights, task: Task) -> Trainer:
        """Its batches are as large as the log allows."""
        rows = min(self.batch_size // task.miner.negatives, len(task.history.items) // FEWEST_STEPS)
        return GraphTrainer(self, weights, self.loss(task), task.history, max(rows, 1))


def adjacency(history: Dataset) -> sparse.csr_array:
    """Users, then items, on both axes."""
    degrees = np.diff(history.starts)[history.users] * history.popularity[history.items]
    links = history.matrix(degrees.astype(np.float32) ** -0.5)
    return sparse.block_array([[None, links], [links.T, None]], format="csr")


class GraphTrainer(AdamTrainer):
    """Propagation is linear and symmetric, so it also carries the gradients back.

    As in the authors' code, L2 is on the batch's embeddings before propagation.
    """

    def __init__(
        self, model: LightGcn, weights: Weights, loss: Loss, history: Dataset, rows: int
    ) -> None:
        super().__init__(
            weights, loss, rows=rows, learning_rate=model.learning_rate, l2=model.l2_of
        )
        self._layers = model.layers
        self._fall = 1 / model.epochs if model.anneal else 0.0
        graph = adjacency(history).astype(np.float32)
        self._graph = {
            nodes.start: graph[nodes] for nodes in blocks(graph.shape[0], NODES_PER_BLOCK)
        }
        # XLA has no sparse product, so the parts on either side of it are compiled apart.
        self._backward = tf.function(self._gradients, jit_compile=True, autograph=False)
        self._adam = tf.function(self._apply, jit_compile=True, autograph=False)

    def weights(self) -> Weights:
        """The embeddings after propagation."""
        return self._propagated(self.variables)

    def epoch(self, examples: np.ndarray) -> list[float]:
        """One pass, in order. Returns the mean loss terms."""
        terms = []
        for block in blocks(len(examples), self._rows):
            batch = examples.take(np.arange(self._rows) + block.start, axis=0, mode="wrap")
            found, gradients = self._backward(batch, self._propagated(self.variables))
            self._adam(batch, self._propagated(gradients))
            terms.append(found)
        self._rate_left.assign_sub(self._fall)
        return list(np.mean(terms, axis=0))

    def _propagated(self, tensors: dict[str, Tensor]) -> Weights:
        weights = {name: np.asarray(tensor) for name, tensor in tensors.items()}
        layer = np.concatenate([weights[side] for side in SIDES])
        total = layer.copy()
        for _ in range(self._layers):
            layer = self._next_layer(layer)
            total += layer
        total /= self._layers + 1
        return weights | dict(zip(SIDES, np.split(total, [len(weights["user"])]), strict=True))

    def _next_layer(self, layer: np.ndarray) -> np.ndarray:
        """The product with the graph, which is most of a step, on all cores."""
        product = np.empty_like(layer)

        def multiply(nodes: slice) -> None:
            product[nodes] = self._graph[nodes.start] @ layer  # SciPy frees the GIL

        in_threads(multiply, len(layer), NODES_PER_BLOCK, "block of nodes")
        return product
