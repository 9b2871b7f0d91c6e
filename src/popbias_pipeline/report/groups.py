"""Which suppliers or categories are favoured and buried, and how small ones fare."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.membership import NO_GROUP
from popbias_pipeline.evaluation.groups import distance
from popbias_pipeline.evaluation.measures import ratio
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent

EXTREMES = 5
MOST_UNGROUPED = 0.5


class Groups(NamedTuple):
    """One system's exposure by supplier or category, against their demand."""

    cell: str
    distance: float
    favoured: pd.DataFrame
    buried: pd.DataFrame
    by_size: pd.DataFrame
    ungrouped: float  # the share of demand for items with no group

    @property
    def sentence(self) -> Sentence:
        """The same for the headline."""
        if self.ungrouped > MOST_UNGROUPED:
            words = f"cannot be judged by group: {percent(self.ungrouped)} of demand has no group."
            return Sentence(self.cell, words)
        words = (
            f"would have to move {percent(self.distance)} of its recommendations to give each "
            "group its share of demand."
        )
        for verb, rows in (("favours", self.favoured), ("buries", self.buried)):
            words += f" It {verb} {rows['group'].iloc[0]} most." if len(rows) else ""
        if "small" in self.by_size.index:
            small = self.by_size.loc["small"]
            words += f" Small groups have {percent(small['demand'])} of demand"
            words += f" and get {percent(small['exposure'])}."
        return Sentence(self.cell, words)


def groups_of(results: pd.DataFrame) -> Iterator[Groups]:
    """Large groups are the fewest that hold half of the named groups' demand."""
    for cell, rows in results.groupby("cell", sort=False):
        apart = distance(rows["demand"].to_numpy(), rows["exposure"].to_numpy())
        named = rows[rows["group"] != NO_GROUP].sort_values(
            "demand", ascending=False, kind="stable"
        )
        above = named["demand"].cumsum() - named["demand"]
        named = named.assign(
            surplus=named["exposure"] - named["demand"],
            hits=named["hit_rate"] * named["test_rows"],
            size=np.where(above < named["demand"].sum() / 2, "large", "small"),
            groups=1,
        )
        sums = named.groupby("size")[["groups", "demand", "exposure", "hits", "test_rows"]].sum()
        yield Groups(
            str(cell),
            apart,
            named.nlargest(EXTREMES, "surplus").query("surplus > 0"),
            named.nsmallest(EXTREMES, "surplus").query("surplus < 0"),
            sums.assign(hit_rate=ratio(sums["hits"], sums["test_rows"])),
            1 - named["demand"].sum(),
        )
