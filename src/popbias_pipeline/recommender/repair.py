"""A repair: a recommender whose candidates come from another system."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.cut import Task
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.request import NO_ITEMS, Basket
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.formats.folders import files_of, publish
from popbias_pipeline.io.formats.values import as_texts
from popbias_pipeline.io.inputs.exclusions import requested_exclusions
from popbias_pipeline.io.inputs.list_order import MASK
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.log_rows import Kind
from popbias_pipeline.io.inputs.requests import USER
from popbias_pipeline.models import External
from popbias_pipeline.models.ranking import discounted
from popbias_pipeline.recommender.keyed import Keyed, read_keyed
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import (
    Table,
    prepare_files,
    requests_of,
)
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.recommender.refreshing import is_newer, refreshed, require_whole
from popbias_pipeline.recommender.requests import (
    as_list,
    as_scores,
    basket_of,
    best_first,
    by_length,
    indexed,
    with_request,
    without_items,
)
from popbias_pipeline.rerankers import Balance, PopularityPower, Reranker
from popbias_pipeline.rerankers.outliers import may_have_outliers, without_outliers

log = logging.getLogger(__name__)

SPARE_ITEMS = 1024  # the least room that is made for a request's new items
FIRST_USER = np.zeros(1, int)
NO_BASKET = Basket(NO_ITEMS, NO_ITEMS)


class _Omitted(tuple[Any, ...]):
    """An empty history that can be told from one that a caller gave."""


OMITTED = _Omitted()


class Repair(Recommender):
    """It keeps the catalog, and no user's history. A new item is tail, and has no price."""

    _widened: tuple[Catalog, np.ndarray] | None = None
    _has_warned = False

    @property
    def reranker(self) -> Reranker:
        """The treatment."""
        assert self.cell.reranker
        return self.cell.reranker

    @cached_property
    def model(self) -> External:
        """How the other system's candidates are read, and whether they are re-scored."""
        assert isinstance(self.cell.model, External)
        return self.cell.model

    @cached_property
    def uses_history(self) -> bool:
        """Whether a user's list depends on their own items."""
        if self.model.gives_chances or self.model.drops_bought:
            return True
        return self.reranker.uses_history or self._tells_reorders_apart

    @property
    def leaves_out_bought(self) -> bool:
        """Whether its lists lack the items that their users already have."""
        return self.model.drops_bought or (self.model.gives_chances and not self.dataset.repeatable)

    @property
    def items(self) -> pd.DataFrame:
        """Each item's `item_id`, `popularity`, `group` and `price`."""
        return self.dataset.catalog.stats.assign(price=self.prices)

    @cached_property
    def task(self) -> Task:
        """Whether it serves users, product pages or carts."""
        return self.dataset.cut.rule.task

    @property
    def needs_train(self) -> bool:
        """Whether a batch needs the users' training rows. A page or a cart is its own history."""
        return self.uses_history and self.task == "user"

    @property
    def kind_of_train(self) -> Kind:
        """How its training rows are read. Re-scoring needs their times."""
        return "timed split" if self.model.rescore else "split"

    @property
    def lowest_is_best(self) -> bool:
        """Whether the other system's scores are distances."""
        return self.model.best == "lowest"

    def apply(
        self,
        items: Sequence[Any],
        scores: Sequence[float],
        history: Iterable[Any] | None = OMITTED,
        k: int = 10,
        *,
        exclude: Any = None,
        shown: Any = None,
        time: Any = None,
    ) -> list[Any]:
        """One user's best k of `items`, best first.

        `history` is the user's item ids, oldest first, or their rows as a DataFrame. It is required
        where `uses_history` says so, and is empty for a new user. `exclude` names items to leave
        out, and `shown` those that this user passed over, once for each time. `time` is that of the
        request, where it is later than both training and the history.
        """
        k = checked_length(k, math.inf)
        self.schema.require_exclusions(exclude)
        if history is OMITTED:
            self._require_history("`history`, which is empty for a new user")
        given = as_list(items, "items")
        ids = as_texts(given)
        values = as_scores(scores)
        if values.shape != (len(ids),):
            raise UserError("Give one score for each item.")
        if self.lowest_is_best:
            values = np.where(values > MASK, -values, -np.inf)
        if exclude is not None:
            exclude = set(requested_exclusions(exclude, self.dataset.item_ids))
        if self.task != "user" and not isinstance(history, pd.DataFrame):  # it may be new to us
            history = as_texts(as_list(history, "history"))
            values = np.where(np.isin(ids, history), -np.inf, values)
        if exclude:
            values = np.where([item in exclude for item in ids], -np.inf, values)
        order, values = best_first(ids, values)
        if not len(order):
            return []
        if self.schema.are_too_few(len(ids)) and not self._has_warned:
            self._has_warned = True
            log.warning("%s", self.schema.too_few_words(len(ids)))

        indices = self.dataset.catalog.indexer.of(ids)[order]
        catalog, prices = self._make_room(indices, ids[0])
        dataset = self._of_user(history, catalog)
        if exclude or shown is not None or time is not None:
            spare = dict(zip((ids[at] for at in order), indices.tolist(), strict=True))
            dataset = with_request(dataset, exclude, shown, time, is_one_user=True, spare=spare)
        values = without_outliers(values[None]) if may_have_outliers(values) else values[None]
        original = Lists(FIRST_USER, indices[None], values)
        chosen = self._lists_from(original, dataset, prices, k, self.reranker).shown
        is_given = chosen[:, None] == indices
        found = [given[at] for at in order[is_given.argmax(axis=1)].tolist()]
        if self.model.add_candidates:
            for place in np.flatnonzero(~is_given.any(axis=1)):
                found[place] = _spelt_like(catalog.id_array[chosen[place]], given[order[0]])
        return found

    def apply_to_all(
        self,
        candidates: Table,
        train: Table | None = None,
        k: int = 10,
        *,
        requests: Table | None = None,
        exclude: Any = None,
        shown: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Every user's best k, from a table of scored candidates. It is far quicker than a loop.

        `train` has the users' histories, or `requests` the carts. `shown` is a table of user, item
        and any rank. Tables are read as those of the fit were.
        """
        k = checked_length(k, math.inf)
        options = self.schema.options
        table = self._read_candidates(candidates, options, requests_of(requests, options)[0])
        histories = table.histories
        if self.needs_train and train is None:
            self._require_history("`train`")
        elif self.needs_train and train is not None:
            histories = prepare_files(train, None, options, kind=self.kind_of_train).parts.train
        lists = self.lists_of(table.rows, histories, k, exclude=exclude, shown=shown, time=time)
        return table.named(lists)

    def refresh(
        self,
        train: Table,
        candidates: Table,
        *,
        requests: Table | None = None,
        exclude: Any = None,
        settings: Mapping[str, Any] | None = None,
        force: bool = False,
    ) -> "Repair":
        """The same treatment, with today's popularity, demand and items. It needs no test rows.

        Unless `train` is newer than the one that it knows, this repair itself comes back. One with
        under half of that one's rows is refused, but for `force`.
        """
        self.schema.require_exclusions(exclude)
        options = Options.parse(merged(self.schema.settings, nested(settings or {})))
        prepared = prepare_files(train, None, options, kind=self.kind_of_train, requests=requests)
        dataset = prepared.dataset
        until = prepared.until
        if not is_newer(dataset, until, self.fitted):
            log.info("This train is no newer than the repair's, so nothing is refreshed")
            return self
        if not force:
            require_whole(dataset, self.fitted, "If so, give force=True.")
        excluded = None if exclude is None else requested_exclusions(exclude, dataset.item_ids)
        table = self._read_candidates(candidates, options, prepared.parts.requests)
        rows = table.by_request(table.rows, prepared.parts.requests)
        return Repair(*refreshed(self.fitted, dataset, until, rows, excluded))

    def _read_candidates(self, table: Table, options: Options, requests: pd.DataFrame) -> Keyed:
        source = source_of(table, "the candidates")
        if self.task == "user":
            rows, reading = read_lists(source, options.lists, scored=True)
            found = Keyed(USER, rows, None, reading)
        else:
            found = read_keyed(source, options, requests, scored=True)
        if self.schema.are_too_few(depth := len(found.rows) / found.rows["user_id"].nunique()):
            raise UserError(self.schema.too_few_words(depth))
        return found

    def lists_of(
        self,
        candidates: pd.DataFrame,
        train: pd.DataFrame | None,
        k: int,
        *,
        exclude: Any = None,
        shown: Any = None,
        time: Any = None,
        treated: bool = True,
    ) -> pd.DataFrame:
        """The same for a table that `read_lists` gave, and a split's `train`.

        Unless `treated`, the lists are only re-scored, with as many discoveries as the treated ones
        must have.
        """
        self.schema.require_exclusions(exclude)
        rows = NO_ROWS if train is None else train
        exclude = [] if exclude is None else requested_exclusions(exclude, self.dataset.item_ids)
        known = self.dataset.with_histories(rows)
        candidates = without_items(candidates, exclude)
        if candidates["rank"].max() <= k and not self.model.add_candidates:
            log.warning(
                "No user has more than %d candidates, so lists can only change their order", k
            )
        reranker = self.reranker
        if not treated:
            reranker = PopularityPower(power=0, k=reranker.k, discoveries=reranker.discoveries)
        parts = []
        for alike in by_length(candidates):
            dataset, lists = indexed(alike, known)
            dataset = with_request(dataset, exclude or None, shown, time, is_one_user=False)
            lists = self._lists_from(lists, dataset, self._prices_for(dataset.n_items), k, reranker)
            parts.append(lists.frame(dataset.user_ids, dataset.item_ids))
        if len(parts) == 1:
            return parts[0]
        return pd.concat(parts).sort_values("user_id", kind="stable", ignore_index=True)

    def _require_history(self, how: str) -> None:
        if self.task != "user":
            raise UserError("Give the page's item, or the cart's items, as `history`.")
        if self.uses_history:
            raise UserError(f"This repair treats each user by what they bought, so give {how}.")

    def warmed_up(self) -> Self:
        """Having served one made-up request, so that the first real one finds all compiled."""
        if self.model.gives_chances:
            bought, offered = self.dataset.item_ids[[0, -1]]
            rows = pd.DataFrame({"item_id": [bought], "timestamp": pd.Timestamp("2030-01-01")})
            self._has_warned = True  # one candidate is too few
            for history in [bought], rows:
                self.apply([offered], [1.0], history, exclude=())
            self._has_warned = False
        return self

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
            widened = catalog.with_new_ids(spare), self._prices_for(len(self.prices) + room)
            self._widened = widened
        return widened

    def _lists_from(
        self, given: Lists, dataset: Dataset, prices: np.ndarray, k: int, reranker: Reranker
    ) -> Lists:
        original = self.model.eligible(given, dataset)
        candidates = self.model.rescored(self.weights, dataset, original)
        candidates = discounted(candidates, dataset, self.model.gives_chances)
        # A shorter list that was only cut from a longer one would lose its rare and new items.
        if k != self.k and (isinstance(reranker, Balance) or reranker.keeps_discoveries(dataset)):
            reranker = reranker.model_copy(update={"k": k})
        return reranker.rerank(candidates, dataset, prices, k, original)

    @property
    def _tells_reorders_apart(self) -> bool:
        is_balance = isinstance(self.reranker, Balance)
        return self.reranker.keeps_discoveries(self.dataset) or (
            is_balance and self.dataset.repeatable
        )

    def _of_user(self, history: Any, catalog: Catalog) -> Dataset:
        """The data set of one request. Most have no history or new item, and share theirs."""
        if self.uses_history:
            return self.dataset.of_basket(basket_of(history, self.dataset, self.schema)[0], catalog)
        if catalog is self.dataset.catalog:
            return self._of_anyone
        return self.dataset.of_basket(NO_BASKET, catalog)

    @cached_property
    def _of_anyone(self) -> Dataset:
        return self.dataset.of_basket(NO_BASKET)


def _spelt_like(item: str, example: Any) -> Any:
    """An id of ours as a whole number, where the caller's ids are."""
    is_whole = item.isdecimal() and str(int(item)) == item
    return int(item) if isinstance(example, int) and is_whole else item
