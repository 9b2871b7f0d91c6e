"""A trained cell, ready to serve. It needs no TensorFlow."""

import json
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
from popbias_pipeline.core.ids import Places, lookup
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import check_length
from popbias_pipeline.io import arrays
from popbias_pipeline.io.values import as_texts
from popbias_pipeline.models import Scorer, Weights

log = logging.getLogger(__name__)

FORMAT_VERSION = 2


@dataclass
class Recommender:
    cell: Cell
    train: pd.DataFrame
    popularity: pd.DataFrame
    weights: Weights
    prices: np.ndarray

    @cached_property
    def history(self) -> Dataset:
        return Dataset.of(self.train, self.popularity)

    @cached_property
    def _scorer(self) -> Scorer:
        return self.cell.scorer(self.history, self.weights)

    @cached_property
    def _users(self) -> Places:
        return Places(self.history.user_ids)

    @cached_property
    def _items(self) -> Places:
        return Places(self.history.item_ids)

    @cached_property
    def _item_ids(self) -> np.ndarray:
        return self.history.item_ids.to_numpy(object)  # a few are quicker to take from these

    @cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController()

    def _lists(self, scorer: Scorer, history: Dataset, users: np.ndarray, k: int) -> Lists:
        lists = self.cell.rank_by(scorer, history, k, users)
        if self.cell.reranker and len(users):
            return self.cell.rerank(lists, history, self.prices, k)
        return lists

    def _most_popular(self, k: int) -> pd.DataFrame:
        top = self.popularity[["item_id"]].head(k)
        return top.assign(rank=np.arange(1, len(top) + 1, dtype=np.int32), score=np.float32("nan"))

    def recommend(self, users: Iterable[Any] | None = None, k: int = 10) -> pd.DataFrame:
        """The top k of the named users, or of all.

        A user whom training never saw gets the most popular items, with `fallback` true.
        """
        check_length(k)
        history, ids, known = self.history, self.history.user_ids, np.arange(self.history.n_users)
        if users is not None:
            ids = pd.Index(list(dict.fromkeys(filter(None, as_texts(users)))), dtype="str")
            known = self._users.of(ids)
        with self._blas.limit(limits=1):  # as in a run
            lists = self._lists(self._scorer, history, known[known >= 0], k)
        rows = lists.frame(history.user_ids, history.item_ids).assign(fallback=False)
        if (known >= 0).all():
            return rows
        general = pd.DataFrame({"user_id": ids[known < 0]}).merge(
            self._most_popular(k), how="cross"
        )
        rows = pd.concat([rows, general.assign(fallback=True)])
        order = np.argsort(lookup(rows["user_id"], ids), kind="stable")
        return rows.take(order).reset_index(drop=True)

    def recommend_for(self, items: Iterable[Any], k: int = 10) -> pd.DataFrame:
        """The top k for a history that training never saw, given oldest first.

        Unknown items are skipped, and counted in `attrs["unknown_items"]`. With no known item, the
        list is the most popular items, and has no scores.
        """
        check_length(k)
        model = self.cell.model.for_catalog(self.history.n_items)
        if not model.serves_baskets:
            raise UserError(
                f"The {model.kind} model knows only the users that it trained on, so it cannot "
                "serve a basket. Use a cell with an item-to-item model, such as recommended."
            )
        places = self._items.of(dict.fromkeys(as_texts(items)))
        known = places[places >= 0]
        if unknown := len(places) - len(known):
            log.warning("Skipped %d of %d items, which training never saw", unknown, len(places))
        if len(known):
            basket = self.history.of_basket(known)
            lists = self._lists(self.cell.scorer(basket, self.weights), basket, np.zeros(1, int), k)
            found = lists.only_frame(self._item_ids)
        else:
            found = self._most_popular(k)
        found.attrs["unknown_items"] = unknown
        return found

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        about = {"format_version": FORMAT_VERSION, "cell": self.cell.model_dump(mode="json")}
        (folder / "cell.json").write_text(json.dumps(about, indent=1))
        self.train.to_parquet(folder / "history.parquet")
        self.popularity.assign(price=self.prices).to_parquet(folder / "items.parquet")
        arrays.write_matrices(folder / "weights.parquet", self.weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        about = json.loads((folder / "cell.json").read_bytes())
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer release. Upgrade popbias-pipeline.")
        train, items = (
            pd.read_parquet(folder / f"{name}.parquet") for name in ("history", "items")
        )
        weights = arrays.read_matrices(folder / "weights.parquet")
        return cls(Cell.parse(about["cell"]), train, items, weights, items.pop("price").to_numpy())
