"""A repair: a fitted treatment of the candidates that another system gives with each request."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from popbias_pipeline.core.overrides import merged, nested
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.cut import IN_TIME
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.formats.folders import files_of, publish
from popbias_pipeline.io.formats.values import as_list, as_texts
from popbias_pipeline.io.inputs.history import History
from popbias_pipeline.io.inputs.list_order import MASK
from popbias_pipeline.models import External
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Table, prepare_files, requests_of
from popbias_pipeline.recommender.reading import read_candidates
from popbias_pipeline.recommender.refreshing import refreshed
from popbias_pipeline.recommender.requests import (
    Indexed,
    Occasion,
    as_scores,
    basket_of,
    best_first,
    best_ranked_first,
    by_length,
    indexed,
)
from popbias_pipeline.recommender.saving import Fitted
from popbias_pipeline.recommender.serving import Listable, listable, rescored, treated
from popbias_pipeline.rerankers import Balance, PopularityPower, Reranker

log = logging.getLogger(__name__)

ORIGINAL, RESCORED, RERANKED = "original", "rescored", "reranked"
SPARE_ITEMS = 1024  # the least room that is made for a request's new items
FIRST_USER = np.zeros(1, int)
NO_HISTORY = History([], np.zeros(0, np.int32))


class _Omitted(tuple[Any, ...]):
    """An empty history that can be told from one that a caller gave."""


OMITTED = _Omitted()


class Served(NamedTuple):
    """A table's lists by the name of their system, and the candidates left out by cause."""

    systems: dict[str, Candidates]
    left_out: Counter[str]


class Repair(Fitted):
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
        """Whether a list depends on the items of its user, page or cart."""
        reranker = self.reranker
        tells_reorders = isinstance(reranker, Balance) and self.dataset.repeatable
        tells_reorders |= reranker.keeps_discoveries(self.dataset)
        needs_items = self.model.gives_chances or self.schema.drops_own or reranker.uses_history
        return needs_items or tells_reorders

    @property
    def needs_train(self) -> bool:
        """Whether a batch needs the users' training rows. A page or a cart is its own history."""
        return self.uses_history and self.dataset.cut.rule.task == "user"

    @property
    def items(self) -> pd.DataFrame:
        """Each item's `item_id`, `popularity`, `group` and `price`."""
        return self.dataset.catalog.stats.assign(price=self.prices)

    def serve(self, given: Indexed, k: int, occasion: Occasion) -> tuple[Listable, Lists, Lists]:
        """For one request or many: what may be listed, the same re-scored, and the lists of k."""
        allowed = listable(self, given, occasion)
        candidates = rescored(self, allowed)
        prices = self._prices_in(given.dataset.catalog)
        return allowed, candidates, treated(self.reranker, prices, allowed, candidates, k)

    def apply(
        self,
        items: Sequence[Any],
        scores: Sequence[float] | None = None,
        history: Iterable[Any] | None = OMITTED,
        k: int = 10,
        *,
        exclude: Any = None,
        shown: Any = None,
        time: Any = None,
    ) -> list[Any]:
        """One user's best k of `items`, best first.

        Args:
            items: The candidates' ids.
            scores: One for each item. A repair that was fitted on ranks takes ranks, or none and
                `items` best first.
            history: The user's item ids, oldest first, or their rows as a DataFrame or as records.
                It is required where `uses_history` says so, and is empty for a new user.
            k: The length of a list.
            exclude: The ids, or a table of ids, that no list may have.
            shown: The items that this user passed over, once for each time.
            time: That of the request, where it is later than both training and the history.
        """
        k = checked_length(k, math.inf)
        if history is OMITTED and self.uses_history:
            raise UserError(
                "This repair treats each list by what was bought, so give `history`: the user's "
                "items, which are none for a new user, or else the page's item or the cart's items."
            )
        given = as_list(items, "items")
        ids = as_texts(given)
        order, values = self._best_first(ids, scores)
        if not len(order):
            return []
        if not self._has_warned and (complaint := self.schema.complaint_of(len(ids))):
            self._has_warned = True
            log.warning("%s", complaint)

        past = self.history_reader.read(history) if self.uses_history else NO_HISTORY
        request = self._indexed(ids, order, values, past)
        chosen = self.serve(request, k, Occasion(exclude, shown, time))[-1].shown
        is_given = chosen[:, None] == request.lists.items
        found = [given[at] for at in order[is_given.argmax(axis=1)].tolist()]
        if self.model.add_candidates:
            ours = self.dataset.catalog.id_array
            for place in np.flatnonzero(~is_given.any(axis=1)):
                found[place] = _spelt_like(ours[chosen[place]], given[order[0]])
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

        Tables are read as those of the fit were.

        Args:
            candidates: A table of user, item, and score or rank.
            train: The users' histories, where the repair needs them.
            k: The length of a list.
            requests: For pages and carts, the `request_id` and `item_id` of each request.
            exclude: The ids, or a table of ids, that no list may have.
            shown: A table of user, item and any rank, of what was passed over.
            time: That of the request, where it is later than both training and the history.
        """
        k = checked_length(k, math.inf)
        options = self.schema.options
        rows = NO_ROWS
        if self.needs_train:
            if train is None:
                raise UserError(
                    "This repair treats each user by what they bought, so give `train`."
                )
            rows = prepare_files(train, None, options, timed=self.model.gives_chances).parts.train
        given = self._read(candidates, options, rows, requests_of(requests, options)[0])
        return self.lists_of(given, k, Occasion(exclude, shown, time)).systems[RERANKED].table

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

        Unless `train` is later or larger than the one that it knows, this repair itself comes back.
        One with under half of the most rows that it has known is refused.

        Args:
            train: Today's log.
            candidates: A table of user, item, and score or rank.
            requests: For pages and carts, the `request_id` and `item_id` of each request.
            exclude: The ids, or a table of ids, that no list may have.
            settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.
            force: Whether to take any other train, however small or old.
        """
        options = Options.parse(merged(self.schema.settings, nested(settings or {})))
        timed = self.model.gives_chances
        prepared = prepare_files(train, None, options, timed=timed, requests=requests)
        given = self._read(candidates, options, prepared.parts.train, prepared.parts.requests)
        return refreshed(self, prepared.dataset, prepared.until, given, exclude, force)

    def lists_of(self, given: Candidates, k: int, occasion: Occasion, depth: int = 0) -> Served:
        """The lists for a table of candidates. With a `depth`, also those to compare them with.

        These are the original lists down to that depth, less what the repair may not list, and any
        that are only re-scored, with as many discoveries as the repaired ones must have.
        """
        if given.rows["rank"].max() <= k and not self.model.add_candidates:
            log.warning("No list has more than %d candidates, so only their order can change", k)
        untreated = PopularityPower(power=0, k=k, discoveries=self.reranker.discoveries)
        tables = []
        left_out: Counter[str] = Counter()
        for alike in by_length(given):
            allowed, candidates, lists = self.serve(indexed(alike, self.dataset), k, occasion)
            own = {ORIGINAL: allowed.lists.first(depth)} if depth else {}
            if depth and self.model.rescore:
                own[RESCORED] = treated(untreated, self.prices, allowed, candidates, k)
            own[RERANKED] = lists
            ids = allowed.dataset.user_ids, allowed.dataset.item_ids
            tables.append({name: own[name].frame(*ids) for name in own})
            left_out += Counter(allowed.left_out)
        if not any(len(table[RERANKED]) for table in tables):
            raise UserError("Every candidate is left out. Check the items to exclude.")
        systems = {}
        for name in tables[0]:
            rows = pd.concat([table[name] for table in tables])
            rows = rows.sort_values("user_id", kind="stable", ignore_index=True)
            systems[name] = given.with_rows(rows)
        return Served(systems, left_out)

    def with_release_dates(self, items: pd.DataFrame) -> Self:
        """Knowing of the items in tonight's item table that are yet to come out."""
        if "released" not in items:
            return self
        catalog = self.dataset.catalog
        later = items[items["released"] > catalog.until]
        table = pd.concat([catalog.table, later]).drop_duplicates("item_id", keep="last")
        return replace(self, dataset=replace(self.dataset, catalog=replace(catalog, table=table)))

    def warmed_up(self) -> Self:
        """Having served one made-up request, so that the first real one finds all compiled."""
        if self.model.gives_chances:
            bought, offered = self.dataset.item_ids[[0, -1]]
            self._has_warned = True  # one candidate is too few
            for history in [bought], [{"item_id": bought, "timestamp": 2e9, IN_TIME: True}]:
                self.apply([offered], [1.0], history, exclude=())
            self._has_warned = False
        return self

    def save(self, folder: Path | str) -> None:
        """Write a folder that `open_repair` opens.

        An earlier repair there is replaced whole, and with it any lists and report that it gave.

        Args:
            folder: The folder to write.
        """
        folder = Path(folder).expanduser()
        parts = {"repair": self.files(), "recommender": {}}
        if files_of(folder, "lists"):
            parts |= {"lists": {}, "audit": {}}
        publish(folder, parts)

    def _read(
        self, table: Table, options: Options, train: pd.DataFrame, requests: pd.DataFrame
    ) -> Candidates:
        source = source_of(table, "the candidates")
        given, _ = read_candidates(source, options, train, requests, scored=True)
        if complaint := self.schema.complaint_of(len(given.rows) / given.rows["user_id"].nunique()):
            raise UserError(complaint)
        return given

    def _best_first(self, ids: list[str], scores: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.schema.options.lists.by == "rank":
            return best_ranked_first(ids, scores)
        values = as_scores(scores)
        if values.shape != (len(ids),):
            raise UserError("Give one score for each item.")
        if self.model.best == "lowest":
            values = np.where(values > MASK, -values, -np.inf)
        return best_first(ids, values)

    def _indexed(
        self, ids: list[str], order: np.ndarray, scores: np.ndarray, past: History
    ) -> Indexed:
        """One request. Each new item, also of its history, gets a spare index for this request."""
        catalog = self.dataset.catalog
        known = catalog.indexer
        everything = ids + past.ids
        indices = known.of(everything)
        spare: dict[str, int] = {}
        if np.count_nonzero(indices < 0):
            if indices[: len(ids)].max() < 0:
                log.warning("The repair knows none of these items, such as %r", ids[0])
            for at in np.flatnonzero(indices < 0).tolist():
                indices[at] = spare.setdefault(everything[at], len(self.prices) + len(spare))
            catalog = self._with_room_for(len(spare))

        def index(others: Iterable[str]) -> np.ndarray:
            return np.array(list(map(spare.get, others, known.of(others))), np.int32)

        dataset = self._of_anyone
        if spare or past.ids:
            dataset = self.dataset.of_basket(basket_of(past, indices[len(ids) :]), catalog)
        lists = Lists(FIRST_USER, indices[order][None], scores[None])
        return Indexed(lists, dataset, index if spare else known.of)

    def _with_room_for(self, count: int) -> Catalog:
        """A wider catalog. It is kept with its prices, since making it takes time for each item."""
        widened = self._widened
        if widened is None or len(widened[1]) < len(self.prices) + count:
            room = range(max(2 * count, SPARE_ITEMS))
            spare = pd.Series([f" new {number}" for number in room])  # no id starts so
            catalog = self.dataset.catalog.with_new_ids(spare)
            widened = self._widened = catalog, self.prices_for(len(catalog.ids))
        return widened[0]

    def _prices_in(self, catalog: Catalog) -> np.ndarray:
        widened = self._widened
        is_kept = widened is not None and widened[0] is catalog
        return widened[1] if widened and is_kept else self.prices_for(len(catalog.popularity))

    @cached_property
    def _of_anyone(self) -> Dataset:
        """The data set of most requests, which have no history and no new item."""
        return self.dataset.of_basket(basket_of(NO_HISTORY, NO_HISTORY.counts))


def _spelt_like(item: str, example: Any) -> Any:
    """An id of ours as a whole number, where the caller's ids are."""
    is_whole = item.isdecimal() and str(int(item)) == item
    return int(item) if isinstance(example, int) and is_whole else item
