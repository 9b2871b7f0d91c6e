"""What a table of candidates is like, so that tonight's can be set against that of the fit."""

from typing import NamedTuple, Self

import numpy as np

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.data.dataset import Dataset


class Tally(NamedTuple):
    """Counts that add up over a table's blocks."""

    lists: int = 0
    candidates: int = 0
    known: int = 0  # candidates whose item is in the catalog
    with_history: int = 0  # lists
    history_rows: int = 0
    distinct_scores: int = 0  # summed over the lists

    @classmethod
    def of(cls, block: Candidates, dataset: Dataset) -> Self:
        """The counts of some whole lists."""
        keys = block.rows["user_id"].drop_duplicates()
        owners = lookup(block.histories["user_id"], keys)
        owners = owners[owners >= 0]
        known = np.count_nonzero(lookup(block.rows["item_id"], dataset.item_ids) >= 0)
        distinct = block.rows.groupby("user_id", sort=False)["score"].nunique().sum()
        histories = len(np.unique(owners)), len(owners)
        return cls(len(keys), len(block.rows), int(known), *histories, int(distinct))

    def plus(self, other: "Tally") -> "Tally":
        """The counts of both."""
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def depth(self) -> float:
        """The mean number of candidates in a list."""
        return self.candidates / self.lists

    @property
    def history(self) -> float:
        """The mean number of rows in a list's history."""
        return self.history_rows / self.lists

    @property
    def known_share(self) -> float:
        """The share of the candidates whose item is in the catalog."""
        return self.known / self.candidates

    @property
    def spread(self) -> float:
        """The share of the steps down a list at which the score changes, whatever its scale."""
        steps = self.candidates - self.lists
        return (self.distinct_scores - self.lists) / steps if steps else 1
