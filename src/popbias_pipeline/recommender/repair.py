"""A repair: a recommender whose candidates come from another system."""

import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.folders import files_of, publish
from popbias_pipeline.io.lists import MASK
from popbias_pipeline.io.values import as_texts
from popbias_pipeline.models import External
from popbias_pipeline.recommender import saving
from popbias_pipeline.recommender.candidates import as_list, as_scores, best_first, indexed
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.rerankers.outliers import may_have_outliers, without_outliers

log = logging.getLogger(__name__)

SPARE_ITEMS = 1024  # the least room that is made for a request's new items
FIRST_USER = np.zeros(1, int)


class Repair(Recommender):
    """It keeps the catalog, and no user's history. A new item is tail, at no price."""

    _widened: tuple[Catalog, np.ndarray] | None = None
    _has_warned = False

    @property
    def reranker(self) -> Reranker:
        """The treatment."""
        assert self.cell.reranker
        return self.cell.reranker

    @property
    def items(self) -> pd.DataFrame:
        """Each item's `item_id`, `popularity`, `group` and `price`."""
        return self.dataset.catalog.stats.assign(price=self.prices)

    @property
    def lowest_is_best(self) -> bool:
        """Whether the other system's scores are distances."""
        return isinstance(self.cell.model, External) and self.cell.model.best == "lowest"

    def apply(
        self,
        items: Sequence[Any],
        scores: Sequence[float],
        history: Iterable[Any] | None = (),
        k: int = 10,
    ) -> list[Any]:
        """One user's best k of `items`, best first. Only xquad and calibrated use `history`."""
        k = checked_length(k, math.inf)
        given = as_list(items, "items")
        ids = as_texts(given)
        values = as_scores(scores)
        if values.shape != (len(ids),):
            raise UserError("Give one score for each item.")
        if self.lowest_is_best:
            values = np.where(values > MASK, -values, -np.inf)
        order, values = best_first(ids, values)
        if not len(order):
            return []

        indices = self.dataset.catalog.indexer.of(ids)[order]
        catalog, prices = self._make_room(indices, ids[0])
        values = without_outliers(values[None]) if may_have_outliers(values) else values[None]
        basket = self.dataset.of_basket(self._known_items(history), catalog)
        chosen = self.cell.rerank(Lists(FIRST_USER, indices[None], values), basket, prices, k)
        columns = (chosen.shown[:, None] == indices).argmax(axis=1)
        return [given[at] for at in order[columns].tolist()]

    def apply_to_all(
        self, candidates: pd.DataFrame, train: pd.DataFrame | None, k: int
    ) -> pd.DataFrame:
        """The same for every user of a table that `read_lists` gave."""
        rows = NO_ROWS if train is None else train
        rows = rows[lookup(rows["item_id"], self.dataset.item_ids) >= 0]
        dataset, lists = indexed(candidates, Dataset.of(rows, self.dataset.stats))
        if lists.items.shape[1] <= k:
            log.warning(
                "No user has more than %d candidates, so lists can only change their order", k
            )
        prices = np.pad(self.prices, (0, dataset.n_items - len(self.prices)))
        return self.cell.rerank(lists, dataset, prices, k).frame(dataset.user_ids, dataset.item_ids)

    def save(self, folder: Path | str) -> None:
        """Write a folder that `open_repair` opens.

        An earlier repair there is replaced whole, and with it any lists and report that it gave.
        """
        folder = Path(folder).expanduser()
        parts = {"repair": self.files(), "recommender": {}}
        if files_of(folder, "lists"):
            parts |= {"lists": {}, "audit": {}}
        publish(folder, parts)

    def _make_room(self, indices: np.ndarray, example: str) -> tuple[Catalog, np.ndarray]:
        """Give each new item, -1 in `indices`, a spare index in a wider catalog with its prices."""
        catalog = self.dataset.catalog
        if indices.min() >= 0:
            return catalog, self.prices
        is_new = indices < 0
        if is_new.all():
            log.warning(
                "The repair knows none of these items, such as %r, so it does little", example
            )
        size = len(self.prices) + np.count_nonzero(is_new)
        indices[is_new] = np.arange(len(self.prices), size)
        widened = self._widened  # it is kept, since making it takes time for each item
        if widened is None or len(widened[1]) < size:
            room = max(2 * int(is_new.sum()), SPARE_ITEMS)
            spare = pd.Series([f" new {number}" for number in range(room)])  # no id starts so
            widened = catalog.with_new_ids(spare), np.pad(self.prices, (0, room))
            self._widened = widened
        return widened

    def _known_items(self, history: Any) -> np.ndarray:
        if not self.reranker.uses_history:
            return FIRST_USER[:0]
        ids = as_texts(as_list(history, "history"))
        indices = self.dataset.catalog.indexer.of(self._distinct(ids))
        if not (indices >= 0).any() and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s treats a user by their history, and this request has none that training saw. "
                "Its list is for an average user, and may differ from the batch's. Pass history.",
                self.reranker.kind,
            )
        return indices[indices >= 0]


def open_repair(folder: Path | str) -> Repair:
    """Open a saved repair: its own folder, or the `--out` of `popbias rerank`.

    It loads no TensorFlow, Kedro or MLflow.
    """
    return Repair(*saving.load(Path(folder).expanduser(), ("repair.json", "repair/repair.json")))


def open_recommender(folder: Path | str) -> Recommender:
    """Open whatever `save` wrote to a folder: a recommender from `fit`, or a repair."""
    fitted = saving.load(Path(folder).expanduser())
    return Repair(*fitted) if isinstance(fitted.cell.model, External) else Recommender(*fitted)
