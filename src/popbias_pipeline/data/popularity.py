"""Item popularity and the head, mid and tail groups."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.cut import DAY, Cut

GROUPS = ("head", "mid", "tail")
HEAD, MID, TAIL = range(3)


class GroupSettings(Spec):
    """The cuts between the groups, as shares of all training interactions."""

    head: float = Field(0.5, gt=0, le=1)
    mid: float = Field(0.75, gt=0, le=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.mid < self.head:
            raise ValueError("mid is a running total, so it cannot be below head")
        return self


def popularity_stats(
    train: pd.DataFrame, cuts: GroupSettings, repeats: str = "drop"
) -> pd.DataFrame:
    """One row an item, most popular first. An item's row number is its index in every model.

    Where `repeats` are kept, the column `repeatable` says that a user may get an item again.
    """
    items = train["item_id"].value_counts().rename("popularity").reset_index()
    items = items.sort_values(["popularity", "item_id"], ascending=[False, True], ignore_index=True)
    counts = items["popularity"].to_numpy()
    strictly_above = (np.cumsum(counts) - counts)[np.searchsorted(-counts, -counts)]
    group = np.searchsorted([cuts.head, cuts.mid], strictly_above / counts.sum(), side="right")
    items = items.assign(group=np.array(GROUPS)[group])
    return items.assign(repeatable=True) if repeats == "keep" else items


def with_popularity_now(
    stats: pd.DataFrame, train: pd.DataFrame, cut: Cut, half_life_days: float | None
) -> pd.DataFrame:
    """After a cut at a date, the table gains `popularity_now`. Otherwise it stays as it is.

    Each user of an item counts `0.5 ** (days / half_life_days)`, with the days from their last row
    of it to the end of train.
    """
    if half_life_days is None or cut.date is None:
        return stats
    last_times = train.get("last_time", train["timestamp"]).to_numpy(float)
    order = last_times.argsort()  # so that equal times give equal sums, to the last digit
    weights = 0.5 ** ((cut.date - last_times[order]) / DAY / half_life_days)
    items = lookup(train["item_id"], stats["item_id"])[order]
    return stats.assign(popularity_now=np.bincount(items, weights, len(stats)))
