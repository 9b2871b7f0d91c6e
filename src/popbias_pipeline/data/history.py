"""Training rows as arrays of indices: all that a miner, model or re-ranker may know."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.data.ids import lookup, place_in_run
from popbias_pipeline.data.popularity import GROUPS, GroupSettings, popularity_stats


@dataclass(frozen=True)
class History:
    """Items are indexed from the most popular down; interactions sorted by user, then item."""

    user_ids: pd.Index
    item_ids: pd.Index
    popularity: np.ndarray
    groups: np.ndarray
    users: np.ndarray
    items: np.ndarray
    age: np.ndarray  # 0 for a user's latest interaction
    repeatable: bool = False  # whether a user's own items may be recommended

    @classmethod
    def of(cls, train: pd.DataFrame, stats: pd.DataFrame | None = None) -> Self:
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
    def barring(self) -> "History":
        """The part of the history that keeps items out of lists."""
        if not self.repeatable:
            return self
        return replace(self, users=self.users[:0], items=self.items[:0], age=self.age[:0])

    @cached_property
    def group_shares(self) -> np.ndarray:
        """Each user's head, mid and tail shares. A user with no history gets everyone's."""
        counts = self.seen @ np.eye(len(GROUPS))[self.groups]
        counts[counts.sum(axis=1) == 0] = counts.sum(axis=0)
        return counts / counts.sum(axis=1, keepdims=True)

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """A sparse users x items matrix with one value an interaction."""
        return sparse.csr_array((values, self.items, self.starts), (self.n_users, self.n_items))
