"""Ranked lists, as arrays of indices."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Lists(NamedTuple):
    """Items for each user, best first. A short list ends in scores of minus infinity."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def block(self, rows: slice | np.ndarray) -> "Lists":
        return Lists(*(array[rows] for array in self))

    def pick(self, columns: np.ndarray) -> "Lists":
        items, scores = (np.take_along_axis(a, columns, axis=1) for a in (self.items, self.scores))
        return Lists(self.users, items, scores)

    def frame(self, user_ids: pd.Index, item_ids: pd.Index) -> pd.DataFrame:
        """The `recommendations` table, with the user's own ids."""
        row, column = np.nonzero(self.scores > -np.inf)
        return pd.DataFrame(
            {
                "user_id": user_ids.take(self.users[row]),
                "item_id": item_ids.take(self.items[row, column]),
                "rank": column.astype(np.int32) + 1,
                "score": self.scores[row, column],
            }
        )


def top_columns(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k highest scores, best first. Ties go to the earlier column."""
    rows, width = scores.shape
    k = min(k, width)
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
