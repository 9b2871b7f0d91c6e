"""The interface of a re-ranker, and the steps that several of them share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from popbias_pipeline.core.blocks import blocks
from popbias_pipeline.core.spec import Part, Share, WholeShare
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists, top_columns
from popbias_pipeline.data.popularity import GROUPS
from popbias_pipeline.models import Scorer
from popbias_pipeline.rerankers.new_items import promoted, quota_prices

USERS_PER_BLOCK = 1024
USUAL_K = 10


class Reranker(Part):
    """A way to make fairer lists from scored candidates."""

    candidates: int = Field(30, ge=1, le=10_000)  # from each band of popularity
    k: int | None = Field(None, ge=1)  # unless set, the length of the lists that are served
    new_items: Share = 0  # the least share of all users' first k places that new items get
    reorder: bool = False  # whether the k that are chosen are shown in the model's own order
    # Where customers buy again, the least share of a list's first k places that its user never
    # bought. Unless set, it is what each user's original list has.
    discoveries: WholeShare | None = None
    uses_history: ClassVar[bool] = True  # whether `choose` looks at the user's own items

    @property
    def rescores(self) -> bool:
        """Whether, given a model, it treats the scores of the whole catalog, not candidates."""
        return False

    @property
    def has_prices(self) -> bool:
        """Whether it learns prices from all users' candidates."""
        return type(self).prices is not Reranker.prices or self.new_items > 0

    @property
    def shapes_first_k(self) -> bool:
        """Whether it has steps, after `choose`, that must know the length of the lists."""
        return self.reorder or self.new_items > 0 or bool(self.discoveries)

    @property
    def needs_later_rows(self) -> bool:
        """Whether it has yet to learn from a fold."""
        return False

    def calibrated(self, candidates: Lists | None, fold: Fold | None, are_chances: bool) -> Self:
        """For one that `needs_later_rows`: with what a fold's candidates teach, if there is one."""
        return self

    def keeps_discoveries(self, history: Dataset) -> bool:
        """Whether it reserves places for items that the user never bought."""
        return history.repeatable and self.discoveries != 0

    def discovery_slots(self, original: Lists, history: Dataset) -> np.ndarray:
        """How many of each user's first k places are reserved so."""
        k = self.k or USUAL_K
        if not self.keeps_discoveries(history):
            return np.zeros(len(original.users), int)
        if self.discoveries is not None:
            return np.full(len(original.users), math.ceil(round(self.discoveries * k, 9)))
        top = original.first(k)
        return np.add.reduce((top.scores > -np.inf) & ~history.are_reorders(top), axis=1)

    def rescorer(self, scorer: Scorer, history: Dataset) -> Scorer:
        """For one that `rescores`: the treated scores of the whole catalog."""
        return scorer

    def for_length(self, k: int) -> Self:
        """With `k` filled in, unless it is set."""
        return self.model_copy(update={"k": self.k or k})

    def prices(self, candidates: Lists, history: Dataset) -> np.ndarray:
        """One number an item, learnt from all users' candidates and stored with the run."""
        return np.zeros(history.n_items, np.float32)

    def prices_against(self, original: Lists, candidates: Lists, history: Dataset) -> np.ndarray:
        """The same, for a re-ranker whose prices also depend on the lists as they were."""
        return self.prices(candidates, history)

    @abstractmethod
    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """At most k candidates for each user, who is treated apart from all others."""

    def with_spare_discoveries(
        self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int
    ) -> Lists:
        """What `choose` gives, and after it at least the k discoveries that it likes best."""
        top = self._checked_choice(candidates, history, prices, k)
        discoveries = candidates.where(~history.are_reorders(candidates))
        return top.followed_by(self._checked_choice(discoveries, history, prices, 2 * k))

    def fit(self, candidates: Lists, history: Dataset, original: Lists | None = None) -> np.ndarray:
        """The prices, with those that give new items their share of all users' lists.

        `original` has the same users' lists as they were, if that is not the candidates' order.
        """
        eligible = self.eligible(candidates, history)
        with self.blamed():
            prices = self.prices_against(original or candidates, eligible, history)
            prices = np.reshape(prices, history.n_items)
        if not self.new_items:
            return prices
        plain = self.model_copy(update={"new_items": 0, "reorder": False})
        prices = np.where(history.popularity > 0, prices, 0)
        chosen = plain.rerank(candidates, history, prices, self.k or USUAL_K, original)
        return prices + quota_prices(candidates, chosen, history, self.new_items)

    def eligible(self, candidates: Lists, history: Dataset) -> Lists:
        """The candidates that it may list. A list of discoveries alone is never filled up."""
        if self.discoveries == 1:
            return candidates.where(~history.are_reorders(candidates))
        return candidates

    def rerank(
        self,
        candidates: Lists,
        history: Dataset,
        prices: np.ndarray,
        k: int,
        original: Lists | None = None,
    ) -> Lists:
        """`choose` and the steps after it, over all users, a block of them at a time."""
        slots = self.discovery_slots(original or candidates, history)
        users = len(candidates.users)
        if users <= USERS_PER_BLOCK:
            return self._of_block(candidates, history, prices, k, slots)
        parts = [
            self._of_block(candidates.block(block), history, prices, k, slots[block])
            for block in blocks(users, USERS_PER_BLOCK)
        ]
        return Lists.joined(parts)

    def _of_block(
        self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int, slots: np.ndarray
    ) -> Lists:
        candidates = self.eligible(candidates, history)
        has_slots = self.keeps_discoveries(history)
        if not (self.shapes_first_k or has_slots):
            return self._checked_choice(candidates, history, prices, k)
        first = self.k or USUAL_K
        own_prices = np.where(history.popularity > 0, prices, 0) if self.new_items else prices
        if has_slots:
            preferred = self.with_spare_discoveries(candidates, history, own_prices, first)
            top = _with_discoveries(preferred, history, slots, first)
        else:
            top = self._checked_choice(candidates, history, own_prices, first)
        if self.new_items:
            top = promoted(candidates, top, history, prices, self.new_items)
        if self.reorder:
            top = top._replace(scores=candidates.scores_of(top).astype(np.float32)).by_score()
        if k <= first:
            return top.first(k)
        return top.followed_by(self._checked_choice(candidates, history, own_prices, k))

    def _checked_choice(
        self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int
    ) -> Lists:
        with self.blamed():
            chosen = self.choose(candidates, history, prices, min(k, candidates.items.shape[1]))
            if not isinstance(chosen, Lists):
                raise TypeError("choose must return lists, as best_by does")
        return chosen


def _with_discoveries(preferred: Lists, history: Dataset, slots: np.ndarray, k: int) -> Lists:
    """Each user's first discoveries for their `slots`, and the first of the rest up to k."""
    is_discovery = (preferred.scores > -np.inf) & ~history.are_reorders(preferred)
    is_reserved = is_discovery & (is_discovery.cumsum(axis=1) <= slots[:, None])
    columns = (~is_reserved).argsort(axis=1, kind="stable")[:, :k]
    columns.sort(axis=1)
    return preferred.pick(columns)


def unit_scaled(scores: np.ndarray) -> np.ndarray:
    """Each user's scores scaled to [0, 1]; the filler of a short list becomes 0."""
    real = scores > -np.inf
    low = scores.min(axis=1, where=real, initial=np.inf, keepdims=True)
    shifted = np.subtract(scores, low, where=real, out=np.zeros(scores.shape))
    span = shifted.max(axis=1, keepdims=True)
    return shifted / np.where(span > 0, span, 1)


def best_by(candidates: Lists, scores: np.ndarray, k: int) -> Lists:
    """The top k under new scores."""
    scores = np.where(candidates.scores > -np.inf, scores, -np.inf).astype(np.float32)
    return Lists(candidates.users, candidates.items, scores).pick(top_columns(scores, k))


def greedy(
    candidates: Lists,
    history: Dataset,
    k: int,
    weight: float,
    bonus: Callable[[np.ndarray], np.ndarray],
) -> Lists:
    """Fill each place with the best `(1 - weight) * score + weight * bonus of the item's group`.

    `bonus` maps the lists' counts by group so far, (users, 3), to a bonus of the same shape.
    The result's scores count down from k, since the values of different places do not compare.
    """
    relevance = (1 - weight) * unit_scaled(candidates.scores)
    relevance[candidates.scores == -np.inf] = -np.inf
    groups = history.groups[candidates.items]
    if candidates.items.shape[1] > len(GROUPS) * k:
        columns = _best_of_each_group(candidates, groups, k)
        candidates = candidates.pick(columns)
        relevance = np.take_along_axis(relevance, columns, axis=1)
        groups = np.take_along_axis(groups, columns, axis=1)
    rows = np.arange(len(groups))
    counts = np.zeros((len(rows), len(GROUPS)))
    items = np.empty((len(rows), k), np.int32)
    scores = np.empty((len(rows), k), np.float32)
    for place in range(k):
        best = np.argmax(relevance + weight * np.take_along_axis(bonus(counts), groups, 1), axis=1)
        items[:, place] = candidates.items[rows, best]
        scores[:, place] = np.where(relevance[rows, best] > -np.inf, k - place, -np.inf)
        relevance[rows, best] = -np.inf
        counts[rows, groups[rows, best]] += 1
    return Lists(candidates.users, items, scores)


def _best_of_each_group(candidates: Lists, groups: np.ndarray, k: int) -> np.ndarray:
    """Columns, in order, that hold each group's first k: no other candidate can win a place."""
    is_among = np.zeros(groups.shape, bool)
    for group in range(len(GROUPS)):
        is_member = (groups == group) & (candidates.scores > -np.inf)
        is_among |= is_member & (is_member.cumsum(axis=1, dtype=np.int32) <= k)
    return np.argsort(~is_among, axis=1, kind="stable")[:, : len(GROUPS) * k]
