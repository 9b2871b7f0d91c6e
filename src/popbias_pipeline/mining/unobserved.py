"""Direct access to the items that a user has not seen."""

import numpy as np

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.data.dataset import Dataset

kernels = Lazy("popbias_pipeline.mining.kernels")


class Unobserved:
    """Each user's unobserved items laid along a line, the most popular first.

    An item takes one place on the line, or as many as its integer weight. Drawing a place draws
    an unobserved item with no rejection, so sampling ends however much a user has seen.
    """

    def __init__(self, history: Dataset, weights: np.ndarray | None = None) -> None:
        widths = np.ones(history.n_items, np.int64) if weights is None else weights
        self._weighted = weights is not None
        self._starts = history.starts
        self._ends = np.cumsum(widths)
        self._taken = np.concatenate([[0], np.cumsum(widths[history.items])])
        taken_before = self._taken[history.starts]
        self.length = self._ends[-1] - np.diff(taken_before)
        # Where each observed item was cut out of its user's line.
        closed_up = self._taken[:-1] - taken_before[history.users]
        self._cuts = (self._ends - widths)[history.items] - closed_up

    def item_at(self, users: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The item at each place."""
        position = places.astype(np.int64, order="C")
        owners = np.broadcast_to(users, places.shape).astype(np.int32).ravel()
        kernels.past_the_cuts(owners, position.ravel(), self._starts, self._cuts, self._taken)
        return np.searchsorted(self._ends, position, side="right") if self._weighted else position

    def draw(
        self, users: np.ndarray, low: np.ndarray | int, high: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One item for each entry of `high`, from the places `low` to `high - 1`."""
        return self.item_at(users, low + (rng.random(high.shape) * (high - low)).astype(np.int64))
