"""Ranked lists, as arrays of indices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

FEW = 512  # scores that are quicker sorted whole


class Lists(NamedTuple):
    """Items for each user, best first. A short list ends in scores of minus infinity."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Lists"]) -> "Lists":
        """The lists of several blocks of users, one after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def block(self, rows: slice | np.ndarray) -> "Lists":
        """The lists in these rows."""
        return Lists(*(array[rows] for array in self))

    def pick(self, columns: np.ndarray) -> "Lists":
        """Each user's entries at that user's row of `columns`."""
        rows = np.arange(len(columns))[:, None] if len(columns) != 1 else 0  # which is quicker
        return Lists(self.users, self.items[rows, columns], self.scores[rows, columns])

    @property
    def shown(self) -> np.ndarray:
        """The items of all lists."""
        return self.items[self.scores > -np.inf]

    def first(self, k: int) -> "Lists":
        """The first k places of each list."""
        return Lists(self.users, self.items[:, :k], self.scores[:, :k])

    def trimmed(self) -> "Lists":
        """Without the last places, where no list has an item in them."""
        return self.first((self.scores > -np.inf).sum(axis=1).max(initial=1))

    def where(self, keep: np.ndarray) -> "Lists":
        """The kept places, closed up."""
        kept = self._replace(scores=np.where(keep, self.scores, -np.inf))
        return kept.pick(np.argsort(kept.scores == -np.inf, axis=1, kind="stable"))

    def by_score(self) -> "Lists":
        """Put in order, after their scores have changed. Equal scores keep their places."""
        return self.pick(np.argsort(-self.scores, axis=1, kind="stable"))

    def scores_of(self, chosen: "Lists") -> np.ndarray:
        """The scores that these candidates give to lists that were chosen from them."""
        is_same = (
            chosen.items[:, :, None] == np.where(self.scores > -np.inf, self.items, -1)[:, None]
        )
        scores = self.pick(is_same.argmax(axis=2)).scores
        return np.where(chosen.scores > -np.inf, scores, -np.inf)

    def followed_by(self, longer: "Lists") -> "Lists":
        """These lists, filled up from `longer` with what they lack. Scores still fall."""
        rows = np.arange(len(self.users))[:, None] << 32
        taken = np.isin(rows + longer.items, (rows + self.items)[self.scores > -np.inf])
        rest = longer.where(~taken).first(longer.items.shape[1] - self.items.shape[1])
        scores = np.minimum.accumulate(np.hstack([self.scores, rest.scores]), axis=1)
        return Lists(self.users, np.hstack([self.items, rest.items]), scores)

    def places(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user, item and rank of each filled place."""
        is_filled = self.scores > -np.inf
        ranks = np.broadcast_to(
            np.arange(1, is_filled.shape[1] + 1, dtype=np.int32), is_filled.shape
        )
        return self.users.repeat(is_filled.sum(axis=1)), self.items[is_filled], ranks[is_filled]

    def frame(self, user_ids: pd.Index, item_ids: pd.Index) -> pd.DataFrame:
        """The `recommendations` table, with the user's own ids."""
        users, items, ranks = self.places()
        columns = {"user_id": user_ids.take(users), "item_id": item_ids.take(items), "rank": ranks}
        return pd.DataFrame(columns | {"score": self.scores[self.scores > -np.inf]})

    def only_frame(self, item_ids: np.ndarray) -> pd.DataFrame:
        """The same for one user, less their id."""
        ids = pd.array(item_ids[self.shown], "str")
        ranks = np.arange(1, len(ids) + 1, dtype=np.int32)
        columns = {"item_id": ids, "rank": ranks, "score": self.scores[0, : len(ids)]}
        return pd.DataFrame(columns, copy=False)


def top_columns(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k highest scores, best first. Ties go to the earlier column."""
    rows, width = scores.shape
    k = min(k, width)
    if scores.size <= FEW:
        return (-scores).argsort(kind="stable")[:, :k]
    threshold = np.partition(scores, width - k, axis=1)[:, width - k, None]
    chosen = scores >= threshold
    flat = np.flatnonzero(chosen)
    if len(flat) > rows * k:
        surplus = np.bincount(flat // width, minlength=rows) - k
        crowded = np.flatnonzero(surplus)
        tied = scores[crowded] == threshold[crowded]
        from_the_end = tied[:, ::-1].cumsum(axis=1, dtype=np.int32)[:, ::-1]
        chosen[crowded] &= ~(tied & (from_the_end <= surplus[crowded, None]))
        flat = np.flatnonzero(chosen)
    columns = flat.reshape(rows, k) % width
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
