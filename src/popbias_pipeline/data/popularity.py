"""Item popularity and the head, mid and tail groups."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from popbias_pipeline.core.spec import Spec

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
