"""The data set: all that a miner, model or re-ranker may know."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.ids import extended, lookup, place_in_run
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.orders import as_histories
from popbias_pipeline.data.popularity import GROUPS, GroupSettings, popularity_stats
from popbias_pipeline.data.request import Basket, Request

FEW_PAIRS = 10_000
NO_REQUEST = Request()
ONE_USER = pd.Index([""])
NO_ROWS = pd.DataFrame({"user_id": [], "item_id": []}, dtype="str").assign(timestamp=0)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training interactions as arrays, one entry a user and item, sorted by user and then item.

    Miners, models and re-rankers are given it as their argument `history`.
    """

    user_ids: pd.Index
    catalog: Catalog
    users: np.ndarray
    items: np.ndarray
    age: np.ndarray  # 0 for the item that a user chose last, 1 for the one before, and so on
    counts: np.ndarray  # how often the user chose the item
    first_times: np.ndarray
    last_times: np.ndarray
    values: np.ndarray  # what the user spent on it, or NaN
    train: pd.DataFrame  # the table that the arrays were made of; a basket has none
    cut: Cut
    repeatable: bool = False  # whether a user's own items may be recommended
    request: Request = NO_REQUEST
    # Where its users are requests for pages or carts, the orders that a model learns from.
    orders: "Dataset | None" = None
    pool: sparse.csr_array | None = None  # the only items that each user may get, if not all

    @classmethod
    def of(
        cls,
        train: pd.DataFrame,
        stats: pd.DataFrame | None = None,
        item_table: pd.DataFrame | None = None,
        cut: Cut | None = None,
    ) -> Self:
        """Index `train`, whose rows are in history order, by the table of `popularity_stats`."""
        stats = popularity_stats(train, GroupSettings()) if stats is None else stats
        users, user_ids = pd.factorize(train["user_id"])
        items = lookup(train["item_id"], stats["item_id"])
        order = np.argsort(users * len(stats) + items)

        def column(name: str, default: np.ndarray | float) -> np.ndarray:
            if name in train:
                return train[name].to_numpy()[order]
            return np.broadcast_to(default, len(train))  # it takes no memory

        first_times = column("timestamp", 0)
        last_times = column("last_time", first_times)
        cut = cut or Cut(ordered="timestamp" in train)
        until = cut.at or cut.end or (last_times.max() if len(train) else np.inf)
        return cls(
            user_ids=user_ids,
            catalog=Catalog.of(stats, item_table, until),
            users=users[order].astype(np.int32),
            items=items[order],
            age=place_in_run(users[::-1])[::-1][order].astype(np.int32),
            counts=column("count", 1),
            first_times=first_times,
            last_times=last_times,
            values=column("value", np.nan),
            train=train,
            cut=cut,
            repeatable="repeatable" in stats,
        )

    @property
    def item_ids(self) -> pd.Index:
        """The user's own id of each item."""
        return self.catalog.ids

    @property
    def popularity(self) -> np.ndarray:
        """Each item's number of training users."""
        return self.catalog.popularity

    @property
    def popularity_now(self) -> np.ndarray:
        """The same with recent users weighing most, where the data set was cut at a date."""
        return self.catalog.popularity_now

    @property
    def groups(self) -> np.ndarray:
        """Each item's group: 0 for head, 1 for mid and 2 for tail."""
        return self.catalog.groups

    @property
    def n_users(self) -> int:
        """The number of users."""
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return len(self.catalog.popularity)

    @property
    def stats(self) -> pd.DataFrame:
        """The table of `popularity_stats` that `of` would make this data set from."""
        stats = self.catalog.stats
        return stats.assign(repeatable=True) if self.repeatable else stats

    @property
    def training(self) -> "Dataset":
        """What a model learns from: these histories themselves, unless they are requests."""
        return self.orders or self

    @property
    def ordered(self) -> bool:
        """Whether a history's order means anything."""
        return self.cut.ordered

    # Where one of the next three changes nothing, it is not cached. A data set that held itself
    # would be freed late, with all of its arrays.
    @property
    def with_new_items(self) -> Self:
        """With the new items of the item table in its catalog."""
        return self if self.catalog.with_new_items is self.catalog else self._widened

    @property
    def without_new_items(self) -> Self:
        """With only the items that have an interaction, as most models need it."""
        return self if self.catalog.n_known == self.n_items else self._narrowed

    @property
    def excluded(self) -> Self:
        """The interactions that keep their items out of lists: all, unless items may repeat."""
        return self._emptied if self.repeatable else self

    @cached_property
    def _widened(self) -> Self:
        catalog = self.catalog.with_new_items
        pool = self.pool
        if pool is not None:
            pool = sparse.csr_array(
                (pool.data, pool.indices, pool.indptr), (self.n_users, len(catalog.ids))
            )
        return replace(self, catalog=catalog, pool=pool)

    @cached_property
    def _narrowed(self) -> Self:
        catalog = self.catalog
        known = Catalog.of(catalog.stats[: catalog.n_known], catalog.table, catalog.until)
        return replace(self, catalog=known, pool=None)

    @cached_property
    def _emptied(self) -> Self:
        arrays = "users", "items", "age", "counts", "first_times", "last_times", "values"
        return replace(self, **{name: getattr(self, name)[:0] for name in arrays})

    @cached_property
    def starts(self) -> np.ndarray:
        """User u's interactions are `starts[u]:starts[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.n_users + 1))

    @cached_property
    def seen(self) -> sparse.csr_array:
        """A sparse users x items matrix with a 1 for each interaction."""
        return self.matrix(np.ones(len(self.items), np.float32))

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """A sparse users x items matrix with one value an interaction."""
        return sparse.csr_array((values, self.items, self.starts), (self.n_users, self.n_items))

    def has(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each of these pairs is an interaction."""
        if items.size > FEW_PAIRS:  # SciPy searches each user's own row, but is slow to start
            rows, columns = (part.ravel() for part in np.broadcast_arrays(users, items))
            is_known = items < self.n_items  # a model may list new items, which come after these
            found = self.seen[rows, columns.clip(max=self.n_items - 1)]
            return is_known & (found.reshape(items.shape) > 0)
        if not len(self.items):
            return np.zeros(items.shape, bool)
        pairs, wanted = self.items, items
        if self.user_ids is not ONE_USER:
            pairs, wanted = self._pairs, users.astype(np.int64) << 32 | items
        return pairs.take(pairs.searchsorted(wanted), mode="clip") == wanted

    def are_reorders(self, lists: Lists) -> np.ndarray:
        """For each place of these lists, whether its user would be buying the item again."""
        if not self.repeatable:
            return np.zeros(lists.items.shape, bool)
        return self.has(lists.users[:, None], lists.items)

    @cached_property
    def _pairs(self) -> np.ndarray:
        """One number a pair, ascending."""
        return self.users.astype(np.int64) << 32 | self.items

    @cached_property
    def group_shares(self) -> np.ndarray:
        """Each user's head, mid and tail shares. A user with no history gets everyone's."""
        slots = self.users.astype(np.int64) * len(GROUPS) + self.groups[self.items]
        counts = np.bincount(slots, minlength=self.n_users * len(GROUPS)).reshape(self.n_users, -1)
        counts[counts.sum(axis=1) == 0] = self.catalog.rows_by_group
        return counts / counts.sum(axis=1, keepdims=True)

    def with_pool(self, pairs: pd.DataFrame) -> Self:
        """With only these pairs to rank, if there are any."""
        if pairs.empty:
            return self
        users = lookup(pairs["user_id"], self.user_ids)
        items = lookup(pairs["item_id"], self.item_ids)
        known = (users >= 0) & (items >= 0)
        entries = known[known], (users[known], items[known])
        return replace(self, pool=sparse.csr_array(entries, (self.n_users, self.n_items)))

    def asked(self, request: Request) -> Self:
        """The same histories, with this request."""
        return replace(self, request=request)

    def with_histories(self, rows: pd.DataFrame) -> Self:
        """The same catalog and cut, with these users' rows. Items that it lacks are skipped."""
        known = rows[lookup(rows["item_id"], self.item_ids) >= 0]
        return replace(self.of(known, self.stats, cut=self.cut), catalog=self.catalog)

    def with_requests(self, requests: pd.DataFrame) -> Self:
        """With these requests in the place of its users, if there are any. `train` stays."""
        return self if requests.empty else self.asked_by(as_histories(requests))

    def asked_by(self, histories: pd.DataFrame, others: pd.Series | None = None) -> Self:
        """With the users of these rows, and any `others`, in the place of its own."""
        asking = self.with_histories(histories)
        user_ids = extended(asking.user_ids, pd.concat([histories["user_id"], others]))
        return replace(asking, user_ids=user_ids, train=self.train, orders=self)

    def with_new_ids(self, items: pd.Series, users: pd.Series | None = None) -> Self:
        """With room for the items and any users that it lacks, which have no interaction."""
        user_ids = self.user_ids if users is None else extended(self.user_ids, users)
        return replace(self, user_ids=user_ids, catalog=self.catalog.with_new_ids(items), pool=None)

    def of_basket(self, basket: Basket, catalog: Catalog | None = None) -> "Dataset":
        """One user with these distinct items, in this catalog or a wider one."""
        order = basket.items.argsort()
        unknown = np.full(len(order), np.nan)
        return Dataset(
            user_ids=ONE_USER,
            catalog=catalog or self.catalog,
            users=np.zeros(len(order), np.int32),
            items=basket.items[order],
            age=(len(order) - 1 - order).astype(np.int32),
            counts=basket.counts[order],
            first_times=unknown if basket.times is None else basket.times[0][order],
            last_times=unknown if basket.times is None else basket.times[1][order],
            values=unknown,
            train=NO_ROWS,
            cut=self.cut,
            repeatable=self.repeatable,
        )
