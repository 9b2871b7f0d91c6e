"""Which suppliers or categories are favoured and buried, and how small ones fare."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.membership import NO_GROUP
from popbias_pipeline.evaluation.groups import distance, rate_interval
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent

EXTREMES = 5
MOST_UNGROUPED = 0.5
TIMES = 2  # a favoured group has this many times its share of demand, and a buried one as few
SUMMED = ["items", "demand", "exposure", "hits", "test_rows"]


class Groups(NamedTuple):
    """Every system's `by_group` at one cut-off, and what the user calls a group."""

    results: pd.DataFrame
    name: str = "group"

    def sentences(self) -> list[Sentence]:
        """One for each system."""
        return [
            Sentence(str(cell), self._in_words(rows))
            for cell, rows in self.results.groupby("cell", sort=False)
        ]

    def table(self, of_hits: bool = False) -> pd.DataFrame:
        """Every system's exposure or hits in the first one's extreme groups, and in all by size."""
        entry = _hits if of_hits else lambda sums: percent(sums["exposure"])
        first = self.results[self.results["cell"] == self.results["cell"].iloc[0]]
        favoured, buried = _extremes(first)
        members = {f"{group} (favoured)": [group] for group in favoured[:EXTREMES]}
        members |= {f"{group} (buried)": [group] for group in buried[:EXTREMES]}
        for size, groups in _by_size(first).items():
            members[f"All {len(groups):,} {size} groups"] = groups
        if ungrouped := first["items"][first["group"] == NO_GROUP].sum():
            members[f"{ungrouped:,} items with no {self.name}"] = [NO_GROUP]
        columns = {"Demand": [percent(_sums(first, own)["demand"]) for own in members.values()]}
        for cell, rows in self.results.groupby("cell", sort=False):
            columns[f"{cell} "] = [entry(_sums(rows, own)) for own in members.values()]
        return pd.DataFrame(columns, list(members))

    def _in_words(self, rows: pd.DataFrame) -> str:
        if (ungrouped := _sums(rows, [NO_GROUP])["demand"]) > MOST_UNGROUPED:
            return f"cannot be judged by {self.name}: {percent(ungrouped)} of demand has none."
        apart = distance(rows["demand"].to_numpy(), rows["exposure"].to_numpy())
        named = rows[rows["group"] != NO_GROUP]
        words = (
            f"would have to move {percent(apart)} of its recommendations to give each {self.name} "
            f"its share of demand. It never shows {(named['exposure'] == 0).sum():,} of the "
            f"{len(named):,}."
        )
        for verb, groups in zip(("favours", "buries"), _extremes(rows), strict=True):
            words += f" It {verb} {groups[0]} most." if groups else ""
        if small := _by_size(rows).get("small"):
            sums = _sums(rows, small)
            words += f" Small ones have {percent(sums['demand'])} of demand"
            words += f" and get {percent(sums['exposure'])}."
        return words


def _extremes(rows: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The favoured groups and the buried ones, each with the largest surplus or lack first."""
    named = rows[rows["group"] != NO_GROUP]
    named = named.iloc[np.argsort(-(named["exposure"] - named["demand"]).abs(), kind="stable")]
    is_favoured = named["exposure"] > TIMES * named["demand"]
    is_buried = named["exposure"] < named["demand"] / TIMES
    return named["group"][is_favoured].tolist(), named["group"][is_buried].tolist()


def _by_size(rows: pd.DataFrame) -> dict[str, list[str]]:
    """Large groups are the fewest that hold half of the named groups' demand."""
    named = rows[rows["group"] != NO_GROUP].sort_values("demand", ascending=False, kind="stable")
    above = named["demand"].cumsum() - named["demand"]
    sizes = np.where(above < named["demand"].sum() / 2, "large", "small")
    return named["group"].groupby(sizes).agg(list).to_dict()


def _sums(rows: pd.DataFrame, groups: list[str]) -> pd.Series:
    return rows.loc[rows["group"].isin(groups), SUMMED].sum()


def _hits(sums: pd.Series) -> str:
    hits = sums["hits"]
    wanted = sums["test_rows"]
    if not wanted:
        return "n/a"
    low, high = rate_interval(hits, wanted)
    return f"{hits:,.0f} of {wanted:,.0f} ({max(low, 0):.1%} to {high:.1%})"
