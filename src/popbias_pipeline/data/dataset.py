"""Training rows as arrays of indices: all that a miner, model or re-ranker may know."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.ids import extended, lookup, place_in_run
from popbias_pipeline.data.membership import NEEDS_GROUPS, Membership
from popbias_pipeline.data.popularity import GROUPS, TAIL, GroupSettings, popularity_stats
from popbias_pipeline.errors import UserError

BANDS = 8
ONE_USER = pd.Index([""])


@dataclass(frozen=True)
class Dataset:
    """Items are indexed from the most popular down; interactions sorted by user, then item."""

    user_ids: pd.Index
    item_ids: pd.Index
    popularity: np.ndarray
    groups: np.ndarray
    users: np.ndarray
    items: np.ndarray
    age: np.ndarray  # 0 for a user's latest interaction
    repeatable: bool = False  # whether a user's own items may be recommended
    item_groups: pd.DataFrame | None = None  # suppliers or categories, where they are treated
    pool: sparse.csr_array | None = None  # the only items that each user may get, if not all

    @classmethod
    def of(
        cls,
        train: pd.DataFrame,
        stats: pd.DataFrame | None = None,
        item_groups: pd.DataFrame | None = None,
    ) -> Self:
        """Index `train`, whose rows are in history order."""
        stats = popularity_stats(train, GroupSettings()) if stats is None else stats
        users, user_ids = pd.factorize(train["user_id"])
        items = lookup(train["item_id"], stats["item_id"])
        order = np.argsort(users * len(stats) + items)
        return cls(
            user_ids=user_ids,
            item_ids=pd.Index(stats["item_id"]),
            popularity=stats["popularity"].to_numpy(),
            groups=lookup(stats["group"], pd.Index(GROUPS)),
            users=users[order].astype(np.int32),
            items=items[order],
            age=place_in_run(users[::-1])[::-1][order].astype(np.int32),
            repeatable="repeatable" in stats,
            item_groups=item_groups,
        )

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def starts(self) -> np.ndarray:
        """User u's interactions are `starts[u]:starts[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.n_users + 1))

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self.matrix(np.ones(len(self.items), np.float32))

    @cached_property
    def membership(self) -> Membership:
        if (
            self.item_groups is None
            or not (lookup(self.item_groups["item_id"], self.item_ids) >= 0).any()
        ):
            raise UserError(NEEDS_GROUPS)
        return Membership.of(self.item_groups, self.item_ids)

    @cached_property
    def bands(self) -> np.ndarray:
        """Edges among the items: at each group, and between equal shares of sqrt(popularity)."""
        mass = np.cumsum(np.sqrt(self.popularity))
        cuts = np.searchsorted(mass, mass[-1] * np.arange(BANDS) / BANDS)
        return np.unique([*cuts, *np.flatnonzero(np.diff(self.groups)) + 1, self.n_items])

    @cached_property
    def relative_popularity(self) -> np.ndarray:
        return (self.popularity / self.popularity.max()).astype(np.float32)

    def with_pool(self, pairs: pd.DataFrame) -> "Dataset":
        """With only these pairs to rank, if there are any."""
        if pairs.empty:
            return self
        users, items = (
            lookup(pairs["user_id"], self.user_ids),
            lookup(pairs["item_id"], self.item_ids),
        )
        known = (users >= 0) & (items >= 0)
        entries = known[known], (users[known], items[known])
        return replace(self, pool=sparse.csr_array(entries, (self.n_users, self.n_items)))

    def with_new_ids(self, users: pd.Series, items: pd.Series) -> "Dataset":
        """With room for more users and items. An item that training never saw is tail."""
        item_ids = extended(self.item_ids, items)
        new = 0, len(item_ids) - self.n_items
        return replace(
            self,
            user_ids=extended(self.user_ids, users),
            item_ids=item_ids,
            popularity=np.pad(self.popularity, new),
            groups=np.pad(self.groups, new, constant_values=TAIL),
            pool=None,
        )

    def of_basket(self, items: np.ndarray) -> "Dataset":
        """One user with these distinct items, oldest first, in the same catalog."""
        order = np.argsort(items)
        age, users = (len(items) - 1 - order).astype(np.int32), np.zeros(len(items), np.int32)
        basket = replace(self, user_ids=ONE_USER, users=users, items=items[order], age=age)
        # What was worked out for the catalog still holds.
        vars(basket).update(bands=self.bands, relative_popularity=self.relative_popularity)
        return basket

    @cached_property
    def excluded(self) -> "Dataset":
        """The part of the history that keeps items out of lists."""
        if not self.repeatable:
            return self
        return replace(self, users=self.users[:0], items=self.items[:0], age=self.age[:0])

    @cached_property
    def group_shares(self) -> np.ndarray:
        """Each user's head, mid and tail shares. A user with no history gets everyone's."""
        slots = self.users.astype(np.int64) * len(GROUPS) + self.groups[self.items]
        counts = np.bincount(slots, minlength=self.n_users * len(GROUPS)).reshape(self.n_users, -1)
        if (new := counts.sum(axis=1) == 0).any():
            counts[new] = np.bincount(self.groups, self.popularity, len(GROUPS))
        return counts / counts.sum(axis=1, keepdims=True)

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """A sparse users x items matrix with one value an interaction."""
        return sparse.csr_array((values, self.items, self.starts), (self.n_users, self.n_items))
