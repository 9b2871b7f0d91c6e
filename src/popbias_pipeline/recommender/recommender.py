"""A fitted cell, ready to serve. It needs no TensorFlow."""

import functools
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import Indexer, lookup
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.folders import Files, publish
from popbias_pipeline.io.values import as_texts
from popbias_pipeline.models import Scorer, Weights
from popbias_pipeline.recommender import saving

log = logging.getLogger(__name__)

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


@dataclass(repr=False, eq=False)
class Recommender:
    """A fitted source of candidates and a fitted re-ranker.

    `prices` has the re-ranker's price of each item, which was learnt for lists of `k`.
    """

    cell: Cell
    dataset: Dataset
    weights: Weights
    prices: np.ndarray
    k: int = 10

    @classmethod
    def fit(cls, cell: Cell, dataset: Dataset, k: int = 10, seed: int = 0) -> Self:
        """Run the stages of a cell that has nothing left to choose, as the DAG's nodes do."""
        weights = cell.learn(dataset, seed)
        prices = np.zeros(dataset.n_items, np.float32)
        if cell.reranker and cell.reranker.has_prices:
            prices = cell.prices(cell.rank(dataset, weights, k), dataset, k)
        return cls(cell, dataset, weights, prices, k)

    def lists(self, k: int, users: np.ndarray | None = None) -> Lists:
        """The top k of the users with these indices, or of all, as arrays."""
        return self._treated(self._scorer, self.dataset, k, users)

    def recommend(self, users: Iterable[Any] | None = None, k: int = 10) -> pd.DataFrame:
        """The top k of the named users, or of all: `user_id`, `item_id`, `rank` and `score`.

        A user whom training never saw gets the most popular items, with `fallback` true.
        """
        k = checked_length(k)
        ids = self.dataset.user_ids
        indices = np.arange(len(ids))
        if users is not None:
            ids = pd.Index(list(dict.fromkeys(filter(None, as_texts(users)))), dtype="str")
            indices = self._users.of(ids)
        with _thread_pools().limit(limits=1):  # as in a run, so that sums round alike
            lists = self.lists(k, indices[indices >= 0])
        rows = lists.frame(self.dataset.user_ids, self.dataset.item_ids).assign(fallback=False)
        if (indices >= 0).all():
            return rows
        new_users = pd.DataFrame({"user_id": ids[indices < 0]})
        general = new_users.merge(self._most_popular(k), how="cross").assign(fallback=True)
        rows = pd.concat([rows, general])
        order = np.argsort(lookup(rows["user_id"], ids), kind="stable")
        return rows.take(order).reset_index(drop=True)

    def recommend_for(self, items: Iterable[Any], k: int = 10) -> pd.DataFrame:
        """The top k for a history that training never saw, given oldest first.

        Unknown items are skipped, and counted in `attrs["unknown_items"]`. With no known item, the
        list is the most popular items, and has no scores.
        """
        k = checked_length(k)
        model = self.cell.model.for_catalog(self.dataset.n_items)
        if not model.serves_baskets:
            raise UserError(
                f"The {model.kind} model knows only the users that it trained on, so it cannot "
                "serve a basket. Use a cell with an item-to-item model, such as recommended."
            )
        indices = self.dataset.catalog.indexer.of(self._distinct(as_texts(items)))
        known = indices[indices >= 0]
        if unknown := len(indices) - len(known):
            log.warning("Skipped %d of %d items, which training never saw", unknown, len(indices))
        if len(known):
            basket = self.dataset.of_basket(known)
            lists = self._treated(self.cell.scorer(basket, self.weights), basket, k)
            found = lists.only_frame(self.dataset.catalog.id_array)
        else:
            found = self._most_popular(k)
        found.attrs["unknown_items"] = unknown
        return found

    def files(self) -> Files:
        """What `save` writes, by name."""
        return saving.as_files(self._fitted)

    def save(self, folder: Path | str) -> None:
        """Write a folder that `open_recommender` opens. An earlier one there is replaced whole."""
        publish(Path(folder).expanduser(), {"recommender": self.files(), "repair": {}})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a saved folder, of this release or an earlier one."""
        return cls(*saving.load(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle leaves out what serving has cached, since a scorer may be a closure."""
        return type(self), tuple(self._fitted)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.cell.label}>"

    @property
    def _fitted(self) -> saving.Fitted:
        return saving.Fitted(self.cell, self.dataset, self.weights, self.prices, self.k)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.cell.scorer(self.dataset, self.weights)

    @cached_property
    def _users(self) -> Indexer:
        return Indexer(self.dataset.user_ids)

    def _distinct(self, ids: list[str]) -> Iterable[str]:
        """As in training, an item stands where it came last if repeats count, and else first."""
        if self.dataset.repeatable:
            return reversed(dict.fromkeys(reversed(ids)))
        return dict.fromkeys(ids)

    def _treated(
        self, scorer: Scorer, dataset: Dataset, k: int, users: np.ndarray | None = None
    ) -> Lists:
        candidates = self.cell.rank_by(scorer, dataset, k, users)
        return self.cell.rerank(candidates, dataset, self.prices, k)

    def _most_popular(self, k: int) -> pd.DataFrame:
        top = pd.DataFrame({"item_id": self.dataset.item_ids[:k]})
        return top.assign(rank=np.arange(1, len(top) + 1, dtype=np.int32), score=np.float32("nan"))
