"""What lists are judged against, and lists matched up with it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.ids import extended, lookup
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import TAIL


class Fold:
    """Every user and item of train and test. Those of train keep their indices, and come first.

    `listed` holds the users of outside lists, some of whom may be in neither.
    """

    def __init__(
        self, history: Dataset, test: pd.DataFrame, listed: pd.Series | None = None
    ) -> None:
        self.dataset = history
        self.user_ids = extended(history.user_ids, pd.concat([test["user_id"], listed]))
        self.item_ids = extended(history.item_ids, test["item_id"])
        self.shape = len(self.user_ids), len(self.item_ids)
        new_items = 0, len(self.item_ids) - history.n_items
        self.popularity = np.pad(history.popularity, new_items)
        self.groups = np.pad(history.groups, new_items, constant_values=TAIL)
        pairs = lookup(test["user_id"], self.user_ids), lookup(test["item_id"], self.item_ids)
        self.relevant = sparse.csr_array((np.ones(len(test), np.float32), pairs), self.shape)
        self.relevant.data[:] = 1
        self.per_user = np.diff(self.relevant.indptr)
        self.per_item = np.bincount(self.relevant.indices, minlength=self.shape[1])

    @property
    def known_test_users(self) -> np.ndarray:
        return np.flatnonzero(self.per_user[: self.dataset.n_users])

    def sampled(self, most: int) -> tuple[np.ndarray, "Fold"]:
        """At most so many of the known users with a test row, and the fold of theirs alone."""
        users = np.sort(np.random.default_rng(0).permutation(self.known_test_users)[:most])
        rows, items = self.relevant[users].nonzero()
        test = pd.DataFrame(
            {"user_id": self.user_ids[users[rows]], "item_id": self.item_ids[items]}
        )
        return users, Fold(self.dataset, test)

    @cached_property
    def taste(self) -> pd.Index:
        """`niche` for the fifth of users with the least head in their history, and so on."""
        head = self.dataset.group_shares[:, 0]
        low, high = np.quantile(head, [0.2, 0.8])
        niche, mainstream = (head <= low) & (head < high), (head >= high) & (head > low)
        known = np.select([niche, mainstream], ["niche", "mainstream"], "mixed")
        return pd.Index(np.concatenate([known, np.full(self.shape[0] - len(known), "new")]))

    def match(self, lists: pd.DataFrame) -> "Shown":
        """Index `lists`."""
        users, items = (
            lookup(lists["user_id"], self.user_ids),
            lookup(lists["item_id"], self.item_ids),
        )
        ranks = lists["rank"].to_numpy()
        order = np.lexsort((ranks, users))
        users, items, ranks = users[order], items[order], ranks[order]
        repeat = pd.Series(users.astype(np.int64) * (self.shape[1] + 1) + items).duplicated()
        known = items >= 0
        hit = has(self.relevant, users, items) & ~repeat.to_numpy()
        return Shown(users, items, ranks, hit, repeat.to_numpy() & known)

    def match_indices(self, lists: Lists) -> "Shown":
        """The same for our own lists, which have neither repeats nor strangers."""
        users, items, ranks = lists.places()
        hit = has(self.relevant, users, items)
        return Shown(users, items, ranks, hit, np.zeros_like(hit))


def has(matrix: sparse.csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each pair is in `matrix`; one outside its shape is not."""
    inside = (items >= 0) & (items < matrix.shape[1]) & (users < matrix.shape[0])
    found = np.zeros(len(users), bool)
    if inside.any():
        found[inside] = matrix[users[inside], items[inside]] > 0
    return found


@dataclass(frozen=True)
class Shown:
    """Recommended rows. An item outside the catalog is -1; it and a repeat are never hits."""

    users: np.ndarray
    items: np.ndarray
    ranks: np.ndarray
    hit: np.ndarray
    repeat: np.ndarray

    def where(self, keep: np.ndarray) -> "Shown":
        return Shown(*(array[keep] for array in vars(self).values()))

    def top(self, k: int) -> "Shown":
        """The first k places, less the items outside the catalog, which have no popularity."""
        return self.where((self.ranks <= k) & (self.items >= 0))
