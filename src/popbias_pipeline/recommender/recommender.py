"""A fitted cell, ready to serve. It needs no TensorFlow."""

import functools
import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import Indexer, lookup
from popbias_pipeline.core.overrides import nested
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.formats.folders import publish
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import as_texts
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.models import Scorer
from popbias_pipeline.models.two_stage.model import with_catalog
from popbias_pipeline.models.two_stage.text import has_content
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.recommender.requests import Occasion, basket_of, with_request
from popbias_pipeline.recommender.saving import Fitted

log = logging.getLogger(__name__)

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


class Recommender(Fitted):
    """A fitted source of candidates and a fitted re-ranker."""

    @classmethod
    def fit(
        cls, cell: Cell, dataset: Dataset, k: int = 10, seed: int = 0, schema: Schema | None = None
    ) -> Self:
        """Run the stages of a cell that has nothing left to choose, as the DAG's nodes do."""
        weights = cell.learn(dataset, seed)
        prices = np.zeros(dataset.n_items, np.float32)
        if cell.reranker and cell.reranker.has_prices:
            prices = cell.prices(cell.rank(dataset, weights, k), dataset, k)
        return cls(cell, dataset.training, weights, prices, k, schema=schema or Schema())

    def lists(self, k: int, users: np.ndarray | None = None) -> Lists:
        """The top k of the users with these indices, or of all, as arrays."""
        return self._treated(self._scorer, self.dataset, k, users)

    def recommend(
        self,
        users: Iterable[Any] | None = None,
        k: int = 10,
        *,
        exclude: Any = None,
        shown: Any = None,
    ) -> pd.DataFrame:
        """The top k of the named users, or of all: `user_id`, `item_id`, `rank` and `score`.

        A user whom training never saw gets the most popular items, with `fallback` true.

        Args:
            users: Their ids. By default, all that it trained on.
            k: The length of a list.
            exclude: The ids, or a table of ids, that no list may have.
            shown: A table of user, item and any rank, of what was passed over.
        """
        k = checked_length(k)
        dataset = with_request(self.dataset, Occasion(exclude, shown))
        ids = dataset.user_ids
        indices = np.arange(len(ids))
        if users is not None:
            ids = pd.Index(list(dict.fromkeys(filter(None, as_texts(users)))), dtype="str")
            indices = self._users.of(ids)
        scorer = (
            self._scorer if dataset is self.dataset else self.cell.scorer(dataset, self.weights)
        )
        with _thread_pools().limit(limits=1):  # as in a run, so that sums round alike
            lists = self._treated(scorer, dataset, k, indices[indices >= 0])
        rows = lists.frame(dataset.user_ids, dataset.item_ids).assign(fallback=False)
        if (indices >= 0).all():
            return rows
        new_users = pd.DataFrame({"user_id": ids[indices < 0]})
        general = new_users.merge(_most_popular(dataset, k), how="cross").assign(fallback=True)
        rows = pd.concat([rows, general])
        order = np.argsort(lookup(rows["user_id"], ids), kind="stable")
        return rows.take(order).reset_index(drop=True)

    def recommend_for(
        self,
        items: Iterable[Any],
        k: int = 10,
        *,
        exclude: Any = None,
        shown: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """The top k for a fresh history: item ids, oldest first, or a user's rows.

        Unknown items are skipped, and counted in `attrs["unknown_items"]`. With no known item, the
        list is the most popular items, and has no scores.

        Args:
            items: The history.
            k: The length of a list.
            exclude: The ids, or a table of ids, that no list may have.
            shown: The items that this user passed over, once for each time.
            time: That of the request, where it is later than both training and the history.
        """
        found, unknown = self.basket_list(items, k, Occasion(exclude, shown, time))
        found.attrs["unknown_items"] = unknown
        return found

    def basket_list(self, items: Any, k: int, occasion: Occasion) -> tuple[pd.DataFrame, int]:
        """The list of `recommend_for`, and the number of unknown items that it skipped."""
        k = checked_length(k)
        model = self.cell.model.for_catalog(self.dataset.n_items)
        if not model.serves_baskets:
            raise UserError(
                f"The {model.kind} model knows only the users that it trained on, so it cannot "
                "serve a basket. Use a cell with an item-to-item model, such as recommended."
            )
        history = self.history_reader.read(items)
        basket = basket_of(history, self.dataset.catalog.indexer.of(history.ids))
        if unknown := len(history.ids) - len(basket.items):
            log.warning(
                "Skipped %d of %d items, which training never saw", unknown, len(history.ids)
            )
        dataset = with_request(self.dataset.of_basket(basket), occasion)
        if not len(basket.items):
            return _most_popular(dataset, k), unknown
        lists = self._treated(self.cell.scorer(dataset, self.weights), dataset, k)
        return lists.only_frame(dataset.catalog.id_array), unknown

    def add_items(
        self, items: pd.DataFrame | Path | str, settings: Mapping[str, Any] | None = None
    ) -> Self:
        """A copy that can also recommend the new ones among these items. Nothing is trained again.

        Args:
            items: A table that is read as a file of items is.
            settings: How to read it, by keys such as `data.columns.text`.
        """
        catalog = self.dataset.catalog
        if not (self.cell.model.scores_new_items and has_content(catalog)):
            raise UserError(
                "Items can be added only to a two-stage model, or a re-scoring repair, that was "
                "fitted with the items' text or vectors. See data.items."
            )
        data = DataSettings.parse(nested(settings or {}).get("data", {}) | {"items": "the items"})
        added, _ = read_items(data, NO_ROWS["item_id"], source_of(items, "the items"))
        content = "vector" if "vector" in catalog.table else "text"
        if content not in added:
            raise UserError(
                f"These items need a {content}, as the others have. Set data.columns.text."
            )
        added = added[lookup(added["item_id"], catalog.ids) < 0].drop(
            columns="released", errors="ignore"
        )
        table = pd.concat([catalog.table, added]).drop_duplicates("item_id", keep="last")
        wider = replace(catalog, table=table.reset_index(drop=True)).with_new_items
        weights = with_catalog(self.weights, wider)
        return replace(self, dataset=replace(self.dataset, catalog=wider), weights=weights)

    def save(self, folder: Path | str) -> None:
        """Write a folder that `open_recommender` opens. An earlier one there is replaced whole.

        Args:
            folder: The folder to write.
        """
        publish(Path(folder).expanduser(), {"recommender": self.files(), "repair": {}})

    @cached_property
    def _scorer(self) -> Scorer:
        return self.cell.scorer(self.dataset, self.weights)

    @cached_property
    def _users(self) -> Indexer:
        return Indexer(self.dataset.user_ids)

    def _treated(
        self, scorer: Scorer, dataset: Dataset, k: int, users: np.ndarray | None = None
    ) -> Lists:
        candidates = self.cell.rank_by(scorer, dataset, k, users)
        return self.cell.rerank(candidates, dataset, self.prices, k)


def _most_popular(dataset: Dataset, k: int) -> pd.DataFrame:
    first = np.arange(min(k + len(dataset.request.unavailable), dataset.n_items))
    top = pd.DataFrame(
        {"item_id": dataset.item_ids[np.setdiff1d(first, dataset.request.unavailable)[:k]]}
    )
    return top.assign(rank=np.arange(1, len(top) + 1, dtype=np.int32), score=np.float32("nan"))
