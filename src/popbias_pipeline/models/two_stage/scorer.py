"""Users' candidates with their signals, and the chances that the trees give them."""

import threading
from functools import cached_property

import numpy as np
from scipy.special import expit

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.data.cut import DAY
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.models.base import Weights
from popbias_pipeline.models.sparse import band_columns, ranking_kernels
from popbias_pipeline.models.two_stage import signals
from popbias_pipeline.models.two_stage.signals import PICKS, SIGNALS, VIEWS
from popbias_pipeline.models.two_stage.trees import log_odds

kernels = Lazy("popbias_pipeline.models.two_stage.signal_kernels")

USERS_PER_BLOCK = 64
FILLER = 1e-12  # the score of an item that is no candidate, times its relative popularity
SOURCE_OF_VIEW = np.array([view.source for view in VIEWS.values()])
PICK_TABLE = np.array([(list(VIEWS).index(pick.view), *pick[1:]) for pick in PICKS], np.int64)

_of_thread = threading.local()


def _scratch(n_items: int) -> tuple[np.ndarray, ...]:
    """The kernels' `Scratch`, and then their `ages`.

    Each thread keeps its own: for a large catalog, new arrays would be most of a request.
    """
    arrays = getattr(_of_thread, "arrays", None)
    if arrays is None or len(arrays[1]) != n_items:
        arrays = _of_thread.arrays = (
            np.zeros((len(VIEWS), n_items), np.float32),
            np.full(n_items, kernels.NO_SLOT, np.int32),
            np.zeros(n_items + 1, np.int32),
            np.zeros(n_items, np.int8),
            np.full(n_items, -1, np.int32),
        )
    return arrays


class ChanceScorer:
    """It needs only the weights and the users' own rows, and so serves a basket too."""

    def __init__(self, weights: Weights, history: Dataset) -> None:
        if "view_weights" not in weights:
            raise UserError("This two_stage model was fitted on other signals. Fit it again.")
        self.weights = weights
        self.history = history

    def describe(
        self, users: np.ndarray, given: Lists | None = None, adds_ours: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Candidates, a row a user; which places are filled; and the signals of those places.

        Any `given` candidates come first, in their places.
        """
        weights = self.weights
        sources = weights["sources"]
        width = 0 if given is None else given.items.shape[1]
        found = np.zeros(
            (len(users), width + (signals.MOST_CANDIDATES if adds_ours else 0)), np.int32
        )
        sizes = np.zeros(len(users), np.int64)
        if given is not None:
            found[:, :width] = given.items
            sizes += (given.scores > -np.inf).sum(axis=1)
        rows = np.empty((found.size, len(SIGNALS)), np.float32)
        views = SOURCE_OF_VIEW, weights["view_weights"]
        by_items = weights["item_signals"], weights["item_vectors"], weights["rarity"][0]
        in_demand = weights["in_demand"][0].astype(np.int32)
        rules = PICK_TABLE, in_demand, not self.history.repeatable, adds_ours
        scores, slots, reached, state, ages = _scratch(sources.shape[1])
        scratch = scores, slots, reached, state
        unavailable = self.history.request.unavailable
        unavailable = unavailable[unavailable < sources.shape[1]]
        matrix = sources.indptr, sources.indices, sources.data
        state[unavailable] = kernels.UNAVAILABLE
        try:
            arguments = self._histories, matrix, views, by_items, rules, scratch, ages
            end = kernels.candidates_and_signals(
                users.astype(np.int64), *arguments, found, sizes, rows
            )
        finally:
            state[unavailable] = 0
        return found, np.arange(found.shape[1]) < sizes[:, None], rows[:end]

    def log_odds(
        self, users: np.ndarray, given: Lists | None = None, adds_ours: bool = True
    ) -> Lists:
        """The same candidates in the same places, with the log odds of a hit as their scores."""
        parts = []
        for block in blocks(len(users), USERS_PER_BLOCK) or [slice(0)]:
            own = None if given is None else given.block(block)
            found, is_filled, rows = self.describe(users[block], own, adds_ours)
            scores = np.full(found.shape, -np.inf, np.float32)
            scores[is_filled] = log_odds(self.weights, rows)
            parts.append(Lists(users[block], found, scores))
        return Lists.joined(parts)

    def __call__(self, users: np.ndarray) -> np.ndarray:
        """These users' scores of every item. Those that are no candidates follow by popularity."""
        scores = np.tile(FILLER * self.history.catalog.relative_popularity, (len(users), 1))
        _, items, odds = self.log_odds(users)
        rows, columns = np.nonzero(odds > -np.inf)
        scores[rows, items[rows, columns]] = expit(odds[rows, columns])
        return scores

    def best(self, users: np.ndarray, edges: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best k candidates of each band, filled up by popularity if they may be too few."""
        _, items, odds = self.log_odds(users)
        lists = Lists(users, items, np.where(odds > -np.inf, expit(odds), odds))
        if k > signals.FEWEST:
            lists = self._filled(lists, k)
        return ranking_kernels.best_of_candidates(*lists[1:], edges, band_columns(edges, k))

    def _filled(self, lists: Lists, k: int) -> Lists:
        history = self.history
        excluded = history.excluded
        items = np.zeros((len(lists.users), k), np.int32)
        scores = np.full(items.shape, -np.inf, np.float32)
        for row, user in enumerate(lists.users):
            listed = lists.block(slice(row, row + 1)).shown
            own = excluded.items[excluded.starts[user] : excluded.starts[user + 1]]
            taken = np.concatenate([listed, own, history.request.unavailable])
            first = np.arange(min(k + len(taken), history.n_items))
            free = np.setdiff1d(first, taken)[: max(k - len(listed), 0)]
            items[row, : len(free)] = free
            scores[row, : len(free)] = FILLER * history.catalog.relative_popularity[free]
        return Lists(
            lists.users, np.hstack([lists.items, items]), np.hstack([lists.scores, scores])
        )

    @cached_property
    def _histories(self) -> tuple[np.ndarray, ...]:
        history = self.history
        now = _times_of_asking(history)[history.users]
        times = np.array([history.first_times, history.last_times])
        days = np.maximum((now - times) / DAY, 0).astype(np.float32)
        days[np.isnan(days)] = kernels.UNKNOWN
        counts = history.counts.astype(np.float32)
        return history.starts, history.items, history.age, counts, days[0], days[1]


def _times_of_asking(history: Dataset) -> np.ndarray:
    """Each user's present, which is NaN where the model may not read the clock."""
    clock = history.cut.clock
    if clock is None:
        return np.full(history.n_users, np.nan)
    times = np.full(history.n_users, history.request.time or clock, float)
    np.fmax.at(times, history.users, history.last_times)
    return times
