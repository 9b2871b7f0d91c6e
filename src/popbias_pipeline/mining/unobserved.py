"""Direct access to the items that a user has not seen."""

import numpy as np

from popbias_pipeline.data.history import History


class Unobserved:
    """Each user's unobserved items laid along a line, the most popular first.

    An item takes one place on the line, or as many as its integer weight. Drawing a place draws
    an unobserved item with no rejection, so sampling ends however much a user has seen.
    """

    def __init__(self, history: History, weights: np.ndarray | None = None) -> None:
        widths = np.ones(history.n_items, np.int64) if weights is None else weights
        self._weighted = weights is not None
        self._starts = history.starts
        self._ends = np.cumsum(widths)
        self._stride = self._ends[-1] + 1
        self._taken = np.concatenate([[0], np.cumsum(widths[history.items])])
        self._taken_before = self._taken[history.starts]
        self.length = self._ends[-1] - np.diff(self._taken_before)
        # Where each observed item was cut out of its user's line; all lines follow one another.
        closed_up = self._taken[:-1] - self._taken_before[history.users]
        self._cuts = history.users * self._stride + (self._ends - widths)[history.items] - closed_up

    def item_at(self, users: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The item at each place. Fastest for a narrow range of users."""
        first, last = self._starts[users.min()], self._starts[users.max() + 1]
        cuts = np.searchsorted(self._cuts[first:last], users * self._stride + places, side="right")
        position = places + self._taken[first:][cuts] - self._taken_before[users]
        return np.searchsorted(self._ends, position, side="right") if self._weighted else position

    def draw(
        self, users: np.ndarray, low: np.ndarray | int, high: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One item for each entry of `high`, from the places `low` to `high - 1`."""
        return self.item_at(users, low + (rng.random(high.shape) * (high - low)).astype(np.int64))
