"""Another system's lists or scored candidates, for users, product pages or carts alike."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.dataset import NO_ROWS
from popbias_pipeline.data.orders import as_histories

USER, REQUEST, ANCHOR = "user_id", "request_id", "anchor_id"  # what lists may be keyed by
MOST_SAMPLED = 20_000  # users or requests


@dataclass(frozen=True, eq=False)
class Candidates:
    """`rows` has `item_id`, `rank` and any `score`, and its `user_id` stands for the `key`.

    `histories` has each key's own rows: a user's purchases, a cart's items, or the anchor alone.
    Requests on one page share its list, so for that key `anchors` has the anchor of each request.
    """

    rows: pd.DataFrame
    histories: pd.DataFrame = field(default_factory=lambda: NO_ROWS)
    key: str = USER
    anchors: pd.Series | None = None

    @property
    def askers(self) -> pd.Series:
        """The users or the requests that have a list."""
        keys = self.rows["user_id"].drop_duplicates()
        if self.anchors is None:
            return keys
        return pd.Series(self.anchors.index[lookup(self.anchors, keys) >= 0])

    def keys_of(self, askers: pd.Series) -> pd.Series:
        """The key of the list that each of these users or requests gets."""
        if self.anchors is None:
            return askers
        keys = self.anchors.array.take(lookup(askers, self.anchors.index), allow_fill=True)
        return pd.Series(keys, askers.index)

    @property
    def views(self) -> np.ndarray:
        """For each row, how many users or requests get its list."""
        if self.anchors is None:
            return np.ones(len(self.rows))
        return self.rows["user_id"].map(self.anchors.value_counts()).fillna(0).to_numpy()

    def with_rows(self, rows: pd.DataFrame) -> Self:
        """Other lists with the same keys."""
        return replace(self, rows=rows)

    def only(self, askers: pd.Series) -> Self:
        """For these users or requests alone."""
        if self.anchors is None:
            return self.with_rows(self.rows[lookup(self.rows["user_id"], askers) >= 0])
        return replace(self, anchors=self.anchors[lookup(self.anchors.index, askers) >= 0])

    def by_request(self) -> Self:
        """With a list of its own for each request, so that a page weighs as much as its traffic.

        Since that copies the lists, it takes only a sample of very many requests.
        """
        if self.anchors is None:
            return self
        askers = sampled(self.askers)
        requests = pd.DataFrame({REQUEST: askers, "item_id": self.keys_of(askers)})
        rows = requests.rename(columns={"item_id": "user_id"}).merge(self.rows)
        rows = rows.drop(columns="user_id").rename(columns={REQUEST: "user_id"})
        return replace(self, rows=rows, histories=as_histories(requests), key=REQUEST, anchors=None)

    @property
    def table(self) -> pd.DataFrame:
        """The rows, with their key under its own name."""
        return self.rows.rename(columns={"user_id": self.key})


def sampled(ids: pd.Series) -> pd.Series:
    """At most MOST_SAMPLED of these ids, which are the same in whatever order they come."""
    distinct = ids.drop_duplicates()
    hashes = pd.util.hash_array(distinct.to_numpy(object), categorize=False)
    return distinct.iloc[np.argsort(hashes)[:MOST_SAMPLED]]
