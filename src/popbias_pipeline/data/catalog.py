"""The items of a data set, with all that is known of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import Indexer, extended, lookup
from popbias_pipeline.data.items import item_groups_of, no_items
from popbias_pipeline.data.membership import NEEDS_GROUPS, Membership
from popbias_pipeline.data.popularity import GROUPS, TAIL
from popbias_pipeline.errors import UserError

BANDS = 8


@dataclass(frozen=True, eq=False)
class Catalog:
    """Items, indexed from the most popular down. Those with no interaction come last."""

    ids: pd.Index
    popularity: np.ndarray  # the number of training users
    groups: np.ndarray  # head, mid or tail, as positions in GROUPS
    table: pd.DataFrame  # the item table, whose items need not be those of `ids`
    until: float = np.inf  # an item that is released later cannot be recommended
    recent: np.ndarray | None = None  # popularity with recent users weighing most, after a date

    @classmethod
    def of(
        cls, stats: pd.DataFrame, table: pd.DataFrame | None = None, until: float = np.inf
    ) -> Self:
        """From the table of `popularity_stats`, and the item table if there is one."""
        return cls(
            ids=pd.Index(stats["item_id"]),
            popularity=stats["popularity"].to_numpy(),
            groups=lookup(stats["group"], pd.Index(GROUPS)),
            table=no_items() if table is None else table,
            until=until,
            recent=stats["popularity_now"].to_numpy() if "popularity_now" in stats else None,
        )

    @property
    def popularity_now(self) -> np.ndarray:
        """What bias is measured and treated by: recent popularity, or else the plain count."""
        return self.popularity if self.recent is None else self.recent

    @property
    def stats(self) -> pd.DataFrame:
        """The columns `item_id`, `popularity` and `group`, and any `popularity_now`."""
        names = np.array(GROUPS)[self.groups]
        table = pd.DataFrame({"item_id": self.ids, "popularity": self.popularity, "group": names})
        return table if self.recent is None else table.assign(popularity_now=self.recent)

    def with_new_ids(self, ids: pd.Series) -> Self:
        """With room for those of `ids` that it lacks. They are tail, and have no popularity."""
        all_ids = extended(self.ids, ids)
        added = (0, len(all_ids) - len(self.ids))
        popularity = np.pad(self.popularity, added)
        groups = np.pad(self.groups, added, constant_values=TAIL)
        recent = None if self.recent is None else np.pad(self.recent, added)
        return replace(self, ids=all_ids, popularity=popularity, groups=groups, recent=recent)

    @property
    def with_new_items(self) -> Self:
        """With the new items: the item table's that are released and have no interaction."""
        return self._widened or self

    @cached_property
    def _widened(self) -> Self | None:
        """Never itself: an object that holds itself is freed late, with all of its arrays."""
        table = self.table
        if "released" in table:
            table = table[~(table["released"] > self.until)]
        wider = self.with_new_ids(table["item_id"])
        return wider if len(wider.ids) > len(self.ids) else None

    def unreleased(self, time: float) -> list[str]:
        """The items of the item table that have no interaction, and come out after this time."""
        return [item for item, released in self._releases if released > time]

    @cached_property
    def _releases(self) -> list[tuple[str, float]]:
        if "released" not in self.table:
            return []
        unsold = self.table[lookup(self.table["item_id"], self.ids[: self.n_known]) < 0]
        return list(zip(unsold["item_id"], unsold["released"], strict=True))

    @cached_property
    def n_known(self) -> int:
        """The number of items that have an interaction."""
        return int(np.count_nonzero(self.popularity))

    def column(self, name: str) -> pd.Series:
        """A column of the item table, with an entry for each item. It may be all empty."""
        values = self.table.set_index("item_id").reindex(columns=[name])[name]
        return values.reindex(self.ids).reset_index(drop=True)

    @cached_property
    def indexer(self) -> Indexer:
        """Finds the items of one request."""
        return Indexer(self.ids)

    @cached_property
    def id_array(self) -> np.ndarray:
        """The ids as Python strings, from which a few are quicker to take than from Arrow."""
        return self.ids.to_numpy(object)

    @cached_property
    def membership(self) -> Membership:
        """Each item's suppliers or categories. It raises where no item has one."""
        groups = item_groups_of(self.table)
        if not (lookup(groups["item_id"], self.ids) >= 0).any():
            raise UserError(NEEDS_GROUPS)
        return Membership.of(groups, self.ids)

    @cached_property
    def bands(self) -> np.ndarray:
        """Edges among the items: at each group, between equal shares of sqrt(popularity), and
        before the new items."""
        mass = np.cumsum(np.sqrt(self.popularity))
        cuts = np.searchsorted(mass, mass[-1] * np.arange(BANDS) / BANDS)
        return np.unique(
            [*cuts, *np.flatnonzero(np.diff(self.groups)) + 1, self.n_known, len(self.ids)]
        )

    @cached_property
    def relative_popularity(self) -> np.ndarray:
        """Popularity as a share of the highest."""
        return (self.popularity / self.popularity.max()).astype(np.float32)

    @cached_property
    def rows_by_group(self) -> np.ndarray:
        """How many training rows the head, the mid and the tail have."""
        return np.bincount(self.groups, self.popularity, len(GROUPS))
